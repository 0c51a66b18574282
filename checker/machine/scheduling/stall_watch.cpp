#include "machine/scheduling/stall_watch.hpp"

#include <algorithm>

namespace checker::machine {
namespace {

constexpr u64 first_probe = 256;

/// Digests are slow, so probes take only this part of the quiet turns. They grow, so any period is found.
constexpr u64 probe_share = 32;

}  // namespace

void stall_watch::reset_if_changed() {
  if (world_.changes == changes_seen_) return;
  changes_seen_ = world_.changes;
  quiet_turns_ = polling_instructions_ = probe_end_ = 0;
  next_probe_ = first_probe;
  all_repeat_ = false;
}

void stall_watch::after_turn(const warp& w) {
  if (!is_probing() || world_.changes != changes_seen_) return;
  probe& state = probes_.at(&w);
  state.repeated = state.repeated || w.state_digest() == state.digest;
  state.settled = state.repeated;
}

void stall_watch::begin_probe(const std::vector<cluster*>& clusters) {
  probes_.clear();
  for (cluster* c : clusters) {
    // A thread may poll for data whose copy nobody waits for.
    land_all_copies(*c);
    for (const block& b : c->blocks) {
      for (const warp& w : b.warps) probes_[&w] = {w.state_digest(), w.runnable() == 0, false};
    }
  }
  probe_end_ = quiet_turns_ + quiet_turns_ / probe_share;
  next_probe_ = 2 * quiet_turns_;
}

bool stall_watch::after_round(const activity& round, u64 turns, bool has_hope,
                              const std::function<std::vector<cluster*>()>& resident) {
  reset_if_changed();
  if (has_hope) {
    polling_instructions_ = 0;
  } else if (polling_instructions_ != 0 || round.polls != 0) {
    polling_instructions_ += round.instructions;
  }

  quiet_turns_ += round.changes != 0 ? 1 : turns;
  if (quiet_turns_ == probe_end_) {
    all_repeat_ = std::ranges::all_of(probes_, [](const auto& entry) { return entry.second.settled; });
    probe_end_ = 0;
  } else if (!is_probing() && quiet_turns_ >= next_probe_) {
    begin_probe(resident());
  }
  return all_repeat_ || polling_instructions_ > polling_budget;
}

}  // namespace checker::machine
