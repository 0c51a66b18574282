// The mbarrier instructions. A token is the barrier's state before the arrival.
#include "machine/instructions/mbarriers.hpp"

#include <fmt/core.h>

#include "machine/instructions/lanewise.hpp"

namespace checker::machine {
namespace {

/// Calls `operate(warp, lanes, operand, generic address, value)` for each set of lanes that agree on the last two.
template <class Operate>
action on_barrier(decoder& d, std::size_t address_operand, reg value, Operate operate) {
  d.take_type();
  return [=, where = d.address(address_operand, d.take_space())](warp& w, lane_mask lanes) {
    while (lanes != 0) {
      const auto terms_of = [&](int lane) {
        return std::pair(where.generic(w, lane), static_cast<u32>(w.values(value)[lane]));
      };
      const auto terms = terms_of(first_lane(lanes));
      lane_mask alike = 0;
      for_each_lane(lanes, [&](int lane) { alike |= terms_of(lane) == terms ? lane_bit(lane) : 0; });
      lanes &= ~alike;
      operate(w, alike, where, terms.first, terms.second);
    }
  };
}

u32 take_mbarrier_layout(decoder& d) { return d.take_any({"layout::v0", "layout::v1"}).value_or(0); }

action initialise(decoder& d) {
  const u32 layout = take_mbarrier_layout(d);
  const u32 most = layout == 0 ? mbarrier::max_count : mbarrier::max_count_in_layout_1;
  return on_barrier(
      d, 0, d.input(1), [=](warp& w, lane_mask lanes, const address_operand& where, u64 address, u32 count) {
        if (count == 0 || count > most) {
          raise_fault(w, first_lane(lanes), "barrier-misuse", "initialises an mbarrier",
                      fmt::format("an mbarrier cannot count {} arrivals", count),
                      fmt::format("give it a count from 1 to {}", most));
        }
        for_each_lane(lanes, [&](int lane) {
          announce_mbarrier(w, lane_bit(lane), where, address, {mbarrier_action::init, {}, count});
        });
        mbarrier{0, count, count, 0, layout}.write(locate_mbarrier(w, first_lane(lanes), where, address));
        ++w.activity.changes;
      });
}

action invalidate(decoder& d) {
  return on_barrier(d, 0, d.linker.literal(0),
                    [](warp& w, lane_mask lanes, const address_operand& where, u64 address, u32) {
                      for_each_lane(lanes, [&](int lane) {
                        announce_mbarrier(w, lane_bit(lane), where, address, {mbarrier_action::invalidate});
                      });
                    });
}

action count_bytes(decoder& d, bool completes) {
  d.take_ordering({});
  return on_barrier(
      d, 0, d.input(1),
      [completes](warp& w, lane_mask lanes, const address_operand& where, u64 address, s64 each) {
        const s64 announced = (completes ? -each : each) * std::popcount(lanes);
        announce_mbarrier(w, lanes, where, address, {mbarrier_action::count_bytes, {}, 0, announced});
        settle_mbarrier(w.block.cluster, address, 0, -announced);
      });
}

action arrive(decoder& d, bool drops) {
  const bool expects_bytes = d.take("expect_tx");
  const bool may_complete = !d.take("noComplete");
  const ordering how = d.take_ordering({memory_order::release, memory_scope::block});
  const reg amount = d.operand_count() > 2 ? d.input(2) : d.linker.literal(1);
  return on_barrier(d, 1, amount,
                    [=, token = d.output(0)](warp& w, lane_mask lanes, const address_operand& where,
                                             u64 address, s64 given) {
                      const s64 each = expects_bytes ? 1 : given;
                      const s64 arrivals = each * std::popcount(lanes);
                      const s64 bytes = expects_bytes ? given * std::popcount(lanes) : 0;
                      announce_mbarrier(w, lanes, where, address,
                                        {mbarrier_action::arrive, how, arrivals, bytes, may_complete});
                      std::byte* memory = locate_mbarrier(w, first_lane(lanes), where, address);
                      for_each_lane(lanes, [&](int lane) {
                        mbarrier state = mbarrier::read(memory);
                        w.values(token)[lane] = std::bit_cast<u64>(state);
                        if (drops) state.expected -= each;
                        state.write(memory);
                        settle_mbarrier(w.block.cluster, address, each, expects_bytes ? -given : 0);
                      });
                    });
}

action test(decoder& d) {
  const ordering how = d.take_ordering({memory_order::acquire, memory_scope::block});
  // The conditional phase falls behind the primary one only after a report, and there are none.
  d.take_any({"phase_type::primary", "phase_type::conditional"});
  const std::size_t place = d.operand(1).kind == ptx::operand_kind::address ? 1 : 2;
  const predicate result = d.predicate_output(d.parts(0)[0]), has_report = d.second_output(0);
  const std::optional<reg> report = place == 2 ? std::optional(d.output(1)) : std::nullopt;
  return on_barrier(
      d, place, d.input(place + 1),
      [=](warp& w, lane_mask lanes, const address_operand& where, u64 address, u32 named) {
        // A token's phase is its low bit, like a parity.
        const bool passes =
            mbarrier::read(locate_mbarrier(w, first_lane(lanes), where, address)).phase != named % 2;
        announce_mbarrier(w, lanes, where, address,
                          {passes ? mbarrier_action::passed_wait : mbarrier_action::failed_wait, how});
        w.set(result, lanes, passes ? all_lanes : 0);
        w.set(has_report, lanes, 0);
        if (report) for_each_lane(lanes, [&](int lane) { w.values(*report)[lane] = 0; });
        if (passes) return;
        // Only now, so that the first test fails, as it may on a GPU.
        land_copies_on(w.block.cluster, address);
        w.note_poll(address);
      });
}

action check_layout(decoder& d) {
  return on_barrier(d, 1, d.linker.literal(take_mbarrier_layout(d)),
                    [result = d.predicate_output(0)](warp& w, lane_mask lanes, const address_operand& where,
                                                     u64 address, u32 layout) {
                      announce_mbarrier(w, lanes, where, address, {mbarrier_action::check_layout});
                      const mbarrier state =
                          mbarrier::read(locate_mbarrier(w, first_lane(lanes), where, address));
                      w.set(result, lanes, state.layout == layout ? all_lanes : 0);
                    });
}

action pending_count(decoder& d) {
  d.take("layout::v0");
  d.take_type();
  return lanewise<u64>(d, [](u64 token) -> u64 { return std::bit_cast<mbarrier>(token).pending; });
}

action any_mbarrier(decoder& d) {
  if (d.take("init")) return initialise(d);
  if (d.take("inval")) return invalidate(d);
  if (d.take("check_layout")) return check_layout(d);
  if (const auto drops = d.take_any({"arrive", "arrive_drop"})) return arrive(d, *drops != 0);
  if (const auto completes = d.take_any({"expect_tx", "complete_tx"})) return count_bytes(d, *completes != 0);
  if (d.take_any({"test_wait", "try_wait"})) {
    d.take("parity");
    return test(d);
  }
  d.require(d.take("pending_count"));
  return pending_count(d);
}

constexpr family mbarrier_table[] = {{"mbarrier", any_mbarrier}};

}  // namespace

std::byte* locate_mbarrier(warp& w, int lane, const address_operand& where, u64 generic) {
  const ptx::state_space space =
      where.space == ptx::state_space::generic ? ptx::state_space::cluster_shared : where.space;
  return locate_range(w, lane, space, generic, sizeof(mbarrier), sizeof(mbarrier), true).data;
}

void announce_mbarrier(warp& w, lane_mask lanes, const address_operand& where, u64 generic,
                       mbarrier_event event) {
  event.address = generic;
  event.state = mbarrier::read(locate_mbarrier(w, first_lane(lanes), where, generic));
  if (w.world.events != nullptr) w.world.events->used_mbarrier(w, lanes, event);
  if (event.action != mbarrier_action::failed_wait) w.offer_turn();
}

void settle_mbarrier(cluster& c, u64 generic, s64 arrivals, s64 bytes) {
  block& owner = c.blocks[rank_of(generic)];
  std::byte* memory = &owner.shared[shared_offset_of(generic)];
  mbarrier state = mbarrier::read(memory);
  state.pending -= arrivals;
  state.bytes_due -= bytes;
  world& where = owner.launch.world;
  if (state.pending == 0 && state.bytes_due == 0) {
    state.phase ^= 1;
    state.pending = state.expected;
    if (where.events != nullptr) where.events->phase_completed(c, generic);
  }
  state.write(memory);
  ++c.activity.changes;
}

family_list mbarrier_families() { return mbarrier_table; }

}  // namespace checker::machine
