// `tcgen05.mma`. It is computed when it starts; the analysis knows that it is not over until a commit's mbarrier says so.
#pragma once

#include "machine/tensor/descriptors.hpp"

namespace checker::machine {

/// One thread's values.
struct tensor_product_operands {
  u64 accumulator = 0;
  /// A descriptor, or an address in tensor memory.
  u64 a = 0;
  bool a_is_in_tensor_memory = false;
  u64 b = 0;
  u32 instruction_descriptor = 0;
  /// The addresses for A and B.
  std::array<u64, 2> scales{};
  /// A bit for each lane of a pair of blocks.
  std::array<u32, 8> disabled_lanes{};
  bool adds = false;
  u64 zero_columns = 0;
};

void multiply_in_tensor_memory(warp& w, int lane, const tensor_product_form& form,
                               const tensor_product_operands& given);

}  // namespace checker::machine
