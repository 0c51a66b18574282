// How a formula that reads as if it held the whole row works on one that is longer.
//
// It is run on one batch of the row after another, in passes. Each pass but the last computes one reduction, in the order in which
// the formula makes them, and stores nothing; what follows that reduction is run for its control flow alone. The last pass knows
// them all, and stores. Every pass loads again: the formula's first matrix from shared memory as far as that has room, and the
// others from a cache.
#pragma once

#include <climits>

#include <warpwise/rowwise/detail/rules.cuh>
#include <warpwise/rowwise/detail/team.cuh>

namespace warpwise::detail {

struct single_pass {
  WARPWISE_DEVICE explicit single_pass(const row_plan&) {}
  WARPWISE_DEVICE static int batch() { return 0; }
  WARPWISE_DEVICE static bool is_first_run() { return true; }
  WARPWISE_DEVICE static bool loads() { return true; }
  WARPWISE_DEVICE static bool stores() { return true; }
  WARPWISE_DEVICE static bool advance() { return false; }

  template <class Team, class Reduction, class Share, class Values>
  WARPWISE_DEVICE static auto reduce(Team& team, const Reduction& reduction, const Share& share,
                                     const Values& values) {
    return team.combine(reduction, reduction.of_tile(share, values));
  }
};

class repeated_passes {
 public:
  WARPWISE_DEVICE explicit repeated_passes(const row_plan& plan)
      : batches_(plan.batches), pass_(is_held() ? last_pass : 0) {}

  /// The last pass goes backwards, since what was read last is likeliest to be in a cache.
  WARPWISE_DEVICE int batch() const { return stores() ? batches_ - 1 - run_ : run_; }
  WARPWISE_DEVICE bool is_first_run() const { return is_held() || (pass_ | run_) == 0; }
  WARPWISE_DEVICE bool loads() const { return met_ == 0 || met_ <= pass_; }
  WARPWISE_DEVICE bool stores() const { return pass_ == last_pass; }

  /// After each run of the formula. False once the row is done.
  WARPWISE_DEVICE bool advance() {
    if (++run_ == batches_) {
      if (stores()) return false;
      run_ = 0;
      pass_ = met_ > pass_ + 1 ? pass_ + 1 : last_pass;
    }
    met_ = 0;
    return true;
  }

  template <class Team, class Reduction, class Share, class Values>
  WARPWISE_DEVICE auto reduce(Team& team, const Reduction& reduction, const Share& share,
                              const Values& values) {
    using summary = decltype(reduction.nothing());
    const int number = met_++;
    if (!is_held() && number != pass_) {
      // This also ends a loop that waits for a result of a later pass.
      if (number >= warp_size) WARPWISE_DETAIL_STOP("a formula makes more than 32 reductions of a long row");
      return shuffle(warp{}, extract_bytes<summary, 0>(results_), number);
    }
    team.add(reduction, run_, reduction.of_thread(share, values));
    if (run_ == batches_ - 1) {
      const summary result = team.combine(reduction);
      if (lane_id() == number) insert_bytes<0>(results_, result);
      return result;
    }
    // The same in every thread, so that the formula's branches stay together.
    return summary{};
  }

 private:
  static constexpr int last_pass = INT_MAX;

  WARPWISE_DEVICE bool is_held() const { return batches_ == 1; }

  int batches_;
  /// It computes the reduction of this number.
  int pass_;
  int run_ = 0;
  /// How many reductions this run has come to.
  int met_ = 0;
  /// Each lane keeps that of its number.
  summary_slot results_{};
};

}  // namespace warpwise::detail
