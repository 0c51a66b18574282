#include "analysis/rules/warpgroup_rules.hpp"

#include <fmt/core.h>

#include "machine/async/matrices.hpp"

namespace checker::analysis {
namespace {

using machine::all_lanes;
using machine::warps_in_warpgroup;
using register_use = product_state::register_use;

constexpr traits product_read{.strand = strand::products, .is_asynchronous = true, .proxy = proxy::async};

product_state& products_of(const machine::warp& w) {
  std::vector<product_state>& all = state_of(w.block).products.of_warps;
  all.resize(w.block.warps.size());
  all[w.index].registers.resize(w.launch.program.register_count);
  return all[w.index];
}

int first_warp_of(const machine::warp& w) { return w.index / warps_in_warpgroup * warps_in_warpgroup; }

}  // namespace

void warpgroup_rules::report_early_use(const record& product, const record& use, bool accumulates,
                                       bool writes) {
  out_.add(report::kind::missing_wait, product, use, [&]() -> wording {
    return {fmt::format("a register is {} while a wgmma may still be {}", writes ? "written" : "read",
                        accumulates ? "accumulating in it" : "reading its operand A from it"),
            "commit the wgmma and wait for its group first; after the wait, pass the accumulators through an "
            "empty asm volatile, so "
            "that the compiler keeps their uses there",
            "starts a wgmma", writes ? "writes the register" : "reads the register"};
  });
}

void warpgroup_rules::on_register_request(const machine::warp& w, lane_mask lanes, u32 place, u64 count) {
  const record own = threads_of(w).now(past_.site_of(w, machine::first_lane(lanes)), lanes);
  const std::pair<record, u64>& first =
      state_of(w.block)
          .products.register_requests.try_emplace({first_warp_of(w), place}, own, count)
          .first->second;
  if (first.second == count) return;
  out_.add(report::kind::warp_misuse, first.first, own, [&]() -> wording {
    return {"two warps of a warpgroup give setmaxnreg different counts",
            "let all four warps of a warpgroup run the same setmaxnreg",
            fmt::format("asks for {} registers", first.second), fmt::format("asks for {} registers", count)};
  });
}

void warpgroup_rules::claim(const machine::warp& w, const record& product, const machine::fragment& registers,
                            bool accumulates) {
  product_state& own = products_of(w);
  const auto lacks_fence = [&](const machine::instruction* earlier, const char* what) {
    const record access =
        earlier != nullptr ? threads_of(w).now(past_.site_of(*earlier, {}), all_lanes) : record{};
    out_.add(report::kind::missing_wgmma_fence, access, product, [&]() -> wording {
      return {fmt::format("a wgmma {}", what),
              "run wgmma.fence between them; before it, pass the registers through an empty asm volatile, so "
              "that the compiler keeps "
              "their uses there",
              earlier != nullptr ? "uses the register" : "starts a wgmma", "starts a wgmma"};
    });
  };
  if (own.fences == 0) lacks_fence(nullptr, "starts before its warp has run any wgmma.fence");
  for (std::size_t i = 0; i < registers.elements.size(); i += machine::warp_size) {
    register_use& use = own.registers[registers.elements[i].holder.index];
    const bool is_pending = use.value.product.time > own.finished;
    if (is_pending && use.value.accumulates != accumulates)
      report_early_use(use.value.product, product, use.value.accumulates, accumulates);
    if (use.value.writer != nullptr && use.value.fences == own.fences && own.fences != 0) {
      lacks_fence(use.value.writer, "uses a register that has been written since the last wgmma.fence");
    } else if (accumulates && use.reader != nullptr && use.fences_at_read == own.fences && own.fences != 0) {
      lacks_fence(use.reader, "accumulates in a register that has been read since the last wgmma.fence");
    } else if (accumulates && use.value.product && use.value.fences == own.fences && use.value.accumulates &&
               use.value.columns != registers.columns) {
      lacks_fence(nullptr,
                  "shares its accumulator with one of another shape, and no wgmma.fence lies between them");
    }
    use.value = {product, accumulates, registers.columns, nullptr, own.fences};
  }
}

void warpgroup_rules::on_product(const machine::warp& w, const machine::product_event& product) {
  warp_threads& threads = threads_of(w);
  const view known = threads.release(all_lanes);
  // All four warps' reads are one access by the first, and each of them must know of what it reads.
  record reads = threads.now(past_.site_of(w, 0, product_read), 1);
  if (w.index == first_warp_of(w)) state_of(w.block).products.product_time = reads.time;
  reads.time = state_of(w.block).products.product_time;
  const record own = reads;
  reads.warp = first_warp_of(w);
  for (const machine::shared_matrix* factor : {product.a.in_shared, product.b.in_shared}) {
    for (std::size_t i = 0; factor != nullptr && i < factor->chunks.size(); ++i)
      accesses_.on_range_knowing(w, reads, product_read, known, factor->chunks[i].address,
                                 machine::shared_matrix::chunk_bytes);
  }
  // Without optimisation every variable lives in memory, and ptxas waits after each wgmma.
  if (w.instruction_of(0).module->is_debug) return;
  if (product.a.in_registers != nullptr) claim(w, own, *product.a.in_registers, false);
  claim(w, own, product.result, true);
}

void warpgroup_rules::on_started(const machine::warp& w) {
  products_of(w).started = state_of(w.block).products.product_time;
  threads_of(w).block.tick();
}

void warpgroup_rules::on_fence(const machine::warp& w) { ++products_of(w).fences; }

void warpgroup_rules::on_commit(const machine::warp& w) {
  product_state& own = products_of(w);
  own.groups.commit(own.started);
}

void warpgroup_rules::on_wait(const machine::warp& w, u64 kept) {
  product_state& own = products_of(w);
  const u32 before = own.finished;
  own.finished = std::max(before, own.groups.last_before(kept));
  own.groups.drop_all_but(kept);
  if (own.finished == before) return;
  // A product is the whole warpgroup's, so its end also shows that the other warps got as far as starting it.
  warp_threads& threads = threads_of(w);
  const u32 actor = threads.block.who.block;
  clock news(key::of_warp(actor, strand::products, first_warp_of(w)), own.finished);
  for (int i = 0; i < warps_in_warpgroup; ++i)
    news.join({key::of_warp(actor, strand::progress, first_warp_of(w) + i), own.finished});
  threads.learn(all_lanes, {news});
  threads.finished_work.join(news);
}

void warpgroup_rules::on_instruction(const machine::warp& w, const machine::instruction& next) {
  const lane_mask lanes = w.running() & w.test(next.guard);
  if (!next.flow || lanes == 0 || next.operation.is(machine::operation_kind::warpgroup_product)) return;
  product_state& own = products_of(w);
  // Compilers copy registers freely, and ptxas makes most of the copies one register again. So a move only passes the value on.
  if (next.operation.is(machine::operation_kind::move)) {
    register_use::state moved;
    for (const machine::reg each : next.flow->inputs) {
      const register_use::state& from = own.registers[each.index].value;
      if (std::pair(from.product.time, from.fences) >= std::pair(moved.product.time, moved.fences))
        moved = from;
    }
    for (const machine::reg each : next.flow->outputs) own.registers[each.index].value = moved;
    return;
  }
  const auto expect_free = [&](const register_use& use, bool writes) {
    if (use.value.product.time > own.finished && (writes || use.value.accumulates)) {
      report_early_use(use.value.product,
                       threads_of(w).now(past_.site_of(w, machine::first_lane(lanes)), lanes),
                       use.value.accumulates, writes);
    }
  };
  for (const machine::reg each : next.flow->inputs) {
    register_use& use = own.registers[each.index];
    expect_free(use, false);
    use.reader = &next;
    use.fences_at_read = own.fences;
  }
  for (const machine::reg each : next.flow->outputs) {
    register_use& use = own.registers[each.index];
    expect_free(use, true);
    use.value = {.writer = &next, .fences = own.fences};
  }
}

}  // namespace checker::analysis
