// How a block that has a row to itself reads the row in pieces, and stores a result as it is or quantised. The kernels that choose
// their rows at run time use this in the place of a formula.
#pragma once

#include <warpwise/kernels/detail/launching.cuh>
#include <warpwise/kernels/detail/quantized_types.cuh>

namespace warpwise::kernels::detail {

/// N adjacent columns of a row, of which `count` exist if that is less than N.
template <int N>
struct row_piece {
  int index;
  int count;

  /// Columns that do not exist are zero. A row may have any alignment, and its address is the same in all the block's threads.
  template <class T>
  WARPWISE_DEVICE auto load(T* row) const {
    using element = std::remove_cv_t<T>;
    return is_aligned(row)
               ? load_first<N>(count, row + index * N, element{}, space::global, aligned<alignment<T>>)
               : load_first<N>(count, row + index * N, element{}, space::global, aligned<sizeof(T)>);
  }

  template <class T>
  WARPWISE_DEVICE void store(T* row, const vec<T, N>& values) const {
    if (is_aligned(row)) {
      store_first(count, row + index * N, values, space::global, aligned<alignment<T>>);
    } else {
      store_first(count, row + index * N, values, space::global, aligned<sizeof(T)>);
    }
  }

 private:
  template <class T>
  static constexpr int alignment = min<int>(N * sizeof(T), 16);

  template <class T>
  WARPWISE_DEVICE static bool is_aligned(T* row) {
    return reinterpret_cast<std::uintptr_t>(row) % alignment<T> == 0;
  }
};

/// Deals a row's pieces out to the block's threads, always in the same way. So a thread reads back only what it has stored itself.
/// Whole warps call `action`, some of their lanes with a piece that has no columns.
template <int N, class Action>
WARPWISE_DEVICE void for_own_pieces(int columns, Action action) {
  WARPWISE_NO_UNROLL
  for (int i = static_cast<int>(threadIdx.x); i / warp_size * warp_size * N < columns;
       i += static_cast<int>(blockDim.x))
    action(row_piece<N>{i, columns - i * N});
}

/// As `check_same_shape`, where `out` may be of fp4.
template <class Value, class T>
status check_same_values(const matrix<Value>& out, const matrix<T>& in) {
  return require_that(out.rows == in.rows && value_columns(out) == in.columns,
                      "the matrices differ in shape");
}

template <class T>
struct plain_rows {
  matrix<T> values;

  /// `result_of(piece)` computes a piece of the row, in f32.
  template <int N, class Block, class Result>
  WARPWISE_DEVICE void store(Block&, std::int64_t row, Result result_of) const {
    for_own_pieces<N>(static_cast<int>(values.columns), [&](row_piece<N> piece) {
      piece.store(values.row(row), convert<T>(result_of(piece)));
    });
  }
};

/// All kinds of scales of f32 share one kernel, since a branch costs little beside a row's other work.
template <class Fp8>
class fp8_rows {
 public:
  fp8_rows(const matrix<Fp8>& out, const group_scales& scales)
      : values(out), scales_(scales.values), rounding_(scales.rounding), layout_(scales.layout) {}
  fp8_rows(const matrix<Fp8>& out, const matrix<float>& scales) : fp8_rows(out, group_scales{scales}) {}
  fp8_rows(const matrix<Fp8>& out, const row_scales& scales)
      : values(out), scales_(memory_of(scales, out)), rounding_(scales.rounding), is_by_groups_(false) {}
  fp8_rows(const matrix<Fp8>& out, const tensor_scale& scale)
      : values(out), given_scale_(scale.value), is_by_groups_(false) {}

  template <int N, class Block, class Result>
  WARPWISE_DEVICE void store(Block& block, std::int64_t row, Result result_of) const {
    constexpr int group_lanes = fp8_group_size / N;
    float scale = is_by_groups_ ? 0 : scale_of_row<N>(block, row, result_of);
    for_own_pieces<N>(static_cast<int>(values.columns), [&](row_piece<N> piece) {
      vec<float, N> results = result_of(piece);
      if (is_by_groups_) {
        const lanes<group_lanes> group{whole_warp};
        scale = fp8_scale<Fp8>(reduce(group, largest(results, 0), op::max), rounding_);
        if (group.rank() == 0 && piece.count > 0) *group_scale(row, piece.index / group_lanes) = scale;
      }
      const float inverse = __frcp_rn(scale);
      WARPWISE_UNROLL
      for (float& each : results) each *= inverse;
      piece.store(values.row(row), convert<Fp8>(results));
    });
  }

  matrix<Fp8> values;

 private:
  template <int N>
  WARPWISE_DEVICE static float largest(const vec<float, N>& results, float so_far) {
    WARPWISE_UNROLL
    for (const float each : results) so_far = fmaxf(so_far, finite_magnitude(each));
    return so_far;
  }

  template <int N, class Block, class Result>
  WARPWISE_DEVICE float scale_of_row(Block& block, std::int64_t row, Result result_of) const {
    if (given_scale_ != nullptr) return *given_scale_;
    float magnitude = 0;
    for_own_pieces<N>(static_cast<int>(values.columns),
                      [&](row_piece<N> piece) { magnitude = largest(result_of(piece), magnitude); });
    const float scale = fp8_scale<Fp8>(reduce(block, magnitude, op::max), rounding_);
    if (block.rank() == 0) scales_.data[row] = scale;
    return scale;
  }

  WARPWISE_DEVICE float* group_scale(std::int64_t row, int group) const {
    if (layout_ == scale_layout::row_major) return scales_.row(row) + group;
    // Plain column-major scales are a batch of one matrix.
    const auto height = static_cast<unsigned>(scales_.columns), own = static_cast<unsigned>(row);
    const std::int64_t groups = (values.columns + fp8_group_size - 1) / fp8_group_size;
    return scales_.row(own / height * groups + group) + own % height;
  }

  matrix<float> scales_;
  const float* given_scale_ = nullptr;
  scale_rounding rounding_ = scale_rounding::none;
  scale_layout layout_ = scale_layout::row_major;
  bool is_by_groups_ = true;
};

template <class Value, class Scales>
struct block_scaled_rows {
  matrix<Value> values;
  Scales scales;

  template <int N, class Block, class Result>
  WARPWISE_DEVICE void store(Block&, std::int64_t row, Result result_of) const {
    constexpr int block_lanes = Scales::block_size / N, elements = is_fp4<Value> ? N / 2 : N;
    const auto columns = static_cast<int>(value_columns(values));
    const block_scaler<Value, Scales> scaler(scales, row, values.rows, columns);
    for_own_pieces<N>(columns, [&](row_piece<N> piece) {
      vec<float, N> results = result_of(piece);
      float largest = 0;
      WARPWISE_UNROLL
      for (const float each : results) largest = scaler.maximum()(largest, scaler.magnitude(each));
      const lanes<block_lanes> group{whole_warp};
      const block_scale scale = scaler.scale_of(reduce(group, largest, scaler.maximum()));
      scaler.store_scale_if(group.rank() == 0 && piece.count > 0, piece.index / block_lanes, scale.bits);
      WARPWISE_UNROLL
      for (float& each : results) each *= scale.inverse;
      row_piece<elements>{piece.index, piece.count / (N / elements)}.store(values.row(row),
                                                                           convert<Value>(results));
      if (scaler.pads()) scaler.pad(piece.index * N);
    });
  }
};

template <class Value, class Scales>
auto quantized_rows(const matrix<Value>& out, const Scales& scales) {
  if constexpr (are_block_scales<Scales>) {
    return block_scaled_rows<Value, Scales>{out, scales};
  } else {
    return fp8_rows<Value>(out, scales);
  }
}

}  // namespace warpwise::kernels::detail
