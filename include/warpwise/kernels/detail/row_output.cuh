// Where a formula's result goes: to a matrix as it is, or to fp8 or fp4 and its scales.
#pragma once

#include <warpwise/kernels/detail/quantized_types.cuh>
#include <warpwise/rowwise.cuh>

namespace warpwise::kernels::detail {

template <class Matrix>
struct plain_output {
  static constexpr bool is_quantized = false, has_fp4 = false;

  Matrix values;

  template <class Shape>
  static Shape add_scales(const Shape& shape) {
    return shape;
  }

  template <class Row, class Values>
  WARPWISE_DEVICE void store(const Row& row, const Values& result) const {
    row.store(values, result);
  }
};

template <class Value, class Scales>
struct quantized_output {
  static constexpr bool is_quantized = true, has_fp4 = is_fp4<Value>;

  matrix<Value> values;
  Scales scales;

  template <class Shape>
  Shape add_scales(const Shape& shape) const {
    Shape result = shape.requiring(validate(scales, values)).beside(memory_of(scales, values));
    if constexpr (std::is_same_v<Scales, nvfp4_scales>) {
      return result.beside(global_scale_of(scales));
    } else {
      return result;
    }
  }

  template <class Row, class Values>
  WARPWISE_DEVICE void store(const Row& row, const Values& result) const {
    row.store_quantized(values, scales, result);
  }
};

template <class Fp4, class Scales>
quantized_output<Fp4, Scales> fp4_output(const matrix<Fp4>& values, const Scales& scales) {
  require_fp4<Fp4, Scales>();
  return {values, scales};
}

}  // namespace warpwise::kernels::detail
