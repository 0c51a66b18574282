// Scales of one byte, each for a block of adjacent values in a row: those of NVFP4, MXFP4 and MXFP8, and DeepGEMM's packed ones.
#pragma once

#include <warpwise/rowwise/scales.cuh>

namespace warpwise {

/// How the matrix of `mx_scales` or `nvfp4_scales` lies.
enum class block_layout {
  /// As CUTLASS and cuBLAS read it, in tiles of 128 rows and 4 blocks. `tiled_scales` makes such a matrix. The rows and blocks that
  /// only fill the last tiles are written as zeros.
  tiled,
  /// The matrix has a row for each row of values, and a column for each block.
  row_major
};

/// The scales of MXFP8 and MXFP4. Each is the least power of two with which no value of its block is too large for the format.
/// A block that has a NaN gets a scale of NaN.
struct mx_scales {
  static constexpr int block_size = 32;  ///< How many values share a scale.

  matrix<ue8m0> values;                       ///< Where the scales go.
  block_layout layout = block_layout::tiled;  ///< How they lie there.
};

/// The scales of NVFP4, whose values stand for `value * scale / global_scale`. A block that has a NaN gets a scale of NaN.
struct nvfp4_scales {
  static constexpr int block_size = 16;  ///< How many values share a scale.

  matrix<__nv_fp8_e4m3> values;  ///< Where the scales go.
  /// In device memory, and usually `448 * 6` divided by the largest magnitude that is expected. Null stands for 1.
  const float* global_scale = nullptr;
  block_layout layout = block_layout::tiled;  ///< How the scales lie.
};

/// The `group_scales` of `scale_rounding::power_of_two`, as DeepGEMM reads them on Blackwell. Each is a `ue8m0`, and four of a row
/// share an int32. The bytes that only fill a row's last int32 are written as zeros.
struct packed_group_scales {
  static constexpr int block_size = fp8_group_size;  ///< How many values share a scale.

  /// It lies as with `scale_layout::column_major` or `column_major_batched`, but has a row for every four groups.
  matrix<std::int32_t> values;
};

/// Whether the type is `mx_scales`, `nvfp4_scales` or `packed_group_scales`.
template <class Scales>
inline constexpr bool are_block_scales =
    detail::is_one_of<Scales, mx_scales, nvfp4_scales, packed_group_scales>;

/// How many rows a tile of `block_layout::tiled` has.
inline constexpr int scale_tile_rows = 128;

namespace detail {

/// Four scales of a row are adjacent in every layout.
inline constexpr int scales_in_word = 4;
/// A tile is 32 lines of 16 bytes. Line i has one word each of the rows i, i + 32, i + 64 and i + 96.
inline constexpr int scale_tile_lines = 32, scale_line_bytes = 16,
                     scale_tile_bytes = scale_tile_lines * scale_line_bytes;

WARPWISE_HOST_DEVICE constexpr std::int64_t rounded_up(std::int64_t count, int step) {
  return (count + step - 1) / step * step;
}

template <class Scales>
WARPWISE_HOST_DEVICE constexpr bool has_whole_blocks(const Scales&, std::int64_t columns) {
  return is_same<Scales, packed_group_scales> || columns % Scales::block_size == 0;
}

template <class Scales>
WARPWISE_HOST_DEVICE bool has_shape_for(const Scales& scales, std::int64_t rows, std::int64_t columns) {
  const auto& all = scales.values;
  const std::int64_t blocks = columns / Scales::block_size + (columns % Scales::block_size != 0);
  if constexpr (is_same<Scales, packed_group_scales>) {
    const std::int64_t words = rounded_up(blocks, scales_in_word) / scales_in_word;
    return all.columns > 0 && rows <= INT_MAX && words <= INT_MAX && rows % all.columns == 0 &&
           all.rows == rows / all.columns * words;
  } else if (scales.layout == block_layout::row_major) {
    return all.rows == rows && all.columns == blocks;
  } else {
    return all.rows % scale_tile_rows == 0 && all.rows >= rows && all.rows - scale_tile_rows < rows &&
           all.columns == rounded_up(blocks, scales_in_word) && all.stride == all.columns &&
           reinterpret_cast<size_t>(all.data) % scale_line_bytes == 0;
  }
}

}  // namespace detail

/// The matrix of `block_layout::tiled` for values of so many rows and columns. Scale is `ue8m0`, or for NVFP4 `__nv_fp8_e4m3`. Its rows
/// times its columns are the bytes that `first` needs, aligned to 16.
template <class Scale>
constexpr matrix<Scale> tiled_scales(Scale* first, std::int64_t rows, std::int64_t columns) {
  static_assert(detail::is_one_of<Scale, ue8m0, __nv_fp8_e4m3>,
                "warpwise: tiled scales are ue8m0, or for NVFP4 __nv_fp8_e4m3");
  constexpr int block_size = detail::is_same<Scale, ue8m0> ? mx_scales::block_size : nvfp4_scales::block_size;
  return {first, detail::rounded_up(rows, scale_tile_rows),
          detail::rounded_up(columns, detail::scales_in_word * block_size) / block_size};
}

/// The memory of the scales, for `row_shape::beside`.
template <class Scales, class Value, detail::require<are_block_scales<Scales>> = 0>
auto memory_of(const Scales& scales, const matrix<Value>&) {
  return scales.values;
}

/// Whether the scales suit that matrix of quantised values.
template <class Scales, class Value, detail::require<are_block_scales<Scales>> = 0>
status validate(const Scales& scales, const matrix<Value>& values) {
  status result = first_error(
      {validate(values), validate(scales.values),
       require_that(!overlaps(scales.values, values), "the scales overlap the quantised values")});
  if constexpr (detail::is_same<Scales, nvfp4_scales>) {
    const matrix<const float> global{scales.global_scale, scales.global_scale != nullptr ? 1 : 0, 1};
    result = first_error(
        {result, validate(global),
         require_that(!overlaps(global, values, scales.values), "an output overlaps the global scale")});
  }
  if (!result.ok() || (values.empty() && scales.values.empty())) return result;
  const std::int64_t columns = value_columns(values);
  return first_error(
      {require_that(
           detail::has_whole_blocks(scales, columns),
           "a row's values are no multiple of the block, which is 16 for NVFP4 and 32 for MXFP4 and MXFP8"),
       require_that(detail::has_shape_for(scales, values.rows, columns),
                    detail::is_same<Scales, packed_group_scales>
                        ? "the packed scales do not have a row for every 512 values of a row, and a column "
                          "for each row"
                        : "the scales are not the matrix that tiled_scales gives, aligned to 16 bytes, or "
                          "for row_major one for each block of each row")});
}

/// A block's scale.
struct block_scale {
  unsigned char bits;  ///< As it is stored.
  float inverse;       ///< What the block's values are multiplied by, before they are converted.
};

/// Computes and stores the scales of one row, in a kernel of your own. A formula uses `store_quantized` instead. Value is the quantised
/// type. The scales must have passed `validate`.
template <class Value, class Scales>
class block_scaler {
  static constexpr bool is_fp4 = detail::is_packed<Value>,
                        is_fp8 = detail::is_one_of<Value, __nv_fp8_e4m3, __nv_fp8_e5m2>,
                        is_nvfp4 = detail::is_same<Scales, nvfp4_scales>,
                        is_deep_gemm = detail::is_same<Scales, packed_group_scales>;
  static_assert(
      is_nvfp4       ? is_fp4
      : is_deep_gemm ? is_fp8
                     : is_fp4 || is_fp8,
      "warpwise: nvfp4_scales go with e2m1x2, packed_group_scales with fp8, and mx_scales with either");

 public:
  /// For that row of values, of which there are so many rows and columns. It loads the global scale.
  WARPWISE_DEVICE block_scaler(const Scales& scales, std::int64_t row, std::int64_t rows, int columns)
      : columns_(columns), first_(reinterpret_cast<unsigned char*>(scales.values.data)) {
    using namespace detail;
    const auto& all = scales.values;
    if constexpr (is_deep_gemm) {
      const auto height = static_cast<unsigned>(all.columns), own = static_cast<unsigned>(row);
      const unsigned expert = own < height ? 0 : own / height;
      step_ = all.stride * scales_in_word;
      first_ += std::int64_t{expert} * ((blocks() + 3) / 4) * step_ +
                std::int64_t{own - expert * height} * scales_in_word;
    } else if (scales.layout == block_layout::row_major) {
      first_ += row * all.stride;
      step_ = scales_in_word;
      has_padding_ = false;
    } else {
      const int own = static_cast<int>(row) & (scale_tile_rows - 1);
      first_ += (row - own) * all.stride + own % scale_tile_lines * scale_line_bytes +
                own / scale_tile_lines * scales_in_word;
      step_ = scale_tile_bytes;
      line_ = own;
      tile_rows_ = static_cast<int>(min<std::int64_t>(rows - (row - own), scale_tile_rows));
    }
    if constexpr (is_nvfp4) {
      global_ = load_or(scales.global_scale != nullptr, scales.global_scale, 1.0F, space::global);
      inverse_global_ = __frcp_rn(global_);
    }
  }

  /// What a value adds to its block's maximum.
  WARPWISE_DEVICE static float magnitude(float x) { return is_deep_gemm ? finite_magnitude(x) : fabsf(x); }

  /// The operation that takes that maximum.
  WARPWISE_DEVICE static auto maximum() {
    if constexpr (is_deep_gemm) {
      return op::max;
    } else {
      return op::max_nan;
    }
  }

  /// The scale of a block with that maximum.
  WARPWISE_DEVICE block_scale scale_of(float largest) const {
    constexpr float most = is_fp4 ? 6 : detail::is_same<Value, __nv_fp8_e4m3> ? 448 : 57344;
    if constexpr (is_nvfp4) {
      const auto stored = convert<__nv_fp8_e4m3>(global_ * (largest * (1 / most)));
      const float scale = convert<float>(stored) * inverse_global_;
      // One Newton step is what `__frcp_rn` takes for a normal number, and leaves out its branch for the others.
      const float estimate = approximate_reciprocal(scale),
                  inverse = fmaf(estimate, fmaf(-scale, estimate, 1), estimate);
      return {stored.__x, scale != 0 ? fminf(inverse, FLT_MAX) : 0};
    } else {
      unsigned char bits = 0;
      if constexpr (is_deep_gemm) {
        bits = __float_as_uint(detail::scale_for<Value>(largest, scale_rounding::power_of_two)) >> 23;
      } else {
        bits = convert<ue8m0>(largest * (1 / most)).bits;
      }
      // The least inverse, 2^-127, is a subnormal f32.
      return {bits, __int_as_float(detail::max((254 - bits) * (1 << 23), 1 << 22))};
    }
  }

  /// Stores the scale of that block of the row, if `enabled`.
  WARPWISE_DEVICE void store_scale_if(bool enabled, int block, unsigned char bits) const {
    const auto place = static_cast<unsigned>(block);
    store_if(enabled, first_ + (std::uint64_t{place / 4} * step_ + place % 4), bits, space::global);
  }

  /// Whether the row has a share of the layout's padding to write.
  WARPWISE_DEVICE bool pads() const { return has_padding_ && (blocks() % 4 != 0 || pads_rows()); }

  /// Writes a part of that share. The row's threads call it once for each multiple of 8 below the row's length, and may call it for any other column.
  WARPWISE_DEVICE void pad(int column) const {
    using namespace detail;
    if (!has_padding_ || column % padding_step != 0 || column >= columns_) return;
    if (column == 0)
      for (int block = blocks(); block % scales_in_word != 0; ++block) store_scale_if(true, block, 0);
    if (!pads_rows()) return;

    // The rows that exist take turns at the tile's lines, and so do the callers whose columns are in the tile.
    constexpr int tile_columns = scales_in_word * Scales::block_size;
    const int tile = column / tile_columns, caller = column % tile_columns / padding_step,
              callers = min(+tile_columns, columns_ - tile * tile_columns) / padding_step;
    auto* words = reinterpret_cast<std::uint32_t*>(first_ + std::int64_t{tile} * scale_tile_bytes -
                                                   line_ * scale_line_bytes);
    WARPWISE_NO_UNROLL
    for (int line = line_ + caller * tile_rows_; line < scale_tile_lines; line += callers * tile_rows_) {
      if (line >= tile_rows_) {
        store(words + 4 * line, repeat<4>(0U), space::global, aligned<scale_line_bytes>);
      } else {
        WARPWISE_UNROLL
        for (int i = 1; i < 4; ++i)
          store_if(line + i * scale_tile_lines >= tile_rows_, words + 4 * line + i, 0U, space::global);
      }
    }
  }

 private:
  static constexpr int padding_step = 8;

  WARPWISE_DEVICE int blocks() const {
    return static_cast<int>(static_cast<unsigned>(columns_ + Scales::block_size - 1) / Scales::block_size);
  }

  WARPWISE_DEVICE bool pads_rows() const {
    return tile_rows_ < scale_tile_rows && line_ < detail::scale_tile_lines;
  }

  int columns_;
  unsigned char* first_;
  /// From one word of the row's scales to the next.
  detail::conditional<is_deep_gemm, std::uint64_t, unsigned> step_ = 0;
  bool has_padding_ = true;
  /// The row's place in its tile, and how many of the tile's rows exist.
  int line_ = 0;
  int tile_rows_ = scale_tile_rows;
  float global_ = 1;
  float inverse_global_ = 1;
};

}  // namespace warpwise
