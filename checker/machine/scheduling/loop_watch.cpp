#include "machine/scheduling/loop_watch.hpp"

#include <algorithm>

namespace checker::machine {
namespace {

constexpr u64 first_examination = 64'000'000;
constexpr u64 work_per_communication = 100;
/// A phase takes this part of the work so far, so that a loop of any length is covered in the end.
constexpr u64 phase_share = 512;
constexpr u64 least_rounds_per_phase = 2;
/// The last phase waits for all that the first two saw.
constexpr u64 length_of_last_phase = 4;

}  // namespace

void loop_watch::start_afresh() {
  world_.trace = nullptr;
  trace_.reset();
  work_ = 0;
  next_examination_ = first_examination;
  seems_endless_ = computes_ = false;
}

void loop_watch::begin_phase(u64 times_usual) {
  phase_end_ = work_ + work_ / phase_share * times_usual;
  rounds_left_ = least_rounds_per_phase * times_usual;
}

bool loop_watch::conclude(bool is_endless) {
  world_.trace = nullptr;
  trace_.reset();
  next_examination_ = is_endless ? work_ + first_examination / 8 : 2 * work_;
  return seems_endless_ = is_endless;
}

bool loop_watch::after_round(const activity& round, const std::function<std::vector<cluster*>()>& resident) {
  work_ += round.instructions + work_per_communication * std::max(round.communications, round.polls);
  if (!trace_) {
    if (work_ < next_examination_) return false;
    world_.trace = &trace_.emplace();
    phases_done_ = 0;
    begin_phase(1);
    return false;
  }
  if (trace_->is_refuted() && phases_done_ != 0) return conclude(false);
  if (trace_->has_come_round()) {
    bool all_ran = true;
    for (cluster* c : resident()) {
      all_ran = all_ran && c->stage == cluster::stages::running;
      c->for_each_warp(
          [&](const warp& w) { all_ran = all_ran && (w.runnable() & ~trace_->lanes_of(w)) == 0; });
    }
    return conclude(all_ran);
  }
  rounds_left_ -= rounds_left_ != 0 ? 1 : 0;
  if ((work_ < phase_end_ || rounds_left_ != 0) && !trace_->is_refuted()) return false;

  if (++phases_done_ == 1) {
    trace_->end_first_phase();
    computes_ = trace_->computes();
    begin_phase(1);
  } else if (phases_done_ == 2) {
    trace_->end_second_phase();
    begin_phase(length_of_last_phase);
  } else {
    conclude(false);
  }
  return false;
}

}  // namespace checker::machine
