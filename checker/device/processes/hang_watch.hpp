// Decides when several processes hang, and says what each of them is doing.
#pragma once

#include <functional>

#include "device/processes/membership.hpp"

namespace checker::device {

/// Every member is called with the lock held.
class hang_watch {
 public:
  hang_watch(membership& place, const report::run_folder& folder, const report::settings& chosen)
      : common_(place.common()), own_(place.own()), folder_(folder), settings_(chosen) {}

  /// This process's work may have helped another's.
  void note_change();
  /// Whether another's may have helped this one's since the last call.
  bool take_news();

  /// Work that computes without a change is no hang, and neither is a host that computes, such as a rank that still compiles.
  void note_busy() { common_.busy_at = wall_clock::now(); }
  void look_for_busy_hosts();
  wall_clock::time_point quiet_since() const { return std::max(common_.changed_at, common_.busy_at); }

  /// For a process whose work cannot go on by itself. Returns the finding once that holds of all, and no host has helped in time.
  std::optional<report::finding> on_stuck(const std::function<report::finding()>& describe_own_waits);

 private:
  bool do_all_with_work_agree(machine::u64 member::* when) const;
  report::finding describe_all() const;
  void withdraw_early_finding();

  common_state& common_;
  member& own_;
  const report::run_folder& folder_;
  const report::settings& settings_;
  machine::u64 changes_seen_ = 0;
  bool has_early_finding_ = false;
};

}  // namespace checker::device
