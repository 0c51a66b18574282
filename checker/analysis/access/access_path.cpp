#include "analysis/access/access_path.hpp"

namespace checker::analysis {
namespace {

using machine::access_kind;
using machine::first_lane;

/// Local memory, parameters and constants cannot race. Only a generic address can be in one space for some lanes, and in another for others.
lane_mask lanes_that_can_race(const machine::instruction& at, lane_mask lanes,
                              const machine::per_lane<u64>& addresses) {
  const auto can_race = [&](int lane) {
    return is_shared(addresses[lane]) || addresses[lane] >= machine::window::global ||
           addresses[lane] < machine::window::shared;
  };
  if (at.operation.space != ptx::state_space::generic) return can_race(first_lane(lanes)) ? lanes : 0;
  lane_mask found = 0;
  machine::for_each_lane(lanes, [&](int lane) { found |= can_race(lane) ? machine::lane_bit(lane) : 0; });
  return found;
}

traits traits_of(const machine::memory_access& what, const machine::instruction& at, bool volatile_is_plain) {
  traits how;
  how.writes = what.kind != access_kind::load;
  how.strong = what.ordering.order != machine::memory_order::weak && !(what.is_volatile && volatile_is_plain);
  if (what.non_coherent) how.proxy = proxy::read_only;
  how.is_guess = at.is_guess;
  how.by_warp = what.by_warp;
  if (!how.strong) return how;
  how.observes = what.kind == access_kind::load || what.kind == access_kind::atomic;
  how.modifies = what.kind == access_kind::atomic || what.kind == access_kind::reduction;
  how.scope = what.ordering.scope;
  how.element_bytes = static_cast<u8>(what.element_bytes);
  how.is_volatile = what.is_volatile;
  if (how.observes) how.use = at.use;
  how.gives_data = at.gives_data;
  return how;
}

}  // namespace

// A load, a store or an atomic always makes the same kind of access, so outside a call its instruction can keep its site.
u32 access_path::site_of(const machine::warp& w, int lane, const machine::instruction& at,
                         const machine::memory_access& what) {
  const bool is_always_the_same = (at.operation.is_plain || at.operation.is_strong) && !w.is_in_call(lane);
  const std::atomic_ref kept(at.observer_data);
  // A site that was kept before the process joined others is one of its earlier history.
  const u32 tag = history::own_process << site_bits;
  if (const u32 site = kept.load(std::memory_order_acquire) ^ tag;
      site - 1 < (1U << site_bits) - 1 && is_always_the_same)
    return site;
  const u32 site = past_.site_of(w, lane, traits_of(what, at, volatile_is_plain_));
  if (is_always_the_same) kept.store(site | tag, std::memory_order_release);
  return site;
}

void access_path::on_access(machine::warp& w, lane_mask lanes, const machine::memory_access& what,
                            const machine::per_lane<u64>& addresses,
                            machine::per_lane<std::byte*>* contents) {
  const machine::instruction& at = w.instruction_of(first_lane(lanes));
  if (!what.by_warp || !is_shared(addresses[first_lane(lanes)]))
    lanes = lanes_that_can_race(at, lanes, addresses);
  lanes = masked_loads::without_spare(w, at, lanes);
  if (lanes == 0 || is_only_a_hint(at)) return;
  const record here = threads_of(w).now(site_of(w, first_lane(lanes), at, what), lanes);
  const traits& how = past_.traits_of(here);
  const warp_access access{here, how, what.bytes, addresses, what.keeps_value & lanes, what.range};

  if (masked_loads::defer(w, at, access)) return;
  masked_loads::for_each_stored(w, at, lanes, [&](const deferred_load& load) {
    places_.check_plain(w, {load.what, past_.traits_of(load.what), load.bytes, load.addresses});
  });
  how.strong ? strong_.check(w, access, what, contents) : places_.check_plain(w, access);
}

void access_path::on_range(const machine::warp& w, lane_mask lanes, const traits& how, u64 address, u64 bytes,
                           const record* as) {
  if (bytes == 0) return;
  warp_threads& threads = threads_of(w);
  record what = threads.now(past_.site_of(w, first_lane(lanes), how), lanes);
  if (as != nullptr) std::tie(what.actor, what.time) = std::tie(as->actor, as->time);
  threads.views.for_each(lanes, [&](lane_mask alike, const view& known) {
    places_.check(w, access_by(w, what.only(alike), how, known, space_of(address)), address, bytes);
  });
}

void access_path::on_range_knowing(const machine::warp& w, const record& what, const traits& how,
                                   const view& known, u64 address, u64 bytes) {
  current_access now = access_by(w, what, how, known, space_of(address));
  if (what.warp != static_cast<u32>(w.index)) now.own = nullptr;
  if (how.strand == strand::tensor_work) now.multiplying_block = owner_of(w.block.cluster, address).who.block;
  places_.check(w, now, address, bytes);
}

}  // namespace checker::analysis
