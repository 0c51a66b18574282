// Where a formula's result goes: to a matrix as it is, or to fp8 and its scales.
#pragma once

#include <warpwise/rowwise.cuh>

namespace warpwise::kernels::detail {

template <class Matrix>
struct plain_output {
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

template <class Fp8, class Scales>
struct quantized_output {
  matrix<Fp8> values;
  Scales scales;

  template <class Shape>
  Shape add_scales(const Shape& shape) const {
    return shape.requiring(validate(scales, values)).beside(memory_of(scales, values));
  }

  template <class Row, class Values>
  WARPWISE_DEVICE void store(const Row& row, const Values& result) const {
    row.store_quantized(values, scales, result);
  }
};

}  // namespace warpwise::kernels::detail
