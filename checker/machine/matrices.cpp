#include "machine/matrices.hpp"

#include <algorithm>
#include <cstring>
#include <limits>

#include "machine/addressing.hpp"
#include "machine/floats.hpp"
#include "machine/tensor_map.hpp"

namespace checker::machine {
namespace {

double value_of(u64 bits, ptx::type type) {
  return type.is_float() ? to_double(bits, type)
                         : static_cast<double>(static_cast<s64>(extend(bits, type.bits, type.is_signed())));
}

u64 bits_for(double value, ptx::type type, bool saturates) {
  using limits = std::numeric_limits<s32>;
  if (type.is_float()) return from_double(value, type);
  const auto whole = static_cast<s64>(value);
  return saturates ? std::clamp<s64>(whole, limits::min(), limits::max()) : whole;
}

}  // namespace

fragment::fragment(const layout& shape, ptx::type of, const std::vector<reg>& holders)
    : rows(shape.rows), columns(shape.columns), type(of) {
  const int in_register = 32 / of.bits, in_lane = rows * columns / warp_size, down = shape.pairs_rows ? 2 : 1;
  const int across = (shape.is_transposed ? rows : columns) / (4 * shape.run);
  for (int i = 0; i < static_cast<int>(holders.size()) * in_register; ++i) {
    const int block = i % in_lane / shape.run;
    for (int lane = 0; lane < warp_size; ++lane) {
      int row = (block / (down * across) * down + block % down) * 8 + lane / 4;
      int column = (block / down % across * 4 + lane % 4) * shape.run + i % shape.run;
      if (shape.is_transposed) std::swap(row, column);
      elements.push_back({row, column, holders[i / in_register], lane, i % in_register * of.bits});
    }
  }
}

u64 fragment::bits_of(warp& w, const element& which) const {
  return w.values(which.holder)[which.lane] >> which.shift & low_bits(type.bits);
}

void fragment::set_bits(warp& w, const element& which, u64 bits) const {
  u64& word = w.values(which.holder)[which.lane];
  const u64 mask = low_bits(type.bits) << which.shift;
  word = (word & ~mask) | (bits << which.shift & mask);
}

shared_matrix::shared_matrix(u64 descriptor, u32 block_base, int first_row, int row_count, ptx::type of,
                             bool transposed)
    : rows(row_count), type(of), is_transposed(transposed) {
  const auto field = [&](int first) {
    return static_cast<u32>(descriptor >> first & low_bits(14)) * chunk_bytes;
  };
  const u32 start = field(0), leading = field(16), stride = field(32), first_line = descriptor >> 49 & 7;
  const u32 span = std::array{16, 128, 64, 32}[descriptor >> 62];
  const bool is_swizzled = span != chunk_bytes;
  const int width = chunk_elements(), depth = depth_bytes / of.bytes();
  for (int row = 0; row < rows; row += transposed ? width : 1) {
    for (int column = 0; column < depth; column += transposed ? 1 : width) {
      // Eight lines of `span` bytes make an atom, and the two offsets lead from one atom to the next.
      const u32 line = transposed ? column : first_row + row;
      const u32 along = (transposed ? first_row + row : column) * of.bytes();
      const auto [down, across] =
          transposed && !is_swizzled ? std::pair(leading, stride) : std::pair(stride, leading);
      const u32 offset = start + line / 8 * down + line % 8 * span + along / span * across + along % span;
      chunks.push_back(
          {window::shared + block_base + swizzled(offset, span, chunk_bytes, first_line), row, column});
    }
  }
}

dense_matrix values_of(warp& w, const fragment& from) {
  dense_matrix values(from.without_repeats().size());
  for (const fragment::element& each : from.without_repeats())
    values[each.row * from.columns + each.column] = value_of(from.bits_of(w, each), from.type);
  return values;
}

dense_matrix values_of(warp& w, const shared_matrix& from) {
  const std::size_t size = from.type.bytes(), depth = shared_matrix::depth_bytes / size;
  dense_matrix values(from.rows * depth);
  for (const shared_matrix::chunk& each : from.chunks) {
    const std::byte* bytes =
        locate_range(w, 0, ptx::state_space::shared, each.address, shared_matrix::chunk_bytes, 1, false).data;
    for (int i = 0; i < from.chunk_elements(); ++i) {
      u64 bits = 0;
      std::memcpy(&bits, bytes + i * size, size);
      values[each.row * depth + each.column + i * (from.is_transposed ? depth : 1)] =
          value_of(bits, from.type);
    }
  }
  return values;
}

void write_product(warp& w, const fragment& result, const dense_matrix& a, const dense_matrix& b,
                   const dense_matrix& added, double sign, bool saturates) {
  const std::size_t depth = a.size() / result.rows;
  for (const fragment::element& each : result.elements) {
    const double *left = &a[each.row * depth], *right = &b[each.column * depth];
    // Every depth is a multiple of four, and sums that do not wait for each other can share an instruction.
    std::array<double, 4> sums{};
    for (std::size_t k = 0; k < depth; k += sums.size()) {
      for (std::size_t i = 0; i < sums.size(); ++i) sums[i] += left[k + i] * right[k + i];
    }
    const double product = sign * ((sums[0] + sums[1]) + (sums[2] + sums[3]));
    const double total = product + (added.empty() ? 0 : added[each.row * result.columns + each.column]);
    result.set_bits(w, each, bits_for(total, result.type, saturates));
  }
}

}  // namespace checker::machine
