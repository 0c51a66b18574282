// Plain and scaled weights in one form.
#pragma once

#include <warpwise/kernels/linear_operands.cuh>

namespace warpwise::kernels::detail {

/// The scale of a row and a slice is `values[(row >> shift) * stride + slice * step]`.
struct weight_scales {
  const float* values = nullptr;
  std::int64_t stride = 0;
  int shift = 0;
  int step = 0;
};

template <class Weight>
struct weight_parts {
  matrix<const Weight> values;
  weight_scales scales{};
};

template <class T>
constexpr void require_product_of() {
  static_assert(std::is_same_v<T, __half> || std::is_same_v<T, __nv_bfloat16>,
                "warpwise: linear takes __half or __nv_bfloat16");
}

/// T is the input's type.
template <class T, class Element>
weight_parts<T> parts_of_weights(const matrix<Element>& weights) {
  require_product_of<T>();
  static_assert(std::is_same_v<std::remove_cv_t<Element>, T>,
                "warpwise: the weights have the input's type, or are channel_scaled or block_scaled fp8");
  return {weights};
}

template <class T, class Fp8>
weight_parts<Fp8> parts_of_weights(const scaled_weights<Fp8>& weights) {
  require_product_of<T>();
  static_assert(std::is_same_v<Fp8, __nv_fp8_e4m3> || std::is_same_v<Fp8, __nv_fp8_e5m2>,
                "warpwise: scaled weights are __nv_fp8_e4m3 or __nv_fp8_e5m2");
  constexpr int block_shift = 7;
  static_assert(1 << block_shift == weight_block_size);
  const auto& [values, scales, is_in_blocks] = weights;
  return {values, {scales.data, scales.stride, is_in_blocks ? block_shift : 0, is_in_blocks ? 1 : 0}};
}

template <class Element, class... Written>
status check_scales(const matrix<Element>&, const Written&...) {
  return {};
}

template <class Fp8, class... Written>
status check_scales(const scaled_weights<Fp8>& weights, const Written&... written) {
  const auto& [values, scales, is_in_blocks] = weights;
  const bool fits = is_in_blocks ? scales.rows == divide_up(values.rows, weight_block_size) &&
                                       scales.columns == divide_up(values.columns, weight_block_size)
                                 : scales.rows == values.rows && scales.columns == 1;
  return first_error({validate(scales),
                      require_that(fits, "there is not one scale for each channel or block of the weights"),
                      require_that(!overlaps(scales, written...), "the output overlaps the scales")});
}

}  // namespace warpwise::kernels::detail
