// Compares an access with those that a cell remembers, and keeps what later ones will need.
#pragma once

#include <functional>

#include "analysis/shadow/shadow.hpp"

namespace checker::analysis {

struct block_state;

/// An access that is being made, by lanes that know the same.
struct current_access {
  record what;
  traits how;
  const actor& who;
  const view& known;
  /// Null for the host.
  const own_knowledge* own;
  /// For the flags that it has seen. It may be null if there are none.
  const block_state* block;
  memory_space space;
};

enum class relation { ordered, unordered, lacks_proxy_fence };

struct verdict {
  analysis::relation relation;
  /// The lanes of the earlier access that it is true of.
  lane_mask lanes = 0;
};

class race_detector {
 public:
  using listener =
      std::function<void(const record& earlier, const current_access& later, relation, u64 address)>;

  race_detector(const history& past, listener on_race) : past_(past), on_race_(std::move(on_race)) {}

  void check(cell& c, const current_access& now, u64 address) {
    if (c.is_empty()) {
      (now.how.writes ? c.write : c.read) = now.what;
    } else if (c.others || !check_alone(c, now, address)) {
      check_access_set(*c.others, now, address);
    }
  }

  /// Whether an earlier access happens before this one.
  verdict relate(const record& earlier, const current_access& now) const;

 private:
  bool check_alone(cell& c, const current_access& now, u64 address);
  void check_access_set(access_set& all, const current_access& now, u64 address);
  /// Returns how many groups the access need not look at.
  std::size_t pass_parked(access_set& all, const current_access& now) const;
  /// Returns whether the group can be forgotten.
  bool check_group(const access_set& all, access_group& group, const current_access& now, u64 address);

  bool are_morally_strong(const record& earlier, const current_access& now) const;
  bool stands_for(const current_access& now, const record& earlier) const;
  bool was_observed(const access_set& all, u32 write_sequence, const current_access& now) const;
  void remember(access_set& all, const record& what, const current_access* now) const;
  void compact(const access_set& all, access_group& group, const current_access& now) const;

  const history& past_;
  listener on_race_;
};

}  // namespace checker::analysis
