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

/// How a descriptor lays a matrix out in shared memory. All is in bytes.
struct shared_layout {
  /// Of `wgmma`.
  explicit shared_layout(u64 descriptor);

  u32 start;
  /// These two lead from one tile to the next. A tile has `lines` lines of `span` bytes, which are swizzled in pieces of `atom`.
  u32 leading;
  u32 stride;
  u32 first_line;
  u32 span;
  u32 atom = 16;
  u32 lines = 8;
};

/// A factor of `wgmma` or `tcgen05.mma`, or the source of `tcgen05.cp`.
class shared_matrix {
 public:
  static constexpr int chunk_bytes = 16, depth_bytes = 32;

  /// Elements that lie together: along a row, or if the matrix is transposed, down a column.
  struct chunk {
    u64 address;
    int row;
    int column;
  };

  struct extents {
    int first_row;
    int rows;
    /// They lie at the start of their chunk, and padding may follow them.
    int chunk_elements;
    int chunks_in_row = depth_bytes / chunk_bytes;
  };

  shared_matrix(const shared_layout& layout, u32 block_base, const extents& size, ptx::type of,
                bool transposed);

  int rows;
  int columns;
  int chunk_elements;
  ptx::type type;
  bool is_transposed;
  /// Their addresses are generic, and their rows count from `first_row`.
  std::vector<chunk> chunks;
};

/// Where an element of 4 or 6 bits lies if it has a byte to itself.
constexpr int shift_in_byte(int bits) { return bits == 4 ? 2 : 0; }

/// Row after row. A double holds any element, and any sum of integers, exactly.
using dense_matrix = std::vector<double>;

enum class orientation { as_it_is, transposed };

dense_matrix values_of(warp& w, const fragment& from, orientation how = orientation::as_it_is);
/// Throws `fault` if some of it is outside the cluster's shared memory.
dense_matrix values_of(warp& w, const shared_matrix& from, orientation how = orientation::as_it_is);

/// Fills `values` from elements that lie `step` bits apart.
void read_words(const u32* words, int step, ptx::type of, std::span<double> values);
/// Gives each value a word. Floats are rounded to nearest.
void write_words(u32* words, ptx::type of, bool saturates, std::span<const double> values);

/// Adds `sign * row * b` to one row's totals.
void add_product(std::span<double> totals, std::span<const double> row, const dense_matrix& b, double sign);

/// Sets `result` to `sign * a * b + added`, where `added` may be empty. So `b` is the transposed factor B. Floats are rounded once, to nearest.
void write_product(warp& w, const fragment& result, const dense_matrix& a, const dense_matrix& b,
                   dense_matrix added, double sign, bool saturates);

}  // namespace checker::machine
