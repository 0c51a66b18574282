#include "machine/scheduling/virtual_time.hpp"

#include <algorithm>

namespace checker::machine {
namespace {

constexpr u64 instructions_per_nanosecond = 16;
constexpr u64 longest_skip = u64{24} * 3600 * 1'000'000'000;

}  // namespace

void virtual_time::after_round(const activity& round, u64 instructions_in_sequence) {
  now_ += instructions_in_sequence / instructions_per_nanosecond;
  last_round_ = round;
  if (round.changes != 0) skipped_ = 0;
  is_watched_ = round.clock_reads != 0 || (is_watched_ && round.changes == 0);
}

bool virtual_time::may_end_a_wait() const { return last_round_.clock_reads != 0 && skipped_ < longest_skip; }

void virtual_time::skip(const std::vector<cluster*>& resident) {
  constexpr u64 never = ~u64{0};
  u64 first_waking = never;
  u64 first_to_work = never;
  for (cluster* c : resident) {
    c->for_each_warp([&](const warp& w) {
      if (w.runnable() == 0 || w.wakes_at() <= now_) return;
      first_waking = std::min(first_waking, w.wakes_at());
      if (!w.is_polling()) first_to_work = std::min(first_to_work, w.wakes_at());
    });
  }

  // Growing by an eighth reaches any timeout in a few hundred rounds, and passes it by little.
  u64 next = now_ + (may_end_a_wait() ? skipped_ / 8 + 1 : 0);
  if (last_round_.instructions == 0 && first_waking != never) next = first_waking;
  // A warp that merely sleeps will have work to do, which must not be late for those that wait for it.
  const u64 step = std::min(next, first_to_work) - now_;
  skipped_ += step;
  now_ += step;
}

}  // namespace checker::machine
