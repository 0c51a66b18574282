// The operands of tensor cores: matrices spread over a warp's registers, or laid out in shared memory.
//
// A is M by K, B is N by K, and the accumulator is M by N, so that a row of either factor runs along K.
#pragma once

#include <span>
#include <vector>

#include "machine/warp.hpp"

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
  /// The matrix's own come first, and then any repeats. Each 32 are the lanes of one holder and shift, in order.
  std::vector<element> elements;

  std::span<const element> without_repeats() const {
    return std::span(elements).first(std::size_t{1} * rows * columns);
  }

  /// Calls `visit(element, its bits)` for some of the elements, which fill whole registers.
  template <class Visit>
  void read(warp& w, std::span<const element> some, Visit visit) const {
    const u64 mask = low_bits(type.bits);
    for (const element* group = some.data(); group != some.data() + some.size(); group += warp_size) {
      const u64* const words = w.values(group->holder);
      const int shift = group->shift;
      for (int lane = 0; lane < warp_size; ++lane) visit(group[lane], words[lane] >> shift & mask);
    }
  }

  /// Sets every element to `bits_of(element)`, which has no bits beyond the type's.
  template <class BitsOf>
  void write(warp& w, BitsOf bits_of) const {
    for (const element* group = elements.data(); group != elements.data() + elements.size();
         group += warp_size) {
      per_lane<u64> bits;
      for (int lane = 0; lane < warp_size; ++lane) bits[lane] = bits_of(group[lane]);
      u64* const words = w.values(group->holder);
      const int shift = group->shift;
      // A register's lowest element comes first.
      const u64 kept = low_bits(shift);
      for (int lane = 0; lane < warp_size; ++lane) words[lane] = (words[lane] & kept) | bits[lane] << shift;
    }
  }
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

enum class orientation { as_it_is, transposed };

dense_matrix values_of(warp& w, const fragment& from, orientation how = orientation::as_it_is);
/// Throws `fault` if some of it is outside the block's shared memory.
dense_matrix values_of(warp& w, const shared_matrix& from, orientation how = orientation::as_it_is);

/// Sets `result` to `sign * a * b + added`, where `added` may be empty. So `b` is the transposed factor B. Floats are rounded once, to nearest.
void write_product(warp& w, const fragment& result, const dense_matrix& a, const dense_matrix& b,
                   dense_matrix added, double sign, bool saturates);

}  // namespace checker::machine
