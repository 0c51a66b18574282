// The modifiers and operands that the instructions of tensor cores share.
#pragma once

#include "machine/async/matrices.hpp"
#include "machine/code/decoder.hpp"

namespace checker::machine {

struct product_shape {
  int m;
  int n;
  int k;
};

/// Takes the likes of m16n8k16.
product_shape take_shape(decoder& d);

/// Takes the next type: f16, bf16, tf32, e4m3, e5m2, s8 or u8, or for an accumulator f16, f32 or s32.
ptx::type take_factor_type(decoder& d);
ptx::type take_accumulator_type(decoder& d);

/// A factor has a register's worth of neighbouring elements in a lane, and an accumulator two. The operand must have the registers
/// that the matrix fills, or else `repeated_to` of them.
fragment take_fragment(decoder& d, std::size_t operand, const fragment::layout& shape, ptx::type type,
                       bool written, std::size_t repeated_to = 0);

inline fragment::layout factor_layout(int rows, int depth, ptx::type type, bool pairs_rows) {
  return {rows, depth, 32 / type.bits, pairs_rows};
}
inline fragment::layout accumulator_layout(int rows, int columns) { return {rows, columns, 2, rows >= 16}; }

/// For `wmma`, whose layouts are those of an H100. `matrix` is a, b, or c for an accumulator.
fragment take_wmma_fragment(decoder& d, std::size_t operand, char matrix, const product_shape& shape,
                            ptx::type type, bool written);

}  // namespace checker::machine
