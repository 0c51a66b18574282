// The registers that a block's warps give up and take with setmaxnreg.
#pragma once

#include <string>
#include <vector>

#include "machine/device_model.hpp"
#include "report/finding.hpp"

namespace checker::machine {

class warp;
struct block;

/// The pool starts empty, so a warp can take only what another has given up. Misuse throws `fault`.
class register_pool {
 public:
  explicit register_pool(block& owner);

  /// For a whole warp that waits at the instruction. It goes on once it has `count` registers for each thread.
  void request(warp& w, int count, bool grows);
  void on_exit(const warp& w) const;

  /// What a waiting warp lacks, for a report.
  std::string describe_wait(const warp& w) const;

 private:
  struct warp_state {
    int held;
    int wanted;
    std::size_t calls = 0;
  };

  void note_call(warp& w, int count);
  void grant_waiting();

  block& block_;
  std::vector<warp_state> warps_;
  /// The calls that each warpgroup's foremost warp has made. Its other warps must make as many.
  std::vector<std::vector<report::site>> calls_;
  /// For each thread of one warp, in each of the SM's partitions.
  std::array<int, device_model::partitions_per_sm> spare_{};
};

}  // namespace checker::machine
