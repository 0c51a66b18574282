// All that an engine has once its process has joined the others.
#pragma once

#include "device/engine.hpp"
#include "device/processes/hang_watch.hpp"
#include "device/processes/host_messages.hpp"
#include "device/processes/turns.hpp"

namespace checker::device {

class peer_group final : public fair_lock::outer_lock {
 public:
  peer_group(engine& owner, const report::run_folder& folder, const report::settings& chosen)
      : place(folder, chosen),
        turns(place, owner.lock, chosen.seed != 0),
        hangs(place, folder, chosen),
        engine_(owner) {}

  membership place;
  common_state& common = place.common();
  member& own = place.own();
  device::turns turns;
  host_messages messages{common, own};
  hang_watch hangs;

  void lock() override;
  void unlock() override;
  bool take_wish() override { return common.is_lock_wanted.exchange(false); }

  /// Tells the others what this process has to run, and what its host knows.
  void publish();
  /// Some other process is alive, and is not waiting for its devices.
  bool may_another_submit() const;
  /// Ends the memory of those that have died.
  void bury_the_dead();
  /// The others end too, with that status.
  void end_run(int status);
  /// That status, once for each time that another has ended the run.
  std::optional<int> take_ending();

 private:
  engine& engine_;
  machine::u64 submitted_ = 0;
  machine::u64 endings_seen_ = common.endings;
};

}  // namespace checker::device
