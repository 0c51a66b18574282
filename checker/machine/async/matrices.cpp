#include "machine/async/matrices.hpp"

#include <algorithm>
#include <cmath>
#include <cstring>
#include <limits>

#include "machine/async/tensor_map.hpp"
#include "machine/instructions/floats.hpp"
#include "machine/memory/addressing.hpp"

namespace checker::machine {
namespace {

/// The value of each pattern of bits of a type of 8 or 16. Never destroyed: kernels still run while the program exits.
template <ptx::type_kind Kind, int Bits>
const float* all_values() {
  static const float* const table = [] {
    constexpr ptx::type type{Kind, Bits};
    auto* const values = new float[1 << Bits];
    for (u64 bits = 0; bits < 1 << Bits; ++bits)
      values[bits] = type.is_float()
                         ? static_cast<float>(to_double(bits, type))
                         : static_cast<float>(static_cast<s64>(extend(bits, Bits, type.is_signed())));
    return values;
  }();
  return table;
}

const float* all_values_of(ptx::type type) {
  using enum ptx::type_kind;
  if (type.bits == 16) return type.kind == bf16 ? all_values<bf16, 16>() : all_values<ptx::f16.kind, 16>();
  if (type.bits == 4) return all_values<e2m1, 4>();
  if (type.bits == 6) return type.kind == e2m3 ? all_values<e2m3, 6>() : all_values<e3m2, 6>();
  if (type.is_float()) return type.kind == e4m3 ? all_values<e4m3, 8>() : all_values<e5m2, 8>();
  return type.is_signed() ? all_values<signed_integer, 8>() : all_values<unsigned_integer, 8>();
}

/// Calls `use(value_of)` with a function from an element's bits to its value. Each type gets loops of its own that way.
template <class Use>
void with_decoder(ptx::type type, Use use) {
  if (type.bits < 32) return use([table = all_values_of(type)](u64 bits) -> double { return table[bits]; });
  if (!type.is_float()) return use([](u64 bits) -> double { return static_cast<s32>(bits); });
  // A tensor core ignores the low bits of a tf32.
  const u32 used = ~u32{0} << (fraction_bits(ptx::f32) - fraction_bits(type));
  use([used](u64 bits) -> double { return std::bit_cast<float>(static_cast<u32>(bits) & used); });
}

template <class Use>
void with_encoder(ptx::type type, bool saturates, Use use) {
  using limits = std::numeric_limits<s32>;
  if (type == ptx::f32) {
    return use([nan = canonical_nan(type)](double value) -> u64 {
      return std::isnan(value) ? nan : std::bit_cast<u32>(static_cast<float>(value));
    });
  }
  if (type.is_float()) return use([type](double value) { return from_double(value, type); });
  use([saturates](double value) -> u64 {
    const auto whole = static_cast<s64>(value);
    return static_cast<u32>(saturates ? std::clamp<s64>(whole, limits::min(), limits::max()) : whole);
  });
}

/// Every product has a multiple of so many columns, and a multiple of four terms.
constexpr std::size_t column_step = 8;

/// Adds to that many sums of one row.
void add_products(double* totals, const double* row, const double* b, std::size_t depth, std::size_t columns,
                  double sign) {
  // Four sums do not wait for each other.
  using four_columns [[gnu::vector_size(4 * sizeof(double))]] = double;
  four_columns sums[4][column_step / 4] = {};
  for (std::size_t k = 0; k < depth; k += 4) {
    for (std::size_t i = 0; i < 4; ++i) {
      for (std::size_t j = 0; j < column_step / 4; ++j) {
        four_columns terms;
        std::memcpy(&terms, b + (k + i) * columns + 4 * j, sizeof terms);
        sums[i][j] += row[k + i] * terms;
      }
    }
  }
  for (std::size_t j = 0; j < column_step / 4; ++j) {
    const four_columns all = sign * ((sums[0][j] + sums[1][j]) + (sums[2][j] + sums[3][j]));
    for (std::size_t i = 0; i < 4; ++i) totals[4 * j + i] += all[i];
  }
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

shared_layout::shared_layout(u64 descriptor)
    : first_line(descriptor >> 49 & 7), span(std::array{16, 128, 64, 32}[descriptor >> 62]) {
  const auto field = [&](int first) {
    return static_cast<u32>(descriptor >> first & low_bits(14)) * shared_matrix::chunk_bytes;
  };
  std::tie(start, leading, stride) = std::tuple(field(0), field(16), field(32));
}

shared_matrix::shared_matrix(const shared_layout& layout, u32 block_base, const extents& size, ptx::type of,
                             bool transposed)
    : rows(size.rows),
      columns(size.chunks_in_row * size.chunk_elements),
      chunk_elements(size.chunk_elements),
      type(of),
      is_transposed(transposed) {
  const auto& [start, leading, stride, first_line, span, atom, lines] = layout;
  const auto [down, across] =
      transposed && span == chunk_bytes ? std::pair(leading, stride) : std::pair(stride, leading);
  chunks.reserve(std::size_t{1} * rows * size.chunks_in_row);
  for (int row = 0; row < rows; row += transposed ? chunk_elements : 1) {
    for (int column = 0; column < columns; column += transposed ? 1 : chunk_elements) {
      const u32 line = transposed ? column : size.first_row + row;
      const u32 along = (transposed ? size.first_row + row : column) / chunk_elements * chunk_bytes;
      const u32 offset =
          start + line / lines * down + line % lines * span + along / span * across + along % span;
      chunks.push_back({window::shared + block_base + swizzled(offset, span, atom, first_line), row, column});
    }
  }
}

dense_matrix values_of(warp& w, const fragment& from, orientation how) {
  dense_matrix values(from.without_repeats().size());
  const auto [down, across] =
      how == orientation::transposed ? std::pair(1, from.rows) : std::pair(from.columns, 1);
  with_decoder(from.type, [&, down = down, across = across, to = values.data()](auto value_of) {
    from.read(w, from.without_repeats(), [&](const fragment::element& each, u64 bits) {
      to[each.row * down + each.column * across] = value_of(bits);
    });
  });
  return values;
}

dense_matrix values_of(warp& w, const shared_matrix& from, orientation how) {
  const int down = how == orientation::transposed ? 1 : from.columns,
            across = how == orientation::transposed ? from.rows : 1;
  const int bits = from.type.bits, bits_in_chunk = bits * from.chunk_elements;
  dense_matrix values(std::size_t{1} * from.rows * from.columns);
  with_decoder(from.type, [&](auto value_of) {
    for (const shared_matrix::chunk& each : from.chunks) {
      // The spare bytes let every element be read as a word.
      std::array<std::byte, shared_matrix::chunk_bytes + sizeof(u32)> bytes{};
      std::memcpy(bytes.data(),
                  locate_range(w, 0, ptx::state_space::cluster_shared, each.address,
                               shared_matrix::chunk_bytes, 1, false)
                      .data,
                  shared_matrix::chunk_bytes);
      double* to = &values[each.row * down + each.column * across];
      for (int at = 0; at < bits_in_chunk; at += bits, to += from.is_transposed ? down : across) {
        u32 word = 0;
        std::memcpy(&word, &bytes[at >> 3], sizeof word);
        *to = value_of(word >> (at & 7) & low_bits(bits));
      }
    }
  });
  return values;
}

void read_words(const u32* words, int step, ptx::type of, std::span<double> values) {
  const int shift = step == 8 ? shift_in_byte(of.bits) : 0;
  with_decoder(of, [&](auto value_of) {
    if (of.bits == 32)
      return static_cast<void>(std::transform(words, words + values.size(), values.begin(), value_of));
    for (std::size_t i = 0; i < values.size(); ++i)
      values[i] = value_of(words[i * step / 32] >> (i * step % 32 + shift) & low_bits(of.bits));
  });
}

void write_words(u32* words, ptx::type of, bool saturates, std::span<const double> values) {
  with_encoder(of, saturates, [&](auto bits_for) { std::ranges::transform(values, words, bits_for); });
}

void add_product(std::span<double> totals, std::span<const double> row, const dense_matrix& b, double sign) {
  for (std::size_t column = 0; column < totals.size(); column += column_step)
    add_products(&totals[column], row.data(), &b[column], row.size(), totals.size(), sign);
}

void write_product(warp& w, const fragment& result, const dense_matrix& a, const dense_matrix& b,
                   dense_matrix added, double sign, bool saturates) {
  const std::size_t rows = result.rows, columns = result.columns, depth = a.size() / rows;
  added.resize(rows * columns);
  for (std::size_t row = 0; row < rows; ++row)
    add_product({&added[row * columns], columns}, {&a[row * depth], depth}, b, sign);
  with_encoder(result.type, saturates, [&](auto bits_for) {
    result.write(
        w, [&](const fragment::element& each) { return bits_for(added[each.row * columns + each.column]); });
  });
}

}  // namespace checker::machine
