#include "analysis/shadow/shared_intervals.hpp"

namespace checker::analysis {
namespace {

u64 address_in(const block_state& b, u32 offset) {
  return machine::window::shared + b.source.shared_base() + offset;
}

}  // namespace

void shared_intervals::on_block_start(block_state& b) {
  if (b.who.task->is_checked && b.source.cluster.sms.size() == 1 && !b.source.launch.program.uses_async_proxy)
    b.interval.emplace(b.source.shared.size());
}

bool shared_intervals::try_to_log(block_state& b, const warp_access& access) const {
  if (!b.interval || access.how.strong || access.how.is_non_coherent() || b.locks.is_handed_over)
    return false;
  return b.interval->add(access);
}

void shared_intervals::prepare_cells(block_state& owner, const traits& how, u64 address, u64 bytes) {
  if (!owner.interval) return;
  // The logged accesses do not conflict, so they need not know of each other.
  const view nothing;
  const auto enter = [&](const record& what, lane_mask keeps_value, u32 offset, u32 count) {
    const current_access logged{what,   past_.traits_of(what), owner.who,  nothing, nullptr,
                                &owner, memory_space::shared,  keeps_value};
    owner.shared.for_each_cell(address_in(owner, offset), count, false,
                               [&](cell& c, u64 at) { races_.check(c, logged, at); });
  };
  // The rules of flags and mbarriers keep more than the cells, and need to see every later access.
  const bool is_pinned = how.strong || how.barrier != barrier_role::none;
  owner.interval->give_to_cells(machine::shared_offset_of(address), static_cast<u32>(bytes), is_pinned,
                                enter);
}

void shared_intervals::on_barrier_of_block(block_state& b, const view& known) const {
  if (!b.interval) return;
  const current_access afterwards{{}, {}, b.who, known, nullptr, nullptr, memory_space::shared};
  const auto is_known = [&](const record& what) {
    return !past_.traits_of(what).is_asynchronous ||
           races_.relate(what, afterwards).relation == relation::ordered;
  };
  b.interval->end_interval([&](u32 offset, u32 bytes) {
    bool knows_all = true;
    b.shared.for_each_cell(address_in(b, offset), bytes, false, [&](const cell& c, u64) {
      c.for_each_record([&](const record& each) { knows_all = knows_all && is_known(each); });
    });
    if (knows_all) b.shared.for_each_cell(address_in(b, offset), bytes, false, [](cell& c, u64) { c = {}; });
    return knows_all;
  });
}

}  // namespace checker::analysis
