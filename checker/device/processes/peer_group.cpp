#include "device/processes/peer_group.hpp"

#include "analysis/analyser.hpp"

namespace checker::device {

void peer_group::lock() {
  place.lock();
  if (messages.has_news()) {
    // The news may be that a process has ended.
    common.next_look_for_dead = {};
    bury_the_dead();
  }
  analysis::clock unused;
  messages.learn(engine_.checks ? engine_.checks->host : unused);
}

void peer_group::unlock() {
  publish();
  place.unlock();
}

void peer_group::publish() {
  own.has_work = engine_.work.pending() != 0;
  if (std::exchange(submitted_, engine_.work.submitted()) != engine_.work.submitted()) {
    turns.unsettle();
    own.stuck_at = own.described_at = member::never;
    hangs.note_busy();
  }
  if (engine_.checks) messages.keep(engine_.checks->host);
}

bool peer_group::may_another_submit() const {
  return std::ranges::any_of(common.living, [&](const member* each) {
    return each != &own && !each->has_left && each->waiters == 0;
  });
}

void peer_group::bury_the_dead() {
  for (member* dead : place.take_the_dead()) {
    for (shared_store* each : std::exchange(dead->exports, {})) {
      each->has_ended = true;
      if (engine_.checks && each->users > 1)
        engine_.checks->end_life("the end of its process", {each->device_number, 0, 0, dead->name}, {},
                                 each->physical, each->size);
      each->release();
    }
  }
}

void peer_group::end_run(int status) {
  common.in_turn = nullptr;
  common.ending_status = status;
  endings_seen_ = ++common.endings;
  turns.wake_everybody();
}

std::optional<int> peer_group::take_ending() {
  return std::exchange(endings_seen_, common.endings) != common.endings ? std::optional(common.ending_status)
                                                                        : std::nullopt;
}

}  // namespace checker::device
