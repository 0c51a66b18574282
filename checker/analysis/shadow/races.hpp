// Compares an access with those that a cell remembers, and keeps what later ones will need.
#pragma once

#include <functional>

#include "analysis/exemptions/harmless_races.hpp"
#include "analysis/shadow/shadow.hpp"

namespace checker::analysis {

enum class relation { ordered, unordered, lacks_proxy_fence };

struct verdict {
  analysis::relation relation;
  /// The lanes of the earlier access that it is true of.
  lane_mask lanes = 0;
};

/// What the present access is not ordered with.
struct race {
  record earlier;
  analysis::relation relation;
  u64 address;
  analysis::excuse excuse = excuse::none;
};

class race_detector {
 public:
  using listener = std::function<void(const race&, const current_access& later)>;

  race_detector(const history& past, listener on_race) : past_(past), on_race_(std::move(on_race)) {}

  void check(cell& c, const current_access& now, u64 address) {
    if (c.is_empty() && !now.how.writes) {
      c.read = now.what;
    } else if (c.is_empty()) {
      c.write = harmless_races::after_change(now, audience::everyone);
      if ((now.keeps_value & now.what.lanes) != 0) c.write.knows_value = audience::everyone;
    } else if (c.others || !check_alone(c, now, address)) {
      check_access_set(*c.others, now, address);
    }
  }

  /// For a read that is known to follow the cell's writes.
  void add_read(cell& c, const record& read) const;

  /// Whether an earlier access happens before this one.
  verdict relate(const record& earlier, const current_access& now) const;

  /// Two such accesses never race.
  bool are_morally_strong(const record& earlier, const current_access& now) const;

  const harmless_races& harmless() const { return harmless_; }

 private:
  void make_access_set(cell& c) const;
  bool check_alone(cell& c, const current_access& now, u64 address);
  void check_access_set(access_set& all, const current_access& now, u64 address);
  /// Returns how many groups the access need not look at.
  std::size_t pass_parked(access_set& all, const current_access& now) const;
  /// Returns whether the group can be forgotten.
  bool check_group(const access_set& all, access_group& group, const current_access& now, u64 address);

  /// Tells the listener, and returns whether the race is harmless.
  bool report(const record& earlier, const verdict& found, const current_access& now, u64 address,
              const record& last_write, const access_set* all) const;
  bool follows_a_store(const access_set& all, const current_access& now) const;
  audience audience_of(const access_group& group, const current_access& now) const;

  bool stands_for(const current_access& now, const record& earlier) const;
  bool was_observed(const access_set& all, u32 write_sequence, const current_access& now) const;
  void remember(access_set& all, const record& what, const current_access* now) const;
  void compact(const access_set& all, access_group& group, const current_access& now) const;

  const history& past_;
  harmless_races harmless_{past_};
  listener on_race_;
};

}  // namespace checker::analysis
