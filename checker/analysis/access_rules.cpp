#include "analysis/access_rules.hpp"

#include <cstring>

#include <fmt/core.h>

#include "analysis/explanations.hpp"
#include "analysis/lane_addresses.hpp"

namespace checker::analysis {
namespace {

using machine::access_kind;
using machine::first_lane;
using machine::lane_bit;

constexpr std::size_t sightings_kept = 8;

/// Local memory, parameters and constants cannot race.
bool can_race(u64 address) {
  return is_shared(address) || address >= machine::window::global || address < machine::window::shared;
}

/// A whole warp's accesses to global memory, of which each follows the one before.
bool are_consecutive(lane_mask lanes, const machine::per_lane<u64>& addresses, u64 bytes) {
  const std::optional<machine::byte_range> range = range_of_warp(lanes, addresses, bytes);
  return range && range->bytes != bytes && range->address >= machine::window::global &&
         std::has_single_bit(bytes) && range->address % bytes == 0;
}

bool is_ordinary(const traits& how) { return how == traits{.writes = how.writes}; }

traits traits_of(const machine::memory_access& what, const machine::instruction& at, bool volatile_is_plain) {
  traits how;
  how.writes = what.kind != access_kind::load;
  how.strong = what.ordering.order != machine::memory_order::weak && !(what.is_volatile && volatile_is_plain);
  how.non_coherent = what.non_coherent;
  how.by_warp = what.by_warp;
  if (!how.strong) return how;
  how.observes = what.kind == access_kind::load || what.kind == access_kind::atomic;
  how.modifies = what.kind == access_kind::atomic || what.kind == access_kind::reduction;
  how.scope = what.ordering.scope;
  how.element_bytes = static_cast<u8>(what.element_bytes);
  how.is_volatile = what.is_volatile;
  if (how.observes) how.use = at.use;
  return how;
}

/// For one lane's strong write of an element, where `before` is what it meets.
word_change change_by(machine::warp& w, int lane, const machine::memory_access& what, std::size_t element,
                      u64 before) {
  const machine::instruction& at = w.instruction_of(lane);
  const std::vector<machine::reg>& operands = at.flow->inputs;
  if (what.element_bytes > 8 || element >= operands.size()) return {};
  const u64 mask = machine::low_bits(8 * what.element_bytes),
            operand = w.values(operands[element])[lane] & mask;
  const auto is = [&](std::string_view name) { return std::ranges::count(at.source->modifiers, name) != 0; };
  if (what.kind == access_kind::store) return {before, operand};
  if (is("exch")) return {before, operand, true};
  if (is("cas")) return {before, before == operand ? w.values(operands[1])[lane] & mask : before, true};
  return is("add") ? word_change{before, (before + operand) & mask} : word_change{before, {}};
}

current_access access_by(const machine::warp& w, const record& what, const traits& how, const view& known,
                         int space) {
  const block_state& b = state_of(w.block);
  return {what, how, b.who, known, &b.warps[w.index].own(), &b, space};
}

}  // namespace

access_rules::access_rules(machine::context& where, history& past, findings& out, clock& host,
                           bool volatile_is_plain)
    : context_(where),
      past_(past),
      out_(out),
      host_(host),
      volatile_is_plain_(volatile_is_plain),
      races_(past, [this](const record& earlier, const current_access& later, relation how, u64 address) {
        on_race(earlier, later, how, address);
      }) {}

void access_rules::on_race(const record& earlier, const current_access& later, relation how, u64 address) {
  if (how != relation::unordered || !hosts_.on_unordered(earlier, later, address))
    report_race(out_, past_, context_, earlier, later, how, address);
}

void access_rules::expect_started(const block_state& owner, const machine::warp& w, const current_access& now,
                                  u64 address) {
  if (now.known.order.has_any(key::of_strand(owner.who.block, strand::accesses), key::actor_shift)) return;
  out_.add(report::kind::absent_block, {}, now.what, [&]() -> wording {
    return {fmt::format("an access to the block of rank {}, {}, though that block may not have started",
                        owner.source.rank, place_of(state_of(w.block), address)),
            "sync the cluster before the first access to another block's shared memory", action_of(now.how)};
  });
}

void access_rules::expect_no_barrier(const block_state& owner, const machine::warp& w,
                                     const current_access& now, u64 address, u64 bytes) {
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

[[gnu::always_inline]] inline void access_rules::check_in(shadow_memory& memory, const current_access& now,
                                                          u64 address, u64 bytes) {
  if (!now.who.task->is_checked) return;
  memory.for_each_cell(address, bytes, now.how.writes && !now.how.strong,
                       [&](cell& c, u64 at) { races_.check(c, now, at); });
}

[[gnu::always_inline]] inline void access_rules::check_locks(const machine::warp& w, shadow_memory& memory,
                                                             const current_access& now, u64 address,
                                                             u64 bytes) {
  block_state& b = state_of(w.block);
  if (b.locks.is_handed_over) [[unlikely]]
    memory.for_each_cell(address, bytes, false, [&](const cell& c, u64 at) { locks_.check(b, c, now, at); });
}

void access_rules::check_wide(const current_access& now, u64 address, u64 bytes) {
  const auto report_if_unordered = [&](const record& earlier, u64 at) {
    if (races_.relate(earlier, now).relation == relation::unordered)
      on_race(earlier, now, relation::unordered, at);
  };
  wide_.for_each_unknown(*now.who.task, address, bytes, report_if_unordered, now.how.writes);
}

void access_rules::check_shared(const machine::warp& w, const current_access& now, u64 address, u64 bytes) {
  block_state& owner = owner_of(w.block.cluster, address);
  if (&owner.source != &w.block) expect_started(owner, w, now, address);
  owner.has_visitors = owner.has_visitors || &owner.source != &w.block || now.how.is_copy;
  if (now.how.barrier == barrier_role::none && !owner.mbarriers.empty())
    expect_no_barrier(owner, w, now, address, bytes);
  intervals_.prepare_cells(owner, now.how, address, bytes);
  check_locks(w, owner.shared, now, address, bytes);
  check_in(owner.shared, now, address, bytes);
}

[[gnu::always_inline]] inline void access_rules::check_global(const machine::warp* w,
                                                              const current_access& now, u64 address,
                                                              u64 bytes) {
  if (wide_.may_meet(*now.who.task)) check_wide(now, address, bytes);
  global_shadow::for_each_page(address, bytes, [&](u64 start, u64 count) {
    if (w != nullptr) check_locks(*w, global_.at(start), now, start, count);
    check_in(global_.at(start), now, start, count);
  });
}

void access_rules::check(const machine::warp& w, const current_access& now, u64 address, u64 bytes) {
  if (now.space == 0) return check_shared(w, now, address, bytes);
  journal* later = state_of(w.block.cluster).journal;
  if (later == nullptr) return check_global(&w, now, address, bytes);
  if (!now.who.task->is_checked) return;
  later->set_standpoint(now);
  global_shadow::for_each_page(
      address, bytes, [&](u64 start, u64 count) { later->add(now.what, start, static_cast<u32>(count)); });
}

void access_rules::check_run(const access_run& accesses, current_access& now) {
  if (wide_.may_meet(*now.who.task)) {
    accesses.for_each([&](lane_mask lanes, u64 address) {
      now.what.lanes = lanes;
      check_wide(now, address, accesses.bytes);
    });
  }
  shadow_memory& memory = global_.at(accesses.address);
  const auto follows = [&](const access_run& earlier) {
    if (earlier.what.actor != accesses.what.actor) {
      const task& its_task = *past_.actor_of(earlier.what.actor).task;
      return &its_task != now.who.task && its_task.is_known_to(now.who.task->start);
    }
    return accesses.repeats(earlier) && is_ordinary(past_.traits_of(earlier.what)) && is_ordinary(now.how);
  };
  if (memory.add_if_ordered(accesses, now.how.writes, follows)) return;
  accesses.for_each([&](lane_mask lanes, u64 address) {
    now.what.lanes = lanes;
    check_in(memory, now, address, accesses.bytes);
  });
}

bool access_rules::host_can_see(u64 address) const {
  const machine::allocation* memory =
      context_.memory.has_host_visible() ? context_.memory.find(address) : nullptr;
  return memory != nullptr && memory->is_host_visible();
}

void access_rules::observe(const machine::warp& w, const record& what, machine::ordering how,
                           const signal* found, u64 address) {
  warp_threads& threads = threads_of(w);
  task& own = *threads.block.who.task;
  const int lane = first_lane(what.lanes);
  if (host_can_see(address)) {
    const view released{hosts_.released_at(address)};
    const bool acquires = how.acquires() && how.scope == memory_scope::system;
    acquires ? threads.learn(what.lanes, released)
             : threads.observe(what.lanes, memory_scope::system, released);
    own.has_learnt = true;
  }
  if (found == nullptr || !found->last_write) return;
  lock_rules::on_read(w, what, how, *found, address);
  found->read(threads, lane, how);
  if (found->is_foreign_to(own)) own.has_learnt = true;

  const traits& read = past_.traits_of(what);
  if (read.is_volatile && read.use == ptx::value_use::data) return;
  const record& write = found->last_write;
  std::deque<sighting>& seen = state_of(w.block).sightings;
  if (write.actor != what.actor) threads.block.who.last_wait = what.time;
  const bool is_own = write.actor == what.actor && write.warp == what.warp && write.lanes == what.lanes;
  if (is_own || (!seen.empty() && seen.front().write == write && seen.front().read.site == what.site)) return;
  seen.push_front({what, how, write, found->last_release});
  if (seen.size() > sightings_kept) seen.pop_back();
}

void access_rules::on_strong(const machine::warp& w, const record& what, const traits& how,
                             const machine::memory_access& access, u64 address,
                             std::span<const word_change> changes) {
  warp_threads& threads = threads_of(w);
  const int space = is_shared(address) ? 0 : 1;
  shadow_memory& memory = space == 0 ? owner_of(w.block.cluster, address).shared : global_.at(address);
  const auto present = [&] {
    return access_by(w, threads.now(what.site, what.lanes), how, threads.views.of(first_lane(what.lanes)),
                     space);
  };
  const bool is_checked = threads.block.who.task->is_checked;
  for (const word_change& change : changes) {
    const u64 at = std::exchange(address, address + access.element_bytes);
    if (!how.writes && is_checked) {
      signal* place = how.use == ptx::value_use::data ? &memory.signal_at(at) : memory.find_signal(at);
      if (place != nullptr) volatiles_.on_load(*place, present(), at);
    }
    if (how.observes) observe(w, what, access.ordering, memory.find_signal(at), at);
    const current_access now = present();
    check(w, now, at, access.element_bytes);
    if (!how.writes) continue;
    signal& flag = memory.signal_at(at);
    const std::optional<u64> stored = how.modifies ? std::nullopt : change.after;
    volatiles_.on_write(flag, now, stored, at);
    const bool unlocks = locks_.on_write(w, now, access.ordering, change, at);
    flag.write(threads, at, now.what, access.ordering, how.modifies, past_);
    flag.last_value = stored;
    flag.is_lock = flag.is_lock || unlocks;
    if (flag.last_release == memory_scope::system && host_can_see(at))
      hosts_.on_release_to_system(at, access.element_bytes, flag.released_to_system().order);
  }
}

void access_rules::on_strong_lanes(machine::warp& w, lane_mask lanes, u32 site, const traits& how,
                                   const machine::memory_access& what,
                                   const machine::per_lane<u64>& addresses,
                                   const machine::per_lane<std::byte*>* contents) {
  constexpr std::size_t most_elements = 8;
  const std::size_t elements = what.bytes / what.element_bytes;
  const bool values_matter =
      how.writes && contents != nullptr &&
      (how.is_volatile || how.use != ptx::value_use::data || !state_of(w.block).locks.held.empty());
  std::array<word_change, most_elements> changes{};
  // Memory does not yet show what the lanes before have written.
  std::map<u64, u64> pending;
  machine::for_each_lane(lanes, [&](int lane) {
    for (std::size_t i = 0; values_matter && i < elements; ++i) {
      u64 before = 0;
      std::memcpy(&before, (*contents)[lane] + i * what.element_bytes, std::min(what.element_bytes, 8));
      u64& word = pending.try_emplace(addresses[lane] + i * what.element_bytes, before).first->second;
      changes[i] = change_by(w, lane, what, i, word);
      word = changes[i].after.value_or(word);
    }
    on_strong(w, threads_of(w).now(site, lane_bit(lane)), how, what, addresses[lane],
              std::span(changes).first(elements));
  });
}

void access_rules::on_access(machine::warp& w, lane_mask lanes, const machine::memory_access& what,
                             const machine::per_lane<u64>& addresses,
                             const machine::per_lane<std::byte*>* contents) {
  if (is_shared(addresses[first_lane(lanes)]) && intervals_.try_to_log(w, lanes, what, addresses)) return;
  const bool consecutive = are_consecutive(lanes, addresses, what.bytes);
  lane_mask racers = lanes;
  if (!consecutive)
    machine::for_each_lane(lanes,
                           [&](int lane) { racers &= can_race(addresses[lane]) ? lanes : ~lane_bit(lane); });
  if (racers == 0) return;
  const traits how = traits_of(what, w.instruction_of(first_lane(racers)), volatile_is_plain_);
  const u32 site = what.earlier_load != nullptr ? past_.site_of(*what.earlier_load, how)
                                                : past_.site_of(w, first_lane(racers), how);
  warp_threads& threads = threads_of(w);
  if (how.strong) {
    if (w.instruction_of(first_lane(racers)).only_steers_prefetch) return;
    return on_strong_lanes(w, racers, site, how, what, addresses, contents);
  }

  const auto check_lanes = [&](lane_mask alike, const view& known) {
    current_access now = access_by(w, threads.now(site, 0), how, known, 0);
    journal* const later = now.who.task->is_checked ? state_of(w.block.cluster).journal : nullptr;
    if (later != nullptr && consecutive && alike == lanes) {
      later->set_standpoint(now);
      return later->add_consecutive(now.what, addresses[0], what.bytes);
    }
    if (consecutive && alike == lanes && now.who.task->is_checked &&
        !state_of(w.block).locks.is_handed_over) {
      now.space = 1;
      return global_shadow::for_each_run(now.what, addresses[0], what.bytes,
                                         [&](const access_run& each) { check_run(each, now); });
    }
    bool has_standpoint = false;
    while (alike != 0) {
      // Neighbours that read the same place go together. Writers race with each other.
      const u64 address = addresses[first_lane(alike)];
      now.what.lanes = lane_bit(first_lane(alike));
      for (lane_mask rest = alike & (alike - 1);
           !how.writes && rest != 0 && addresses[first_lane(rest)] == address; rest &= rest - 1) {
        now.what.lanes |= lane_bit(first_lane(rest));
      }
      alike &= ~now.what.lanes;
      now.space = is_shared(address) ? 0 : 1;
      if (now.space == 0) {
        check_shared(w, now, address, what.bytes);
      } else if (later != nullptr) {
        if (!std::exchange(has_standpoint, true)) later->set_standpoint(now);
        later->add(now.what, address, what.bytes);
      } else {
        check_global(&w, now, address, what.bytes);
      }
    }
  };
  how.by_warp ? check_lanes(racers, threads.known(machine::all_lanes))
              : threads.views.for_each(racers, check_lanes);
}

void access_rules::on_range(const machine::warp& w, lane_mask lanes, const traits& how, u64 address,
                            u64 bytes, const record* as) {
  if (bytes == 0) return;
  warp_threads& threads = threads_of(w);
  record what = threads.now(past_.site_of(w, first_lane(lanes), how), lanes);
  if (as != nullptr) std::tie(what.actor, what.time) = std::tie(as->actor, as->time);
  threads.views.for_each(lanes, [&](lane_mask alike, const view& known) {
    check(w, access_by(w, what.only(alike), how, known, is_shared(address) ? 0 : 1), address, bytes);
  });
}

void access_rules::on_range_knowing(const machine::warp& w, const record& what, const traits& how,
                                    const view& known, u64 address, u64 bytes) {
  current_access now = access_by(w, what, how, known, is_shared(address) ? 0 : 1);
  if (what.warp != static_cast<u32>(w.index)) now.own = nullptr;
  check(w, now, address, bytes);
}

void access_rules::on_host_range(u32 number, u32 site, const host_range& range, bool follows_all) {
  const actor& who = past_.actor_of(number);
  const record what{number, 1, site, 0, 1};
  const view known{who.task->start};
  const current_access now{what, past_.traits_of(what), who, known, nullptr, nullptr, 1};
  if (range.bytes < wide_ranges::least_bytes) return check_global(nullptr, now, range.address, range.bytes);
  if (!follows_all) {
    check_wide(now, range.address, range.bytes);
    global_shadow::for_each_page(range.address, range.bytes, [&](u64 start, u64 count) {
      if (global_.has_page(start)) check_in(global_.at(start), now, start, count);
    });
  }
  wide_.add(*who.task, now.what, range.address, range.bytes, range.writes);
}

}  // namespace checker::analysis
