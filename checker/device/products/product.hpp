// Products of matrices, which the CPU computes in place of cuBLAS. Each is work in a stream, like a copy.
#pragma once

#include <optional>
#include <variant>

#include "device/platform.hpp"

namespace checker::device {

/// A batch of matrices in the program's memory. Strides count elements, and a stride of 0 repeats one.
struct strided_matrix {
  machine::u64 address = 0;
  ptx::type element;
  machine::s64 row_stride = 0;
  machine::s64 column_stride = 0;
  machine::s64 batch_stride = 0;
  /// At the address is a pointer to each matrix, which is read only when the product runs.
  bool is_pointer_array = false;

  strided_matrix transposed() const {
    return {address, element, column_stride, row_stride, batch_stride, is_pointer_array};
  }
};

/// The same number for each element of the result, or a matrix of the result's shape.
using factor = std::variant<double, strided_matrix>;

enum class activation { none, relu, gelu };

/// result = result_scale * activation(scales * (left right) + addend_scale * addend + bias)
struct product {
  machine::s64 rows = 0;
  machine::s64 columns = 0;
  machine::s64 terms = 0;
  machine::s64 batches = 1;
  strided_matrix left;
  strided_matrix right;
  /// As in BLAS, it is not read where its scale is 0.
  strided_matrix addend;
  strided_matrix result;
  std::vector<factor> scales = {};
  factor addend_scale = 0.0;
  factor bias = 0.0;
  device::activation activation = activation::none;
  factor result_scale = 1.0;
  /// A column of bytes that cuBLAS is free to overwrite, so that all of it counts as written.
  strided_matrix workspace = {};
  machine::s64 workspace_bytes = 0;

  void use_workspace(machine::u64 address, std::size_t bytes) {
    workspace = {address, {ptx::type_kind::unsigned_integer, 8}, 1};
    workspace_bytes = address != 0 ? static_cast<machine::s64>(bytes) : 0;
  }
};

/// `name` is what findings call it. An operand that is out of bounds is a finding, and then nothing is computed.
void multiply(platform& p, stream& on, std::string name, product what);

}  // namespace checker::device
