#include "machine/scheduling/pause.hpp"

namespace checker::machine {
namespace {

constexpr u64 turns_per_pause = 6;
constexpr int longest_pause = 1000;
constexpr std::array quiet_rounds_in_pause{8, 128};

}  // namespace

pause_policy pause_policy::choose(random_stream& random, bool may_pause) {
  const unit pauses = may_pause ? static_cast<unit>(random.below(3)) : unit::none;
  return {pauses, quiet_rounds_in_pause[random.below(2)]};
}

bool pause::holds_back(const warp& w, const pause_policy& policy, random_stream& random) {
  if (!policy.ever_pauses()) return false;
  if (!is_on() && may_start_ && random.below(turns_per_pause) == 0) {
    unit_ = policy.pauses == pause_policy::unit::warps ? static_cast<const void*>(&w) : &w.block;
    rounds_left_ = longest_pause;
    patience_ = policy.patience;
    quiet_rounds_ = 0;
  }
  return covers(w);
}

void pause::after_round(const activity& round) {
  if (round.changes != 0) may_start_ = true;
  if (!is_on()) return;
  quiet_rounds_ = round.made_progress() ? 0 : quiet_rounds_ + 1;
  if (--rounds_left_ == 0 || quiet_rounds_ == patience_ || round.instructions == 0) {
    unit_ = nullptr;
    may_start_ = false;
  }
}

}  // namespace checker::machine
