// What the files of this folder keep for a block.
#pragma once

#include <memory>

#include "analysis/order/clock.hpp"

namespace checker::analysis {

struct value_state {
  /// Each block has its own choices, so that they do not depend on the threads that run the blocks.
  machine::random_stream random{0};
  /// What the `fence.sc`s of its block have passed on, and in a cluster's first block, those of the cluster.
  clock block_fences;
  clock cluster_fences;

  /// Somewhere to point an access of up to 32 bytes, which is aligned like its address. It lasts to the end of the instruction.
  std::byte* spare_place(u64 address) {
    if (!places_) places_ = std::make_unique<std::array<place, place_count>>();
    place& next = (*places_)[used_++ % place_count] = {};
    return next.bytes.data() + address % sizeof(place);
  }

 private:
  struct alignas(32) place {
    std::array<std::byte, 32> bytes;
  };
  /// Enough for every piece of a `wmma.load`.
  static constexpr std::size_t place_count = 256;

  std::unique_ptr<std::array<place, place_count>> places_;
  std::size_t used_ = 0;
};

}  // namespace checker::analysis
