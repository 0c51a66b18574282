// The descriptors of `tcgen05`, which a kernel gives as numbers. An invalid one throws `fault`, and one that is not simulated throws `refusal`.
#pragma once

#include <bitset>

#include "machine/async/matrices.hpp"

namespace checker::machine {

/// What the modifiers of a `tcgen05.mma` say.
struct tensor_product_form {
  enum class kinds { f16, tf32, f8f6f4, i8, mxf8f6f4, mxf4, mxf4nvf4 };

  kinds kind;
  bool is_for_pair;
  bool is_weight_stationary;
  /// For each row of a factor. It is 0 without block scaling.
  int scale_count = 0;
  /// The accumulator is first divided by two to this power.
  int accumulator_shift = 0;
};

/// What its instruction descriptor says. The arrays are for A and B.
struct tensor_product_shape {
  int m = 0;
  int n = 0;
  std::array<ptx::type, 2> factors;
  std::array<bool, 2> transposes{};
  /// How many elements 16 bytes of a factor hold.
  int chunk_elements = 0;
  ptx::type result = ptx::f32;
  double sign = 1;
  bool saturates = false;
  ptx::type scale;
  /// Within a word of tensor memory.
  std::array<int, 2> first_scale_bytes{};
};

tensor_product_shape read_instruction_descriptor(const warp& w, int lane, const tensor_product_form& form,
                                                 u32 bits);

/// For a matrix of such elements.
shared_layout read_shared_descriptor(const warp& w, int lane, u64 bits, ptx::type element,
                                     bool is_transposed);

/// What the zero-column descriptor of a weight-stationary product says of B's rows.
struct zero_column_mask {
  zero_column_mask(u64 bits, const tensor_product_shape& shape);

  std::bitset<256> zeros;
  int shift;
};

}  // namespace checker::machine
