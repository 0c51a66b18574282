// The operands of tensor cores: matrices spread over a warp's registers, or laid out in shared memory.
//
// A is M by K, B is N by K, and the accumulator is M by N, so that a row of either factor runs along K.
#pragma once

#include <span>
#include <vector>

#include "machine/program.hpp"

namespace checker::machine {

/// A matrix in registers of 32 bits. It is made of blocks of eight rows, in each of which four neighbouring lanes share a row.
class fragment {
 public:
  struct layout {
    int rows;
    int columns;
    /// How many neighbouring elements of a row a lane holds.
    int run;
    /// The blocks go down two at a time, then across; or else only across.
    bool pairs_rows;
    /// The blocks are those of the transposed matrix.
    bool is_transposed = false;
  };

  struct element {
    int row;
    int column;
    reg holder;
    int lane;
    int shift;
  };

  /// Registers past those that the matrix fills repeat the first ones.
  fragment(const layout& shape, ptx::type of, const std::vector<reg>& holders);

  int rows;
  int columns;
  ptx::type type;
  /// The matrix's own come first, and then any repeats.
  std::vector<element> elements;

  std::span<const element> without_repeats() const {
    return std::span(elements).first(std::size_t{1} * rows * columns);
  }
  u64 bits_of(warp& w, const element& which) const;
  void set_bits(warp& w, const element& which, u64 bits) const;
};

/// One factor of `wgmma`, as its descriptor gives it: `rows` by 32 bytes.
class shared_matrix {
 public:
  static constexpr int chunk_bytes = 16, depth_bytes = 32;

  /// Elements that lie together: along a row, or if the matrix is transposed, down a column.
  struct chunk {
    u64 address;
    int row;
    int column;
  };

  shared_matrix(u64 descriptor, u32 block_base, int first_row, int row_count, ptx::type of, bool transposed);

  int rows;
  ptx::type type;
  bool is_transposed;
  /// Their addresses are generic, and their rows count from `first_row`.
  std::vector<chunk> chunks;

  int chunk_elements() const { return chunk_bytes / type.bytes(); }
};

/// Row after row. A double holds any element, and any sum of integers, exactly.
using dense_matrix = std::vector<double>;

dense_matrix values_of(warp& w, const fragment& from);
/// Throws `fault` if some of it is outside the block's shared memory.
dense_matrix values_of(warp& w, const shared_matrix& from);

/// Sets `result` to `sign * a * transpose(b) + added`, where `added` may be empty. Floats are rounded once, to nearest.
void write_product(warp& w, const fragment& result, const dense_matrix& a, const dense_matrix& b,
                   const dense_matrix& added, double sign, bool saturates);

}  // namespace checker::machine
