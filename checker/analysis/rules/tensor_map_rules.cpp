#include "analysis/rules/tensor_map_rules.hpp"

#include <fmt/core.h>

#include "machine/async/tensor_map.hpp"
#include "machine/memory/addressing.hpp"

namespace checker::analysis {
namespace {

constexpr traits reading{.strand = strand::map_reads, .is_asynchronous = true, .proxy = proxy::tensor_map};

}  // namespace

void tensor_map_rules::on_release(const machine::warp& w, lane_mask lanes, memory_scope scope) {
  warp_threads& threads = threads_of(w);
  const clock released = threads.release(lanes).order;
  if (scope == memory_scope::block) return state_of(w.block).maps.released.join(released);
  if (scope == memory_scope::cluster) {
    for (const machine::block& each : w.block.cluster.blocks) state_of(each).maps.released.join(released);
    return;
  }
  threads.views.update(lanes, [&](view& each) { each.for_maps.join(released); });
}

void tensor_map_rules::on_acquire(const machine::warp& w, lane_mask lanes, u64 address) {
  warp_threads& threads = threads_of(w);
  map_acquire fresh{threads.now(past_.site_of(w, machine::first_lane(lanes)), lanes),
                    state_of(w.block).maps.released};
  threads.block.tick();
  fresh.released.join(threads.known(lanes).for_maps);
  // Others may know of a warp's last acquire but one, and not yet of its last.
  std::vector<map_acquire>& acquires = state_of(w.block).maps.acquires[address];
  const auto is_own = [&](const map_acquire& each) {
    return each.who.warp == fresh.who.warp && each.who.lanes == lanes;
  };
  if (std::ranges::count_if(acquires, is_own) == 2) acquires.erase(std::ranges::find_if(acquires, is_own));
  acquires.push_back(std::move(fresh));
}

void tensor_map_rules::on_use(const machine::copy_event& copy, u64 address) {
  if (machine::window::contains(machine::window::parameter, address) ||
      machine::window::contains(machine::window::constant, address))
    return;
  const machine::warp& w = *copy.issuer;
  const lane_mask lane = machine::lane_bit(copy.lane);
  warp_threads& threads = threads_of(w);
  view known = threads.release(lane);
  known.for_maps = {};
  bool is_acquired = false;
  for (const auto& [who, released] : state_of(w.block).maps.acquires[address]) {
    if (unknown_lanes(known.order, who.actor, strand::accesses, who.warp, who.lanes, who.time) == who.lanes)
      continue;
    is_acquired = true;
    known.for_maps.join(released);
  }
  const record use = threads.now(past_.site_of(w, copy.lane, reading), lane);
  if (!is_acquired) {
    out_.add(report::kind::missing_proxy_fence, {}, use, [&]() -> wording {
      return {
          fmt::format("a copy uses the tensor map {}, which no thread of its block is known to have acquired",
                      machine::describe_address(w.world, &w.launch, address)),
          "run fence.proxy.tensormap::generic.acquire on the map first, or pass it as a const "
          "__grid_constant__ parameter",
          "starts a copy by it"};
    });
    // One finding says it all.
    known.for_maps = known.order;
  }
  accesses_.on_range_knowing(w, use, reading, known, address, machine::tensor_map::encoded_bytes);
  // A load has read its map once its phase is complete.
  if (copy.barrier != 0)
    owner_of(w.block.cluster, copy.barrier)
        .mbarriers[copy.barrier]
        .arriving[0]
        .order.join(threads.mark(strand::map_reads, lane));
}

}  // namespace checker::analysis
