// Moves rows between a pool, such as a KV cache, and a dense array.
#pragma once

#include <algorithm>
#include <cstdint>
#include <type_traits>

#include <warpwise/host.cuh>
#include <warpwise/kernels/detail/gather_scatter_kernel.cuh>
#include <warpwise/kernels/detail/launching.cuh>
#include <warpwise/kernels/detail/shifted_rows_kernel.cuh>
#include <warpwise/kernels/rows.cuh>

namespace warpwise {

/// For `gather_rows` and `scatter_rows`.
struct gather_scatter_options : kernel_options {
  /// Rows with this index are skipped. For unsigned indices, -1 means all ones.
  std::int64_t padding_index = -1;
};

namespace kernels::detail {

/// Rows of `const void` are read, and others written.
template <class Void>
auto bytes_of(const basic_rows<Void>& part) {
  using byte = std::conditional_t<std::is_const_v<Void>, const char, char>;
  return matrix{static_cast<byte*>(part.data), part.count, part.row_bytes, part.stride_bytes};
}

template <class Void>
status check_rows(const basic_split_rows<Void>& both) {
  return first_error(
      {validate(bytes_of(both.first)), validate(bytes_of(both.second)),
       require_that(both.first.count == both.second.count, "the two parts have different row counts")});
}

/// The host cannot see the indices, so all of the pool counts.
template <class Index>
status check_apart(const split_rows& destination, const const_split_rows& source,
                   const matrix<const Index>& indices) {
  const auto first = bytes_of(destination.first), second = bytes_of(destination.second);
  return first_error(
      {require_that(!overlaps(first, second), "the two parts of the rows to be written overlap"),
       require_that(!overlaps(bytes_of(source.first), first, second) &&
                        !overlaps(bytes_of(source.second), first, second),
                    "the dense rows overlap the pool"),
       require_that(!overlaps(indices, first, second), "the rows to be written overlap the indices")});
}

inline bool has_two_parts(const const_split_rows& both) {
  return both.first.row_bytes > 0 && both.second.row_bytes > 0;
}

inline std::int64_t total_row_bytes(const const_split_rows& both) {
  return both.first.row_bytes + both.second.row_bytes;
}

template <class Byte, class Void>
row_locator<Byte> locate(const basic_split_rows<Void>& both) {
  return {static_cast<Byte*>(both.first.data), static_cast<Byte*>(both.second.data),
          static_cast<std::uint64_t>(both.first.stride_bytes),
          static_cast<std::uint64_t>(both.second.stride_bytes),
          static_cast<std::uint32_t>(both.first.row_bytes)};
}

/// Every piece of the rows is aligned to the lowest set bit of the result.
inline std::uint64_t alignment_bits(const const_split_rows& both) {
  std::uint64_t bits = 0;
  for (const const_rows& part : {both.first, both.second}) {
    if (part.row_bytes == 0) continue;
    bits |= reinterpret_cast<std::uintptr_t>(part.data) | static_cast<std::uint64_t>(part.row_bytes);
    if (part.count > 1) bits |= static_cast<std::uint64_t>(part.stride_bytes);
  }
  return bits;
}

/// Leaves the kernel's 32-bit positions room for a last block and the prefetch.
inline constexpr std::int64_t max_pieces_per_launch = std::int64_t{1} << 30;

template <class Byte>
void skip_rows(row_locator<Byte>& dense, std::uint64_t count) {
  dense.first += count * dense.first_stride;
  dense.second += count * dense.second_stride;
}

/// Moves `count` rows, in as many launches as 32-bit positions need.
template <row_direction Direction, class Index, class... More>
status launch_in_parts(void (*kernel)(row_move<Index>, More...), launch_config config,
                       std::int64_t pieces_per_block, std::int64_t count, row_move<Index> move,
                       More... more) {
  const std::int64_t pieces_per_row = move.pieces_per_row.value();
  for (std::int64_t left = count; left > 0; left -= move.dense_rows) {
    move.dense_rows = static_cast<std::uint32_t>(std::min(left, max_pieces_per_launch / pieces_per_row));
    config.grid =
        static_cast<unsigned>((move.dense_rows * pieces_per_row + pieces_per_block - 1) / pieces_per_block);
    if (const status result = launch(config, kernel, move, more...); !result.ok()) return result;
    move.indices += move.dense_rows;
    if constexpr (Direction == row_direction::gather) {
      skip_rows(move.destination, move.dense_rows);
    } else {
      skip_rows(move.source, move.dense_rows);
    }
  }
  return {};
}

template <row_direction Direction, int Width = 16, class Index>
status launch_row_move(row_move<Index> move, std::int64_t count, std::int64_t row_bytes,
                       std::uint64_t alignment, launch_config config) {
  if constexpr (Width > 1) {
    if (alignment % Width != 0)
      return launch_row_move<Direction, Width / 2>(move, count, row_bytes, alignment, config);
  }
  const int threads = count > early_prefetch_bytes / row_bytes ? large_row_block<Width> : small_row_block;
  const int pieces_per_block = threads * row_move_pieces<Width>;
  move.pieces_per_row = divisor(static_cast<std::uint32_t>(row_bytes / Width));
  config.block = threads;
  if (config.dependent && move.pool_rows > 0)
    move.early_blocks = early_prefetch_bytes / (pieces_per_block * Width);
  constexpr bool scatter = Direction == row_direction::scatter;
  const auto kernel = alignment % sector_bytes != 0 ? move_rows<Direction, Width, Index, scatter>
                                                    : move_rows < Direction,
             Width, Index, scatter && Width != 16 > ;
  return launch_in_parts<Direction>(kernel, config, pieces_per_block, count, move);
}

template <row_direction Direction, class Index>
status launch_shifted_rows(row_move<Index> move, std::int64_t count, const row_segments& segments,
                           launch_config config) {
  move.pieces_per_row = divisor(segments.count());
  move.prefetch_rows = segment_prefetch_bytes / segments.row_bytes;
  config.block = shifted_row_block;
  return launch_in_parts<Direction>(move_shifted_rows<Direction, Index>, config,
                                    shifted_row_block / warp_size, count, move, segments);
}

/// Whether a warp for each segment beats pieces as narrow as the alignment. It does so sooner in a scatter, where the
/// pieces would split more of the pool's memory sectors between warps.
inline bool gains_by_shifting(row_direction direction, std::uint64_t alignment,
                              const row_segments& segments) {
  if (alignment % 16 == 0) return false;
  const std::uint64_t width = alignment & (0 - alignment);
  const std::uint64_t least_bytes =
      128 * std::min<std::uint64_t>(width, direction == row_direction::gather ? 4 : 2);
  return segments.row_bytes >= least_bytes * segments.count();
}

template <row_direction Direction, class Index>
status gather_or_scatter(const split_rows& destination, const const_split_rows& source, const Index* indices,
                         std::int64_t index_count, cudaStream_t stream,
                         const gather_scatter_options& options) {
  static_assert(std::is_integral_v<Index> && (sizeof(Index) == 4 || sizeof(Index) == 8),
                "warpwise: row indices are 32- or 64-bit integers");
  constexpr bool gather = Direction == row_direction::gather;

  if (const status result = first_error({check_rows(destination), check_rows(source)}); !result.ok())
    return result;
  const std::int64_t row_bytes = total_row_bytes(source);
  if (row_bytes != total_row_bytes(destination)) {
    return {cudaErrorInvalidValue, "the pool's rows and the dense rows differ in size"};
  }
  if (row_bytes > max_pieces_per_launch) return {cudaErrorInvalidValue, "a row is longer than 1 GiB"};
  if (has_two_parts(source) && has_two_parts(destination) &&
      source.first.row_bytes != destination.first.row_bytes) {
    return {cudaErrorInvalidValue, "the pool's rows and the dense rows are split at different bytes"};
  }
  if (index_count != (gather ? destination.first.count : source.first.count)) {
    return {cudaErrorInvalidValue, "the number of indices differs from the number of dense rows"};
  }
  if (index_count > 0 && indices == nullptr)
    return {cudaErrorInvalidValue, "the pointer to the indices is null"};
  if (reinterpret_cast<std::uintptr_t>(indices) % sizeof(Index) != 0) {
    return {cudaErrorInvalidValue, "the indices are not aligned to their size"};
  }
  if (index_count == 0 || row_bytes == 0) return {};
  if (const status apart = check_apart(destination, source, matrix{indices, 1, index_count}); !apart.ok())
    return apart;

  row_move<Index> move{};
  move.destination = locate<char>(destination);
  move.source = locate<const char>(source);
  move.indices = indices;
  move.padding_index =
      options.padding_index == -1 ? static_cast<std::int64_t>(static_cast<Index>(-1)) : options.padding_index;
  move.pool_rows = gather ? source.first.count : destination.first.count;

  move.row_bytes = static_cast<std::uint32_t>(row_bytes);

  const std::uint64_t alignment = alignment_bits(destination) | alignment_bits(source);
  const row_segments segments{has_two_parts(source) ? move.source.split : move.destination.split,
                              static_cast<std::uint32_t>(row_bytes)};
  const launch_config config = config_for(1, stream, options);
  return gains_by_shifting(Direction, alignment, segments)
             ? launch_shifted_rows<Direction>(move, index_count, segments, config)
             : launch_row_move<Direction>(move, index_count, row_bytes, alignment, config);
}

}  // namespace kernels::detail

/// Copies row `indices[i]` of `pool` to row i of `dense`. The padding index leaves its row as it was, and
/// any other index outside the pool gives a row of zeros. What is written must overlap no other argument.
///
/// Allocates nothing, never synchronises, and works in graph capture. Bad arguments launch nothing.
template <class Index>
status gather_rows(const split_rows& dense, const const_split_rows& pool, const Index* indices,
                   std::int64_t index_count, cudaStream_t stream,
                   const gather_scatter_options& options = {}) {
  return kernels::detail::gather_or_scatter<kernels::detail::row_direction::gather>(
      dense, pool, indices, index_count, stream, options);
}

/// Copies row i of `dense` to row `indices[i]` of `pool`. The padding index, and any index outside the pool,
/// write nothing. A row named twice gets an unspecified mix of both. Otherwise like `gather_rows`.
template <class Index>
status scatter_rows(const split_rows& pool, const const_split_rows& dense, const Index* indices,
                    std::int64_t index_count, cudaStream_t stream,
                    const gather_scatter_options& options = {}) {
  return kernels::detail::gather_or_scatter<kernels::detail::row_direction::scatter>(
      pool, dense, indices, index_count, stream, options);
}

}  // namespace warpwise
