#include "analysis/rules/tensor_memory_rules.hpp"

#include <fmt/core.h>

#include "analysis/rules/tensor_memory_order.hpp"
#include "machine/async/matrices.hpp"

namespace checker::analysis {
namespace {

using machine::all_lanes;
using machine::tensor_sync;

constexpr traits tensor_work_read{
    .strand = strand::tensor_work, .is_asynchronous = true, .proxy = proxy::async};

open_tensor_loads& open_loads_of(const machine::warp& w) {
  std::vector<open_tensor_loads>& all = state_of(w.block).tensor.loads;
  all.resize(w.block.warps.size());
  return all[w.index];
}

/// Calls `visit(access)` for the warp's own loads, or its stores.
template <class Visit>
void for_each_own(const machine::warp& w, strand which, Visit visit) {
  for (tensor_access& each : state_of(w.block).tensor.accesses) {
    if (each.strand == which && each.what.warp == static_cast<u32>(w.index)) visit(each);
  }
}

/// Given that the two have been compared: whatever would race with the earlier one races with this one too.
bool stands_for(const tensor_access& now, const tensor_access& earlier) {
  if (!now.region.covers(earlier.region)) return false;
  if (now.region.writes) return true;
  const bool is_by_same = earlier.strand == now.strand && earlier.what.actor == now.what.actor &&
                          earlier.what.warp == now.what.warp && earlier.what.lanes == now.what.lanes;
  // A later load may be used while an earlier one is still open.
  return is_by_same && !earlier.region.writes &&
         (now.strand == strand::tensor_work || earlier.waited_at != 0 || earlier.used_at != 0 ||
          earlier.what.site == now.what.site);
}

}  // namespace

void tensor_memory_rules::check(const machine::warp& w, block_state& owner, const tensor_access& now) {
  if (!owner.who.task->is_checked) return;
  const tensor_knowledge its(threads_of(w), now.what.lanes);
  std::vector<tensor_access>& all = owner.tensor.accesses;
  for (const tensor_access& earlier : all) {
    const bool is_same_operation = earlier.what == now.what;
    if (is_same_operation || !(earlier.region.writes || now.region.writes) ||
        !earlier.region.meets(now.region))
      continue;
    if (const tensor_order found = relate(earlier, now, its); found != tensor_order::ordered)
      report_tensor_order(out_, found, earlier, now);
  }
  if (now.strand == strand::accesses) return;
  std::erase_if(all, [&](const tensor_access& earlier) { return stands_for(now, earlier); });
  all.push_back(now);
}

void tensor_memory_rules::on_allocation(const machine::warp& w,
                                        const machine::tensor_allocation_event& event) {
  tensor_memory_state& own = state_of(w.block).tensor;
  const record call = here(w, all_lanes);
  if (event.frees) {
    // Either warp of a pair may be the one that frees the memory of both blocks, so each must know that both are done with it.
    const tensor_access end{call, strand::accesses, event.region};
    check(w, state_of(w.block), end);
    if (event.is_for_pair) check(w, state_of(w.block.cluster.blocks[w.block.rank ^ 1]), end);
    return;
  }
  std::erase_if(own.accesses, [&](const tensor_access& each) { return each.region.meets(event.region); });
  if (own.relinquished) {
    out_.add(report::kind::tensor_memory_misuse, own.relinquished, call, []() -> wording {
      return {"a block allocates tensor memory after it has given up the right to do so",
              "run tcgen05.relinquish_alloc_permit only after the block's last allocation",
              "gives up the right", "allocates"};
    });
  }
  if (event.region.columns > own.last_columns) {
    out_.add(report::kind::tensor_memory_misuse, own.last_allocation, call, [&]() -> wording {
      return {fmt::format("a block allocates {} columns of tensor memory after it has allocated only {}",
                          event.region.columns, own.last_columns),
              "make the largest allocation first", "allocates", "allocates more"};
    });
  }
  own.last_allocation = call;
  own.last_columns = event.region.columns;
}

void tensor_memory_rules::on_move(const machine::warp& w, const machine::tensor_move_event& move) {
  const record what = here(w, all_lanes);
  const bool stores = move.regions[0].writes;
  const int first_own = w.index % machine::warps_in_warpgroup * machine::warp_size;
  if (move.named_lane / machine::warp_size * machine::warp_size != first_own) {
    out_.add(report::kind::tensor_memory_misuse, {}, what, [&]() -> wording {
      return {fmt::format("warp {} names lane {} of tensor memory, but can reach only lanes {} to {}",
                          w.index, move.named_lane, first_own, first_own + machine::warp_size - 1),
              "take the lane from the warp's place in its warpgroup, as 32 * (threadIdx.x / 32 % 4)",
              stores ? "stores there" : "loads from there"};
    });
  }
  for (const machine::tensor_region& each : move.regions)
    check(w, state_of(w.block), {what, stores ? strand::tensor_stores : strand::tensor_loads, each});
  if (!stores) open_loads_of(w).open(w, what.time, move);
  // So that a time names one operation.
  threads_of(w).block.tick();
}

void tensor_memory_rules::on_work(const machine::warp& w, int lane, const machine::tensor_work_event& work) {
  warp_threads& threads = threads_of(w);
  const record what = threads.now(past_.site_of(w, lane, tensor_work_read), machine::lane_bit(lane));
  const auto read = [&](const machine::shared_matrix* matrix) {
    for (std::size_t i = 0; matrix != nullptr && i < matrix->chunks.size(); ++i) {
      accesses_.on_range_knowing(w, what, tensor_work_read, threads.views.of(lane), matrix->chunks[i].address,
                                 machine::shared_matrix::chunk_bytes);
    }
  };
  read(work.copied);
  if (work.product != nullptr) {
    read(work.product->a);
    // The event of each block of a pair covers the half of B that lies in that block.
    read(&work.product->b[work.owner.rank % work.product->b.size()]);
  }
  for (const machine::tensor_region& each : work.regions)
    check(w, state_of(work.owner), {what, strand::tensor_work, each, work.kind, work.regions[0]});
}

void tensor_memory_rules::on_sync(const machine::warp& w, lane_mask lanes, tensor_sync which) {
  warp_threads& threads = threads_of(w);
  if (which == tensor_sync::fence_before) return threads.fence_tensor_work_before(lanes);
  if (which == tensor_sync::fence_after) return threads.fence_tensor_work_after(lanes);
  if (which == tensor_sync::relinquish) {
    state_of(w.block).tensor.relinquished = here(w, lanes);
    return;
  }
  const strand awaited = which == tensor_sync::wait_for_loads ? strand::tensor_loads : strand::tensor_stores;
  for_each_own(w, awaited, [&](tensor_access& each) {
    if (each.waited_at == 0) each.waited_at = threads.block.time;
  });
  if (awaited == strand::tensor_loads) open_loads_of(w).close_all();
  threads.learn(lanes, {threads.mark(awaited, lanes)});
}

void tensor_memory_rules::on_instruction(const machine::warp& w, const machine::instruction& next) {
  open_tensor_loads& own = open_loads_of(w);
  if (own.empty() || (w.running() & w.test(next.guard)) == 0) return;
  const std::vector<u32> used = own.follow(next);
  if (used.empty()) return;
  // What the warp has published so far does not count as later.
  warp_threads& threads = threads_of(w);
  threads.block.tick();
  for_each_own(w, strand::tensor_loads, [&](tensor_access& each) {
    if (std::ranges::count(used, each.what.time) != 0) each.used_at = threads.block.time;
  });
}

}  // namespace checker::analysis
