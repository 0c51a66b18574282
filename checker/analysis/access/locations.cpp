#include "analysis/access/locations.hpp"

#include <fmt/core.h>

#include "analysis/access/explanations.hpp"

namespace checker::analysis {
namespace {

using machine::first_lane;
using machine::lane_bit;

/// A whole warp's accesses to global memory, of which each follows the one before.
bool are_consecutive(lane_mask lanes, machine::byte_range range, u64 bytes) {
  return lanes == machine::all_lanes && range.bytes > bytes && range.address >= machine::window::global &&
         std::has_single_bit(bytes) && range.address % bytes == 0;
}

bool is_ordinary(const traits& how) { return how == traits{.writes = how.writes}; }

}  // namespace

locations::locations(machine::world& where, records& kept, findings& out, clock& host)
    : world_(where),
      past_(kept.past),
      out_(out),
      host_(host),
      races_(past_, [this](const race& found, const current_access& later) { on_race(found, later); }),
      global_(kept.shadow, where.memory, [this](cell& c, const record& read) { races_.add_read(c, read); }),
      wide_(kept.wide) {}

void locations::on_race(const race& found, const current_access& later) {
  if (found.relation != relation::unordered || !hosts_.on_unordered(found.earlier, later, found.address))
    report_race(out_, past_, world_, found, later);
}

void locations::expect_started(const block_state& owner, const machine::warp& w, const current_access& now,
                               u64 address) {
  if (now.known.order.has_any(key::of_strand(owner.who.block, strand::accesses), key::actor_shift)) return;
  out_.add(report::kind::absent_block, {}, now.what, [&]() -> wording {
    return {fmt::format("an access to the block of rank {}, {}, though that block may not have started",
                        owner.source.rank, place_of(state_of(w.block), address)),
            "sync the cluster before the first access to another block's shared memory", action_of(now.how)};
  });
}

void locations::expect_no_barrier(const block_state& owner, const machine::warp& w, const current_access& now,
                                  u64 address, u64 bytes) {
  const auto end = owner.mbarriers.lower_bound(address + bytes);
  for (auto each = owner.mbarriers.upper_bound(address - sizeof(machine::mbarrier)); each != end; ++each) {
    if (!each->second.is_live) continue;
    out_.add(report::kind::barrier_misuse, each->second.init, now.what, [&]() -> wording {
      return {fmt::format("an ordinary access to the mbarrier {}", place_of(state_of(w.block), each->first)),
              "invalidate the barrier before its bytes are used for anything else",
              "initialises the mbarrier", action_of(now.how)};
    });
  }
}

[[gnu::always_inline]] inline void locations::check_in(shadow_memory& memory, const current_access& now,
                                                       u64 address, u64 bytes) {
  if (!now.who.task->is_checked) return;
  memory.for_each_cell(address, bytes, now.how.writes && !now.how.strong,
                       [&](cell& c, u64 at) { races_.check(c, now, at); });
}

[[gnu::always_inline]] inline void locations::check_locks(const machine::warp& w, shadow_memory& memory,
                                                          const current_access& now, u64 address, u64 bytes) {
  block_state& b = state_of(w.block);
  if (b.locks.is_handed_over) [[unlikely]]
    memory.for_each_cell(address, bytes, false, [&](const cell& c, u64 at) { locks_.check(b, c, now, at); });
}

void locations::check_wide(const current_access& now, u64 address, u64 bytes) {
  world_.memory.for_each_physical(address, bytes, [&](u64 start, u64 physical, u64 count) {
    const auto report_if_unordered = [&](const record& earlier, u64 at) {
      if (races_.relate(earlier, now).relation == relation::unordered &&
          !races_.are_morally_strong(earlier, now))
        on_race({earlier, relation::unordered, at - physical + start}, now);
    };
    wide_.for_each_unknown(*now.who.task, physical, count, report_if_unordered, now.how.writes);
  });
}

void locations::check_shared(const machine::warp& w, const current_access& now, u64 address, u64 bytes) {
  block_state& owner = owner_of(w.block.cluster, address);
  if (&owner.source != &w.block) expect_started(owner, w, now, address);
  owner.has_visitors = owner.has_visitors || &owner.source != &w.block || now.how.is_asynchronous;
  if (now.how.barrier == barrier_role::none && !owner.mbarriers.empty())
    expect_no_barrier(owner, w, now, address, bytes);
  intervals_.prepare_cells(owner, now.how, address, bytes);
  check_locks(w, owner.shared, now, address, bytes);
  check_in(owner.shared, now, address, bytes);
}

[[gnu::always_inline]] inline void locations::check_global(const machine::warp* w, const current_access& now,
                                                           u64 address, u64 bytes) {
  if (wide_.may_meet(*now.who.task)) check_wide(now, address, bytes);
  global_shadow::for_each_page(address, bytes, [&](u64 start, u64 count) {
    if (w != nullptr) check_locks(*w, global_.at(start), now, start, count);
    check_in(global_.at(start), now, start, count);
  });
}

void locations::check(const machine::warp& w, const current_access& now, u64 address, u64 bytes) {
  if (now.space == memory_space::shared) return check_shared(w, now, address, bytes);
  journal* later = state_of(w.block.cluster).journal;
  if (later == nullptr) return check_global(&w, now, address, bytes);
  if (!now.who.task->is_checked) return;
  later->set_thread_state(now);
  global_shadow::for_each_page(
      address, bytes, [&](u64 start, u64 count) { later->add(now, start, static_cast<u32>(count)); });
}

void locations::check_run(const access_run& accesses, current_access& now) {
  if (wide_.may_meet(*now.who.task)) {
    accesses.for_each([&](lane_mask lanes, u64 address) {
      now.what.lanes = lanes;
      check_wide(now, address, accesses.bytes);
    });
  }
  shadow_memory& memory = global_.at(accesses.address);
  const auto follows = [&](const access_run& earlier) -> std::optional<audience> {
    if (earlier.what.actor != accesses.what.actor) {
      const task& its_task = *past_.actor_of(earlier.what.actor).task;
      if (&its_task == now.who.task || !its_task.is_known_to(now.who.task->start)) return std::nullopt;
      return audience::task;
    }
    if (!accesses.repeats(earlier) || !is_ordinary(past_.traits_of(earlier.what)) || !is_ordinary(now.how))
      return std::nullopt;
    return now.how.writes ? races_.harmless().audience_of(earlier.what, now) : audience::nobody;
  };
  const auto stands_in = [&](const access_run& earlier) {
    const actor& who = past_.actor_of(earlier.what.actor);
    return earlier.what.site == accesses.what.site && who.task == now.who.task && who.is_silent();
  };
  if (memory.add_if_ordered(accesses, now.how.writes, follows, stands_in)) return;
  accesses.for_each([&](lane_mask lanes, u64 address) {
    now.what.lanes = lanes;
    check_in(memory, now, address, accesses.bytes);
  });
}

void locations::check_lanes(const machine::warp& w, const warp_access& access, lane_mask lanes,
                            const view& known) {
  const auto& [what, how, bytes, addresses, keeps_value, range] = access;
  current_access now = access_by(w, what.only(0), how, known, memory_space::global);
  now.keeps_value = keeps_value;
  journal* const later = now.who.task->is_checked ? state_of(w.block.cluster).journal : nullptr;
  if (now.who.task->is_checked && are_consecutive(lanes, range, bytes)) {
    if (later != nullptr) {
      later->set_thread_state(now);
      return later->add_consecutive(now, addresses[0], bytes);
    }
    if (!state_of(w.block).locks.is_handed_over)
      return global_shadow::for_each_run(now, addresses[0], bytes,
                                         [&](const access_run& each) { check_run(each, now); });
  }
  bool has_thread_state = false;
  while (lanes != 0) {
    // Neighbours that read the same place go together. Writers race with each other.
    const u64 address = addresses[first_lane(lanes)];
    now.what.lanes = lane_bit(first_lane(lanes));
    for (lane_mask rest = lanes & (lanes - 1);
         !how.writes && rest != 0 && addresses[first_lane(rest)] == address; rest &= rest - 1)
      now.what.lanes |= lane_bit(first_lane(rest));
    lanes &= ~now.what.lanes;
    now.space = space_of(address);
    if (now.space == memory_space::shared) {
      check_shared(w, now, address, bytes);
    } else if (later != nullptr) {
      if (!std::exchange(has_thread_state, true)) later->set_thread_state(now);
      later->add(now, address, bytes);
    } else {
      check_global(&w, now, address, bytes);
    }
  }
}

void locations::check_plain(const machine::warp& w, const warp_access& access) {
  const lane_mask lanes = access.what.lanes;
  if (is_shared(access.addresses[first_lane(lanes)]) && intervals_.try_to_log(state_of(w.block), access))
    return;
  const warp_threads& threads = threads_of(w);
  if (access.how.by_warp) return check_lanes(w, access, lanes, threads.known(machine::all_lanes));
  threads.views.for_each(lanes,
                         [&](lane_mask alike, const view& known) { check_lanes(w, access, alike, known); });
}

void locations::check_host_range(u32 number, u32 site, const host_range& range, bool follows_all) {
  const actor& who = past_.actor_of(number);
  const record what{number, 1, site, 0, 1};
  const view known{who.task->start};
  const current_access now{what, past_.traits_of(what), who, known, nullptr, nullptr, memory_space::global};
  if (range.bytes < wide_ranges::least_bytes) return check_global(nullptr, now, range.address, range.bytes);
  if (!follows_all) {
    check_wide(now, range.address, range.bytes);
    global_shadow::for_each_page(range.address, range.bytes, [&](u64 start, u64 count) {
      if (global_.has_page(start)) check_in(global_.at(start), now, start, count);
    });
  }
  world_.memory.for_each_physical(range.address, range.bytes, [&](u64, u64 physical, u64 count) {
    wide_.add(*who.task, now.what, physical, count, range.writes);
  });
}

}  // namespace checker::analysis
