// The mbarrier instructions. A token is the barrier's state before the arrival.
#include "machine/instructions/mbarriers.hpp"

#include <fmt/core.h>

#include "machine/instructions/lanewise.hpp"
#include "machine/mbarrier.hpp"

namespace checker::machine {
namespace {

/// Calls `operate(warp, lane, generic address, state)` for each lane, and stores what it leaves in the state.
template <class Operate>
action on_barrier(decoder& d, std::size_t address_operand, Operate operate) {
  d.take_type();
  return [operate, where = d.address(address_operand, d.take_space())](warp& w, lane_mask lanes) {
    for_each_lane(lanes, [&](int lane) {
      const u64 address = where.generic(w, lane);
      std::byte* memory = locate_mbarrier(w, lane, where, address);
      mbarrier state = mbarrier::read(memory);
      operate(w, lane, address, state);
      state.write(memory);
    });
    ++w.context.changes;
  };
}

action initialise(decoder& d) {
  return on_barrier(d, 0, [count = d.input(1)](warp& w, int lane, u64 address, mbarrier& state) {
    const auto expected = static_cast<u32>(w.values(count)[lane]);
    if (expected == 0 || expected > mbarrier::max_count) {
      raise_fault(w, lane, "barrier-misuse", "initialises an mbarrier",
                  fmt::format("an mbarrier cannot count {} arrivals", expected),
                  fmt::format("give it a count from 1 to {}", mbarrier::max_count));
    }
    state = {0, expected, expected, 0};
    w.announce(lane_bit(lane), {sync_kind::mbarrier_init, address});
  });
}

action invalidate(decoder& d) {
  return on_barrier(d, 0, [](warp& w, int lane, u64 address, mbarrier&) {
    w.announce(lane_bit(lane), {sync_kind::mbarrier_invalidate, address});
  });
}

action count_bytes(decoder& d, bool completes) {
  d.take_ordering({});
  return on_barrier(d, 0, [completes, bytes = d.input(1)](warp& w, int lane, u64, mbarrier& state) {
    const s64 count = static_cast<u32>(w.values(bytes)[lane]);
    state.settle(0, completes ? count : -count);
  });
}

action arrive(decoder& d, bool drops) {
  const bool expects_bytes = d.take("expect_tx");
  d.take("noComplete");
  const ordering how = d.take_ordering({memory_order::release, memory_scope::block});
  const reg amount = d.operand_count() > 2 ? d.input(2) : d.linker.literal(1);
  return on_barrier(d, 1, [=, token = d.output(0)](warp& w, int lane, u64 address, mbarrier& state) {
    const s64 given = static_cast<u32>(w.values(amount)[lane]);
    const s64 arrivals = expects_bytes ? 1 : given;
    w.announce(lane_bit(lane), {sync_kind::mbarrier_arrive, address, how});
    w.values(token)[lane] = std::bit_cast<u64>(state);
    if (drops) state.expected -= arrivals;
    state.settle(arrivals, expects_bytes ? -given : 0);
  });
}

action test(decoder& d) {
  d.take_type();
  const ordering how = d.take_ordering({memory_order::acquire, memory_scope::block});
  return [how, by_parity = d.take("parity"), result = d.predicate_output(0),
          where = d.address(1, d.take_space()), phase = d.input(2)](warp& w, lane_mask lanes) {
    lane_mask passed = 0;
    for_each_lane(lanes, [&](int lane) {
      const u64 address = where.generic(w, lane);
      const u64 named = w.values(phase)[lane];
      const u64 parity = by_parity ? named & 1 : std::bit_cast<mbarrier>(named).phase;
      if (mbarrier::read(locate_mbarrier(w, lane, where, address)).phase == parity) return;
      passed |= lane_bit(lane);
      w.announce(lane_bit(lane), {sync_kind::mbarrier_leave, address, how});
    });
    // Only now, so that the first test fails, as it may on a GPU.
    for_each_lane(lanes & ~passed,
                  [&](int lane) { land_copies_on(w.block.cluster, where.generic(w, lane)); });
    if (passed != lanes) w.note_poll();
    w.set(result, lanes, passed);
  };
}

action pending_count(decoder& d) {
  d.take_type();
  return lanewise<u64>(d, [](u64 token) -> u64 { return std::bit_cast<mbarrier>(token).pending; });
}

action any_form(decoder& d) {
  if (d.take("init")) return initialise(d);
  if (d.take("inval")) return invalidate(d);
  if (const auto drops = d.take_any({"arrive", "arrive_drop"})) return arrive(d, *drops != 0);
  if (const auto completes = d.take_any({"expect_tx", "complete_tx"})) return count_bytes(d, *completes != 0);
  if (d.take_any({"test_wait", "try_wait"})) return test(d);
  d.require(d.take("pending_count"));
  return pending_count(d);
}

constexpr family families[] = {{"mbarrier", any_form}};

}  // namespace

std::byte* locate_mbarrier(warp& w, int lane, const address_operand& where, u64 generic) {
  const ptx::state_space space =
      where.space == ptx::state_space::generic ? ptx::state_space::cluster_shared : where.space;
  return locate_range(w, lane, space, generic, sizeof(mbarrier), sizeof(mbarrier), true).data;
}

family_list mbarrier_families() { return families; }

}  // namespace checker::machine
