// What undefined_values keeps for a block.
#pragma once

#include <unordered_map>

#include "analysis/order/history.hpp"

namespace checker::analysis {

/// Values that nothing defined, as they pass through one block.
struct undefined_state {
  /// Where such a value came from.
  struct origin {
    record what;
    /// 0 for a shuffle, and for the index of a failure.
    u64 address = 0;
    /// Something has been computed from it, where before it had only been moved about.
    bool is_computed = false;

    /// It was read from global memory by a dependent kernel, before its wait.
    bool is_early = false;
    /// It is the index in an answer of cluster launch control that cancelled nothing.
    bool is_index_of_failure = false;

    /// Then `address` is the number of a word.
    bool is_in_tensor_memory = false;

    bool is_global() const { return address >= machine::window::global; }
  };
  struct stored_byte {
    origin from;
    /// Calls write local memory unseen, and then it differs.
    std::byte value;
  };
  struct taint {
    lane_mask lanes = 0;
    origin from;
  };

  /// The undefined bits of a value. A lane that has a `taint` may have these too, for when its value is joined with a defined one.
  struct partial_taint {
    machine::per_lane<u64> bits{};
    origin from;

    lane_mask lanes() const {
      lane_mask found = 0;
      for (int lane = 0; lane < machine::warp_size; ++lane)
        found |= bits[lane] != 0 ? machine::lane_bit(lane) : 0;
      return found;
    }
  };

  /// For each warp, by row, or by predicate with the top bit set.
  std::vector<std::unordered_map<u32, taint>> registers;
  std::vector<std::unordered_map<u32, partial_taint>> partial_registers;
  /// For each byte of shared memory.
  std::vector<u8> is_defined;
  /// For bytes to which such a value was stored.
  std::unordered_map<u32, origin> stored;
  /// The same in local memory, by thread and offset.
  std::unordered_map<u64, stored_byte> local;
  /// A mark for each word of tensor memory, which may name one of the origins: see undefined_tensor_memory.cpp.
  std::vector<u8> tensor_words;
  std::vector<origin> tensor_origins;
};

}  // namespace checker::analysis
