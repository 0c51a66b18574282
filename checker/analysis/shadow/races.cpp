#include "analysis/shadow/races.hpp"

#include <algorithm>
#include <map>
#include <ranges>
#include <tuple>

namespace checker::analysis {
namespace {

constexpr std::size_t least_to_compact = 16;
constexpr std::size_t least_to_park = 16;
/// Past it, a read that has no other excuse is a finding, which keeps a racy kernel from taking quadratic time.
constexpr std::size_t most_stores_searched = 256;

bool conflict(const traits& a, const traits& b) { return a.writes || b.writes; }

bool may_be_morally_strong(const traits& a, const traits& b) {
  return a.strong && b.strong && a.element_bytes == b.element_bytes && a.proxy == b.proxy;
}

bool same_moment(const record& a, const record& b) { return a.only(0) == b.only(0); }

// Any number of streams may read one cell, or add to it, with no order between them. So that each new access does not
// visit all the earlier ones, the groups of finished tasks are parked at the front of the access set. The parked groups are
// either all reads, or all atomic writes that are morally strong with each other, so the first one tells whether an
// access is harmless to them all. A parked group is marked as seen by its own task, which is true of no other group.
bool is_parked(const access_group& group) { return group.seen_by == group.task; }

std::size_t count_parked(const access_set& all) {
  if (all.groups.empty() || !is_parked(all.groups[0])) [[likely]]
    return 0;
  return std::ranges::partition_point(all.groups, is_parked) - all.groups.begin();
}

/// Among parked groups, a task's weak read stands for the same read by the earlier tasks of its timeline.
void drop_repeated_reads(access_set& all) {
  std::map<std::pair<u32, traits>, u32> latest;
  for (const access_group& each : all.groups | std::views::take_while(is_parked)) {
    u32& sequence = latest[{each.task->timeline, each.how}];
    sequence = std::max(sequence, each.task->sequence);
  }
  std::erase_if(all.groups, [&](const access_group& each) {
    return is_parked(each) && !each.how.strong &&
           each.task->sequence < latest[{each.task->timeline, each.how}];
  });
}

void park(access_set& all, const current_access& now) {
  const std::size_t parked = count_parked(all);
  const std::span unparked = std::span(all.groups).subspan(parked);
  const bool parks_writes = is_parked(all.groups[0]) ? all.groups[0].how.writes : now.how.writes;
  const int device = is_parked(all.groups[0]) ? all.groups[0].task->device : now.who.task->device;
  for (access_group& each : unparked) {
    if (each.task == now.who.task || each.task->launch != nullptr || each.how.writes != parks_writes)
      continue;
    if (!parks_writes || (may_be_morally_strong(each.how, now.how) &&
                          each.how.scope >= memory_scope::device && each.task->device == device))
      each.seen_by = each.task;
  }
  std::ranges::partition(unparked, is_parked);
  if (std::bit_width(count_parked(all)) != std::bit_width(parked)) drop_repeated_reads(all);
}

}  // namespace

verdict race_detector::relate(const record& earlier, const current_access& now) const {
  const traits& how = past_.traits_of(earlier);
  const task& its_task = *past_.actor_of(earlier.actor).task;
  // The non-coherent path sees only what was there when the launch began.
  const clock& known = now.how.is_non_coherent() && how.writes ? now.who.task->start : now.known.order;
  if (&its_task != now.who.task && its_task.is_known_to(known)) return {relation::ordered};
  if (conflict(how, now.how) && (how.is_non_coherent() || now.how.is_non_coherent()))
    return {relation::unordered, earlier.lanes};

  const int lane = machine::first_lane(now.what.lanes);
  const bool is_same_warp =
      now.own != nullptr && earlier.actor == now.who.block && earlier.warp == now.what.warp;
  const bool may_be_own = is_same_warp && std::has_single_bit(now.what.lanes);
  const auto unknown = [&](const clock& in, strand which, lane_mask lanes) -> lane_mask {
    const lane_mask found = unknown_lanes(in, earlier.actor, which, earlier.warp,
                                          how.by_warp ? machine::all_lanes : lanes, earlier.time);
    return !how.by_warp ? found : found == machine::all_lanes ? lanes : 0;
  };
  const auto without_own = [&](u32 own_time) {
    return earlier.lanes & ~(earlier.time > own_time ? 0 : how.by_warp ? machine::all_lanes : now.what.lanes);
  };

  lane_mask lanes = may_be_own ? without_own(now.own->time(lane, how.strand)) : earlier.lanes;
  if (is_same_warp && (how.by_warp || now.how.by_warp) && how.strand == strand::accesses) lanes = 0;
  if (lanes != 0) lanes = unknown(known, how.strand, lanes);
  if (lanes != 0 && how.barrier != barrier_role::none) {
    lanes =
        unknown(known, how.barrier == barrier_role::init ? strand::barrier_inits : strand::progress, lanes);
  }
  // A read of shared memory is over once a proxy fence has followed it, and an arrival of any scope tells a copy so.
  // So is a block's write for its own tensor core, whichever block of the pair starts the product.
  if (lanes != 0 && now.how.is_asynchronous && now.space == memory_space::shared &&
      (!how.writes || earlier.actor == now.multiplying_block))
    lanes = unknown(now.known.proxied[now.space], how.strand, lanes);
  if (now.how.proxy == proxy::async && now.space == memory_space::shared && !how.writes &&
      how.strand == strand::accesses && unknown(known, strand::fenced_reads, earlier.lanes) == 0)
    return {relation::ordered};
  if (lanes != 0 && (how.strand == strand::bulk_reads || how.strand == strand::bulk_writes) &&
      unknown(known, strand::async_groups, lanes) == 0) {
    lanes = now.how.proxy == proxy::async
                ? 0
                : unknown(now.known.proxied[now.space], strand::async_groups, lanes);
    return {lanes != 0 ? relation::lacks_proxy_fence : relation::ordered, lanes};
  }
  if (lanes != 0) return {relation::unordered, lanes};
  if (now.how.proxy == proxy::tensor_map && how.writes) {
    lanes = unknown(now.known.for_maps, how.strand, earlier.lanes);
    return {lanes != 0 ? relation::lacks_proxy_fence : relation::ordered, lanes};
  }
  if (now.how.proxy != proxy::async || how.proxy == proxy::async || how.proxy == proxy::tensor_map ||
      how.barrier != barrier_role::none)
    return {relation::ordered};

  lanes = may_be_own ? without_own(now.own->proxied_time(lane, how.strand, now.space)) : earlier.lanes;
  lanes = unknown(now.known.proxied[now.space], how.strand, lanes);
  return {lanes != 0 ? relation::lacks_proxy_fence : relation::ordered, lanes};
}

bool race_detector::are_morally_strong(const record& earlier, const current_access& now) const {
  const traits& how = past_.traits_of(earlier);
  return may_be_morally_strong(how, now.how) &&
         scope_between(past_.actor_of(earlier.actor), now.who) <= std::min(how.scope, now.how.scope);
}

// Given that the earlier access happens before this one: whatever would race with it races with this one too.
bool race_detector::stands_for(const current_access& now, const record& earlier) const {
  const traits& how = past_.traits_of(earlier);
  if (!now.how.writes && (how.writes || how.proxy != now.how.proxy || (now.how.is_guess && !how.is_guess)))
    return false;
  return !now.how.strong || (how.scope >= now.how.scope && are_morally_strong(earlier, now));
}

// All plain stores in a set have one value, or else a race between two of them has been reported. So to know of any is to know of that value.
bool race_detector::follows_a_store(const access_set& all, const current_access& now) const {
  for (const access_group& group : all.groups) {
    if (!group.how.writes || !group.how.is_plain()) continue;
    for (const auto& [store, sequence] :
         group.entries | std::views::reverse | std::views::take(most_stores_searched)) {
      const bool is_own = store.actor == now.what.actor && store.warp == now.what.warp &&
                          (now.what.lanes & ~store.lanes) == 0 && !now.how.is_non_coherent();
      if (is_own || relate(store, now).lanes != store.lanes) return true;
    }
  }
  return false;
}

bool race_detector::report(const record& earlier, const verdict& found, const current_access& now,
                           u64 address, const record& last_write, const access_set* all) const {
  const bool is_same_value = now.how.writes ? harmless_.keeps_value(now, last_write, address)
                                            : harmless_.knows_value(now, last_write) ||
                                                  (all != nullptr && follows_a_store(*all, now));
  const excuse why = harmless_.excuse_for(earlier, now, last_write, is_same_value);
  on_race_({earlier.only(found.lanes), found.relation, address, why}, now);
  return why != excuse::none;
}

audience race_detector::audience_of(const access_group& group, const current_access& now) const {
  if (group.seen_by == now.who.task) return audience::task;
  audience all = audience::everyone;
  for (const access_group::entry& each : group.entries) {
    all = std::min(all, harmless_.audience_of(each.what, now));
    if (all == audience::nobody) break;
  }
  return all;
}

// Outside an access set, a cell keeps these invariants. Its read was made after its write. Every access that it has dropped happens before one that it
// keeps, which stands for it. If the new access would break them, the cell becomes an access set, and false says that the access has yet to be checked.
bool race_detector::check_alone(cell& c, const current_access& now, u64 address) {
  // A read after a strong write may have observed it, which only an access set keeps track of.
  const bool may_be_observed = c.write && c.read && past_.traits_of(c.read).observes;
  const auto can_forget = [&](const record& earlier) {
    const traits& how = past_.traits_of(earlier);
    return !earlier || (relate(earlier, now).relation == relation::ordered && stands_for(now, earlier) &&
                        (now.how.writes || !how.observes));
  };
  if (!may_be_observed && now.how.writes && can_forget(c.write) && can_forget(c.read)) {
    if (!now.how.is_plain()) {
      c.write = now.what;
    } else if (harmless_.keeps_value(now, c.write, address)) {
      c.write = harmless_.after_no_change(now, c.write);
    } else {
      c.write = harmless_races::after_change(
          now, std::min(harmless_.audience_of(c.write, now), harmless_.audience_of(c.read, now)));
    }
    c.read = {};
    return true;
  }
  if (!may_be_observed && !now.how.writes &&
      (!c.read || same_moment(c.read, now.what) || can_forget(c.read))) {
    if (c.write && !are_morally_strong(c.write, now)) {
      if (const verdict found = relate(c.write, now); found.relation != relation::ordered)
        report(c.write, found, now, address, c.write, nullptr);
    }
    c.read = now.what.only(now.what.lanes | (same_moment(c.read, now.what) ? c.read.lanes : 0));
    return true;
  }
  make_access_set(c);
  return false;
}

void race_detector::make_access_set(cell& c) const {
  c.others = std::make_unique<access_set>();
  c.others->last_writer = c.write;
  for (record* each : {&c.write, &c.read}) {
    if (*each) remember(*c.others, each->only(each->lanes), nullptr);
    *each = {};
  }
}

void race_detector::add_read(cell& c, const record& read) const {
  if (!c.others && (!c.read || same_moment(c.read, read))) {
    c.read = read.only(read.lanes | c.read.lanes);
    return;
  }
  if (!c.others) make_access_set(c);
  remember(*c.others, read, nullptr);
}

// A write also precedes whatever follows a read that observed it.
bool race_detector::was_observed(const access_set& all, u32 write_sequence, const current_access& now) const {
  if (write_sequence < all.last_store || now.how.is_non_coherent()) return false;
  for (const access_group& group : all.groups) {
    if (!group.how.observes) continue;
    for (auto each = group.entries.rbegin(); each != group.entries.rend() && each->sequence >= write_sequence;
         ++each) {
      const verdict found = relate(each->what, now);
      if (found.relation != relation::unordered || found.lanes != each->what.lanes) return true;
    }
  }
  return false;
}

bool race_detector::check_group(const access_set& all, access_group& group, const current_access& now,
                                u64 address) {
  const record& sample = group.entries.front().what;
  // Its scope reaches all in the group if it reaches one and is no narrower than theirs.
  const bool is_harmless =
      !conflict(group.how, now.how) || (group.how.scope <= now.how.scope && are_morally_strong(sample, now));
  const bool replaces = stands_for(now, sample) && (!now.how.strong || group.how.scope == now.how.scope);
  if (group.task != now.who.task && group.task->is_known_to(now.who.task->start)) {
    group.seen_by = now.who.task;
    return replaces;
  }
  const bool is_generic = now.how.proxy == proxy::generic && !group.how.is_non_coherent();
  if (is_harmless) return false;
  if (is_generic && !group.covered_by.empty() && group.covered_by == now.known.order) return replaces;

  bool all_known = true;
  // From the last, as all writes before an observed one are observed too.
  bool observed = false;
  for (auto each = group.entries.rbegin(); each != group.entries.rend(); ++each) {
    if (observed && each->sequence >= all.last_store) continue;
    const verdict found = relate(each->what, now);
    if (found.relation == relation::ordered) continue;
    observed = group.how.strong && group.how.writes && found.relation == relation::unordered &&
               was_observed(all, each->sequence, now);
    all_known = all_known && observed;
    if (observed || are_morally_strong(each->what, now)) continue;
    // One finding for the group keeps a racy kernel from taking quadratic time. After a note, a later access may yet do it harm.
    return !report(each->what, found, now, address, all.last_writer, &all) && now.how.writes &&
           !now.how.strong;
  }
  const bool needs_no_own_knowledge =
      !std::has_single_bit(now.what.lanes) && !now.how.by_warp && !group.how.by_warp;
  if (all_known && is_generic && needs_no_own_knowledge) group.covered_by = now.known.order;
  return all_known && replaces;
}

std::size_t race_detector::pass_parked(access_set& all, const current_access& now) const {
  const std::size_t parked = count_parked(all);
  if (parked == 0) return 0;
  const access_group& first = all.groups[0];
  const bool is_harmless = first.how.writes ? now.how.scope >= memory_scope::device &&
                                                  first.task->device == now.who.task->device &&
                                                  may_be_morally_strong(first.how, now.how)
                                            : !now.how.writes;
  if (is_harmless) return parked;
  for (access_group& each : std::span(all.groups).first(parked)) each.seen_by = nullptr;
  return 0;
}

void race_detector::check_access_set(access_set& all, const current_access& now, u64 address) {
  const std::size_t parked = pass_parked(all, now);
  const std::span unparked = std::span(all.groups).subspan(parked);
  // The usual access set: many read what at most an earlier task wrote.
  const auto is_settled = [&](const access_group& each) {
    return each.task == now.who.task ? !each.how.writes : each.how.writes && each.seen_by == now.who.task;
  };
  if (!now.how.writes && std::ranges::all_of(unparked, is_settled)) {
    // Whatever would race with this read also races with the same read by a silent block.
    const auto stands_in = [&](const access_group& each) {
      const record& last = each.entries.back().what;
      return each.task == now.who.task && last.site == now.what.site &&
             past_.actor_of(last.actor).is_silent();
    };
    if (now.how.strong || std::ranges::none_of(unparked, stands_in)) remember(all, now.what, &now);
    return;
  }

  // Nothing is dropped until all are checked, since one group may have observed another.
  std::vector<std::size_t> needless;
  for (std::size_t i = parked; i < all.groups.size(); ++i) {
    if (check_group(all, all.groups[i], now, address)) needless.push_back(i);
  }
  if (now.how.writes && !now.how.is_plain()) {
    all.last_writer = now.what;
  } else if (now.how.writes && harmless_.keeps_value(now, all.last_writer, address)) {
    all.last_writer = harmless_.after_no_change(now, all.last_writer);
  } else if (now.how.writes) {
    audience displaced = audience::everyone;
    for (const std::size_t each : needless)
      displaced = std::min(displaced, audience_of(all.groups[each], now));
    all.last_writer = harmless_races::after_change(now, displaced);
  }
  for (const std::size_t each : std::views::reverse(needless))
    all.groups.erase(all.groups.begin() + static_cast<std::ptrdiff_t>(each));
  const std::size_t groups_before = all.groups.size();
  remember(all, now.what, &now);
  if (all.groups.size() != groups_before && all.groups.size() - parked >= least_to_park) park(all, now);
}

// A group's entries are in the order of their sequence numbers, and none is empty. Its accesses have the same task, traits and unit.
// `was_observed` and `check_group` rely on that order, and on `last_store` and `last_write` being those of the latest such entries.
void race_detector::remember(access_set& all, const record& what, const current_access* now) const {
  const traits& how = past_.traits_of(what);
  const actor& who = past_.actor_of(what.actor);
  const u32 unit = how.strong ? unit_of(who, how.scope) : 0;
  const auto unparked = all.groups.begin() + static_cast<std::ptrdiff_t>(count_parked(all));
  auto group = std::find_if(unparked, all.groups.end(), [&](const access_group& each) {
    return each.task == who.task && each.unit == unit &&
           (each.entries.back().what.site == what.site || each.how == how);
  });
  if (group == all.groups.end()) group = all.groups.insert(group, {how, who.task, unit, {}});

  std::vector<access_group::entry>& entries = group->entries;
  const u32 sequence = ++all.next_sequence;
  const bool follows_on = !entries.empty() && same_moment(entries.back().what, what) &&
                          (!how.strong || entries.back().what.lanes == what.lanes || !how.writes) &&
                          (how.writes || entries.back().sequence > all.last_write);
  if (how.writes) all.last_write = sequence;
  if (how.writes && !how.modifies) all.last_store = sequence;
  group->covered_by = {};
  if (follows_on) {
    entries.back() = {what.only(what.lanes | entries.back().what.lanes), sequence};
    return;
  }
  if (now != nullptr && entries.size() >= least_to_compact && entries.size() == entries.capacity()) {
    compact(all, *group, *now);
    entries.reserve(2 * entries.size());
  }
  entries.push_back({what, sequence});
}

void race_detector::compact(const access_set& all, access_group& group, const current_access& now) const {
  std::vector<access_group::entry>& entries = group.entries;
  // One silent block stands for all.
  std::vector<u32> sites_of_silent_blocks;
  std::erase_if(entries, [&](const access_group::entry& each) {
    if (!past_.actor_of(each.what.actor).is_silent()) return false;
    if (std::ranges::count(sites_of_silent_blocks, each.what.site) != 0) return true;
    sites_of_silent_blocks.push_back(each.what.site);
    return false;
  });
  if (2 * entries.size() <= entries.capacity()) return;

  // A read that has observed the last write is the evidence for it, even after a later read.
  const auto is_evidence = [&](const access_group::entry& each) {
    return group.how.observes && each.sequence >= all.last_write;
  };
  // The latest of each thread comes first, and makes its earlier ones needless.
  std::ranges::sort(entries, {}, [](const access_group::entry& each) {
    return std::tuple(each.what.actor, u32{each.what.warp}, ~each.sequence);
  });
  record previous;
  lane_mask later_lanes = 0;
  std::erase_if(entries, [&](const access_group::entry& each) {
    const record& what = each.what;
    const bool same_threads = previous.actor == what.actor && previous.warp == what.warp &&
                              (previous.time == what.time || !is_evidence(each));
    const lane_mask covered = same_threads ? later_lanes : 0;
    previous = what;
    later_lanes = covered | what.lanes;
    return (what.lanes & ~covered) == 0 ||
           (!is_evidence(each) && relate(what, now).relation == relation::ordered);
  });
  std::ranges::sort(entries, {}, &access_group::entry::sequence);
}

}  // namespace checker::analysis
