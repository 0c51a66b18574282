// What the code that is generated from a Python formula needs beside the library.
#pragma once

#include <warpwise/rowwise.cuh>

#include "export.cuh"

namespace warpwise::detail::operators {

/// Python rounds a quotient down, where C++ rounds it toward zero.
template <class A, class B>
WARPWISE_DEVICE auto floor_divide(A a, B b) {
  return a / b - (a % b != 0 && (a < 0) != (b < 0));
}

/// A remainder has the sign of the divisor.
template <class Number>
WARPWISE_DEVICE Number like_divisor(Number remainder, Number divisor) {
  return remainder != 0 && (remainder < 0) != (divisor < 0) ? remainder + divisor : remainder;
}

/// The remainder is exact, so the quotient of what is left is nearly whole.
WARPWISE_DEVICE float floor_divide_floats(float a, float b) {
  return b == 0 ? a / b : rintf((a - like_divisor(fmodf(a, b), b)) / b);
}

/// An index outside the table gives 0.
template <class T>
WARPWISE_DEVICE T element_or_zero(const matrix<const T>& table, std::int64_t index) {
  return load_or(index >= 0 && index < table.rows, table.row(index), T{}, space::global);
}

/// A number as the values of a row.
template <class Row, class Number>
WARPWISE_DEVICE auto in_every_column(const Row& row, Number number) {
  return repeat<decltype(row.columns())::size()>(number);
}

}  // namespace warpwise::detail::operators
