#include "analysis/rules/host_rules.hpp"

#include <fmt/core.h>

#include "analysis/access/explanations.hpp"
#include "machine/memory/addressing.hpp"

namespace checker::analysis {
namespace {

constexpr u64 longest_flag = 16;

bool is_atomic_to_host(const traits& how) { return how.strong && how.scope == memory_scope::system; }

}  // namespace

void host_rules::note_polled(u64 address, u64 bytes) {
  for (u64 i = 0; i < std::min(bytes, longest_flag); ++i) polled_bytes_.insert(address + i);
}

current_access host_rules::access_at(u32 site, const view& known) {
  if (actor_ == 0) {
    task& own = past_.add_task();
    own.name = report::host_thread;
    own.is_hosts = true;
    own.process = world_.process_name;
    own.process_number = history::own_process;
    actor_ = past_.add_actor({.task = &own, .block = past_.next_actor(), .cluster = past_.next_actor()});
  }
  const record what{actor_, 1, site, 0, 1};
  return {what, past_.traits_of(what), past_.actor_of(actor_), known, nullptr, nullptr, memory_space::global};
}

/// Calls `visit(record, address)` for the devices' accesses that the host does not know of, one for each group.
template <class Visit>
void host_rules::for_each_unordered(const current_access& now, u64 address, u64 bytes, Visit visit) {
  const auto visit_if_unordered = [&](const record& earlier, u64 at) {
    const verdict found = races_.relate(earlier, now);
    if (found.relation == relation::unordered) visit(earlier.only(found.lanes), at);
    return found.relation == relation::unordered;
  };
  past_.actor_of(actor_).task->start = now.known.order;
  const u64 physical = world_.memory.physical_of(address);
  wide_.for_each_unknown(
      *now.who.task, physical, bytes,
      [&](const record& earlier, u64 at) { visit_if_unordered(earlier, at - physical + address); },
      now.how.writes);
  global_shadow::for_each_page(address, bytes, [&](u64 start, u64 count) {
    if (!memory_.has_page(start) || memory_.at(start).for_each_in_runs(start, count, visit_if_unordered))
      return;
    memory_.at(start).for_each_cell(start, count, false, [&](const cell& c, u64 at) {
      for (const record* each : {&c.write, &c.read}) {
        if (*each) visit_if_unordered(*each, at);
      }
      if (!c.others) return;
      for (const access_group& group : c.others->groups) {
        if (group.task->is_known_to(now.known.order)) continue;
        for (const access_group::entry& each : group.entries) {
          if (visit_if_unordered(each.what, at)) break;
        }
      }
    });
  });
}

void host_rules::check(u32 site, u64 address, u64 bytes) {
  const view known{known_};
  const current_access now = access_at(site, known);
  for_each_unordered(now, address, bytes, [&](const record& earlier, u64 at) {
    if (now.how.writes || past_.traits_of(earlier).writes) on_unordered(earlier, now, at);
  });
}

host_freedom host_rules::freedom_in(u64 address, u64 bytes) {
  const view known{known_};
  host_freedom left = host_freedom::all;
  for_each_unordered(access_at(site_of({}, true), known), address, bytes, [&](const record& earlier, u64) {
    const traits& how = past_.traits_of(earlier);
    if (!is_atomic_to_host(how))
      left = std::min(left, how.writes ? host_freedom::none : host_freedom::reading);
  });
  return left;
}

bool host_rules::is_in_conflict(u64 address, u64 bytes, bool writes) {
  const view known{known_};
  bool meets_any = false;
  for_each_unordered(access_at(site_of({}, writes), known), address, bytes, [&](const record& earlier, u64) {
    meets_any = meets_any || writes || past_.traits_of(earlier).writes;
  });
  return meets_any;
}

u64 host_rules::races_of(u32 site) const {
  const auto found = race_counts_.find(site);
  return found != race_counts_.end() ? found->second : 0;
}

bool host_rules::is_flags(const record& hosts, const traits& devices, u64 address) const {
  // Older code polls and signals with the device's own atomics, and even signals with a plain store or a copy.
  if (past_.traits_of(hosts).writes) return devices.observes && devices.use == machine::value_use::polls;
  return polls(hosts.site) || polled_bytes_.contains(address);
}

bool host_rules::on_unordered(const record& earlier, const current_access& later, u64 address) {
  const traits& first = past_.traits_of(earlier);
  if (first.by_host_thread == later.how.by_host_thread) return first.by_host_thread;
  const record& hosts = first.by_host_thread ? earlier : later.what;
  const traits& devices = first.by_host_thread ? later.how : first;
  if (is_atomic_to_host(devices)) return true;
  // Such a load is over for the host once it has been told so, though its kernel goes on.
  if (first.is_non_coherent() &&
      unknown_lanes(known_, earlier.actor, first.strand, earlier.warp, earlier.lanes, earlier.time) == 0)
    return true;
  if (std::ranges::count(unseen_sites_, u32{hosts.site}) != 0) {
    if (!is_flags(hosts, devices, address)) has_met_unseen_ = true;
  } else if (!is_flags(hosts, devices, address)) {
    ++race_counts_[hosts.site];
    report(earlier, later, address);
  } else if (later.how.by_host_thread && !later.how.writes) {
    const task& signaller = *past_.actor_of(earlier.actor).task;
    known_.join(signaller.is_hosts ? signaller.after : fenced_);
  }
  return true;
}

void host_rules::report(const record& earlier, const current_access& later, u64 address) {
  out_.add(report::kind::host_race, earlier, later.what, [&]() -> wording {
    const traits& first = past_.traits_of(earlier);
    const task& other = first.by_host_thread ? *later.who.task : *past_.actor_of(earlier.actor).task;
    const bool host_writes = first.by_host_thread ? first.writes : later.how.writes;
    const bool other_writes = first.by_host_thread ? later.how.writes : first.writes;
    // Waiting for a kernel that waits for the host would never end.
    const char* remedy = other.may_wait_for_others
                             ? "if the kernel runs beside the host on purpose, hand the data over by a flag: "
                               "a release after the "
                               "first access and an acquire before the second, both at system scope"
                             : "wait for it first, with cudaStreamSynchronize or cudaEventSynchronize";
    return {fmt::format("the host {} memory {}, which {} {}, and which it has not waited for",
                        host_writes ? "writes" : "reads", machine::describe_address(world_, nullptr, address),
                        other.is_hosts ? other.name : "a kernel", other_writes ? "writes" : "reads"),
            remedy, action_of(first), action_of(later.how)};
  });
}

void host_rules::on_write(u64 address, u64 bytes) {
  released_.erase(released_.lower_bound(address), released_.lower_bound(address + bytes));
  if (bytes <= longest_flag) released_[address] = known_;
}

const clock& host_rules::released_at(u64 address) const {
  const auto found = released_.find(address);
  return sees_all_accesses_ && found != released_.end() ? found->second : known_;
}

void host_rules::lose_sight() {
  sees_all_accesses_ = false;
  acquire(0, host::all_memory.bytes);
}

void host_rules::on_release_to_system(u64 address, u64 bytes, const clock& released) {
  // Registered pages are open to all threads while the simulator uses them.
  const bool may_be_read = !sees_all_accesses_ || !intersection(last_read_, {address, bytes}).empty() ||
                           read_unseen_.contains(address) ||
                           world_.memory.find(address)->kind() == machine::memory_kind::registered;
  (may_be_read ? known_ : unread_releases_[{address + bytes, address}]).join(released);
}

void host_rules::acquire(u64 address, u64 bytes) {
  auto each = unread_releases_.lower_bound({address + 1, 0});
  for (; each != unread_releases_.end() && each->first.second < address + bytes;
       each = unread_releases_.erase(each))
    known_.join(each->second);
}

void host_rules::on_read(u64 address, u64 bytes) {
  last_read_ = {address, bytes};
  acquire(address, bytes);
}

void host_rules::on_unseen_reads(u64 address, u64 bytes) {
  read_unseen_.add({address, bytes});
  acquire(address, bytes);
}

void host_rules::on_system_fence(warp_threads& threads, lane_mask lanes) {
  if (!world_.memory.has_host_visible()) return;
  fenced_.join(threads.fenced(lanes, memory_scope::system).order);
  threads.block.who.has_published = true;
}

void host_rules::forget() {
  actor_ = 0;
  polling_sites_.clear();
  polled_bytes_.clear();
  race_counts_.clear();
  fenced_ = {};
  released_.clear();
  unread_releases_.clear();
  last_read_ = {};
  read_unseen_.remove(host::all_memory);
}

}  // namespace checker::analysis
