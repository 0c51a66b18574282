#include "analysis/rules/volatile_rules.hpp"

#include "analysis/access/explanations.hpp"

namespace checker::analysis {
namespace {

using machine::value_use;

constexpr std::size_t most_reads_kept = 32;

/// Lanes of one moment go together. Returns false if there is no room.
bool add(std::vector<record>& reads, const record& what, bool latest_counts) {
  for (record& each : reads) {
    if (each.actor != what.actor || each.warp != what.warp) continue;
    if (each.time == what.time && each.site == what.site) {
      each.lanes |= what.lanes;
      return true;
    }
    if (latest_counts ? each.lanes == what.lanes : (each.lanes & what.lanes) != 0) {
      if (latest_counts) each = what;
      return true;
    }
  }
  if (reads.size() == most_reads_kept) return false;
  reads.push_back(what);
  return true;
}

}  // namespace

bool volatile_rules::is_unordered(const record& earlier, const current_access& now) const {
  return races_.relate(earlier, now).relation == relation::unordered;
}

bool volatile_rules::follows_observer(const signal& place, const current_access& now) const {
  return place.has_more_observers || std::ranges::any_of(place.observers, [&](const record& each) {
           return races_.relate(each, now).lanes != each.lanes;
         });
}

bool volatile_rules::is_behind_flag(const record& write, const current_access& now) {
  return std::ranges::any_of(now.block->flag_reads, [&](const flag_read& flag) {
    return flag.write.actor == write.actor && flag.write.time >= write.time &&
           flag.write.site != write.site && flag.read.site != now.what.site &&
           (flag.read.warp == now.what.warp || flag.read.time < now.what.time);
  });
}

void volatile_rules::report(const record& earlier, const current_access& now, u64 address) {
  report_volatile_race(out_, past_, world_, earlier, now, address);
}

void volatile_rules::on_load(signal& place, signal& seen, const current_access& now, u64 address) {
  const record& write = place.last_write;
  const bool is_data = now.how.use == value_use::data;
  if (write && now.how.use != value_use::polls) {
    if (follows_observer(place, now)) return;
    const bool is_volatile = past_.traits_of(write).is_volatile;
    // A glance at a counter is no mistake, and nor is a single look at a flag.
    const bool needs_order =
        (is_data && is_volatile) || ((is_data || is_volatile) && is_behind_flag(write, now));
    if (needs_order && is_unordered(write, now)) report(write, now, address);
  }
  if (is_data) {
    add(place.data_reads, now.what, true);
  } else if (seen.last_write && !seen.has_more_observers) {
    seen.has_more_observers = !add(seen.observers, now.what, false);
  }
}

void volatile_rules::on_write(const signal& place, const current_access& now, std::optional<u64> value,
                              u64 address) {
  const bool changes_nothing = value && value == place.last_value;
  if (now.how.use != value_use::data || changes_nothing) return;
  for (const record& read : place.data_reads) {
    if (now.how.is_volatile && is_unordered(read, now)) report(read, now, address);
  }
  if (!place.last_write) return;
  const traits& earlier = past_.traits_of(place.last_write);
  if ((earlier.is_volatile || now.how.is_volatile) && earlier.use == value_use::data &&
      is_unordered(place.last_write, now) && !follows_observer(place, now))
    report(place.last_write, now, address);
}

}  // namespace checker::analysis
