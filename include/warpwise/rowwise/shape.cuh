// What `for_each_row` is told of the rows.
#pragma once

#include <cstdint>
#include <type_traits>

#include <warpwise/core/bits.cuh>
#include <warpwise/host.cuh>
#include <warpwise/rowwise/detail/arguments.cuh>
#include <warpwise/rowwise/scales.cuh>

namespace warpwise {

/// The most columns that `for_each_row` takes.
inline constexpr int max_row_length = 1 << 30;

namespace detail {

/// How many elements a thread moves at once: 16 bytes of the widest type, and no more than 8.
WARPWISE_HOST_DEVICE constexpr int piece_width(int element_bytes) { return min(16 / element_bytes, 8); }

template <class T, class = void>
inline constexpr bool is_matrix = false;
/// A `matrix` or a `head_matrix`.
template <class T>
inline constexpr bool is_matrix<T, void_t<typename T::element_type, decltype(T::stride)>> = true;

template <class Matrix>
using if_matrix = require<is_matrix<Matrix>>;

/// A matrix of any type.
struct untyped_matrix {
  const char* data = nullptr;
  std::int64_t rows = 0;
  /// In elements.
  std::int64_t stride = 0;
  int columns = 0;
  /// 0 where there is no matrix.
  int element_bytes = 0;

  template <class T>
  WARPWISE_HOST_DEVICE static untyped_matrix of(const matrix<T>& values) {
    return {reinterpret_cast<const char*>(values.data), values.rows, values.stride,
            static_cast<int>(values.columns), sizeof(T)};
  }

  /// Heads that are unevenly spaced count as no matrix.
  template <class T>
  WARPWISE_HOST_DEVICE static untyped_matrix of(const head_matrix<T>& values) {
    return {reinterpret_cast<const char*>(values.data), values.rows, values.stride,
            static_cast<int>(values.columns), values.is_even() ? static_cast<int>(sizeof(T)) : 0};
  }
};

struct shape_facts {
  std::int64_t rows;
  std::int64_t columns;
  bool is_in_pieces;
  status checked;
  /// The first matrix that is only read.
  untyped_matrix input{};
  shape_arguments arguments{};
  /// How many matrices that are only read have a row of their own for each row.
  int input_count = 0;
};

template <class T, class... Others>
struct widest_element : type_is<T> {};
template <class T, class Other, class... Rest>
struct widest_element<T, Other*, Rest...> : widest_element<T, Rest...> {};
template <class T, class Matrix, class... Rest>
struct widest_element<T, Matrix, Rest...>
    : widest_element<
          conditional<(sizeof(typename Matrix::element_type) > sizeof(T)), typename Matrix::element_type, T>,
          Rest...> {};

template <class Matrix, class Other>
constexpr status check_alike(const Matrix& first, const Other& other) {
  if constexpr (std::is_pointer_v<Other>) {
    return {};
  } else {
    return require_that(first.rows == other.rows && value_columns(first) == value_columns(other),
                        "the matrices differ in shape");
  }
}

template <class Shape, class First, class... Rest>
Shape with_each(const Shape& shape, const First& first, const Rest&... rest) {
  if constexpr (sizeof...(Rest) == 0) {
    return shape.with(first);
  } else {
    return with_each(shape.with(first), rest...);
  }
}

}  // namespace detail

/// So many rows and columns, mostly of T. A lower MostColumns refuses longer rows, and saves compiling their kernels.
template <class T, int MostColumns = max_row_length, bool IsComplete = false>
class row_shape {
  static_assert(detail::is_power_of_two(sizeof(T)) && sizeof(T) <= 8,
                "warpwise: a row's elements have 1, 2, 4 or 8 bytes");
  static_assert(MostColumns >= 1 && MostColumns <= max_row_length, "warpwise: MostColumns is from 1 to 2^30");

 public:
  /// Prefer `shape_of`, which also learns the matrices' alignment.
  constexpr row_shape(std::int64_t rows, std::int64_t columns)
      : facts_{rows, columns, columns % width == 0, {}} {}

  /// The same shape, for a formula that loads or stores this matrix, which may have other rows and columns than the shape. It is
  /// validated, and the launch suits its alignment. A matrix counts as written unless its elements are const. One that is written
  /// may be the same as another, in place, but must not overlap any in another way.
  template <class Matrix, detail::if_matrix<Matrix> = 0>
  [[nodiscard]] row_shape with(const Matrix& values) const {
    // A byte of fp4 holds two columns, so it is never the same element as another matrix's.
    constexpr bool is_fp4 = detail::is_packed<std::remove_cv_t<typename Matrix::element_type>>;
    return given(values, is_fp4 ? detail::argument_use::otherwise : detail::argument_use::by_position, true);
  }

  /// Likewise for one value a column, which nothing that is written may overlap.
  template <class Element>
  [[nodiscard]] row_shape with(Element* per_column) const {
    return with_indexed(matrix<const Element>{per_column, 1, facts_.columns});
  }

  /// The same shape, for a formula that uses `load_at` or `store_at` on this matrix. Unlike with `with`, the matrix may be another
  /// argument too only if neither is written.
  template <class Matrix, detail::if_matrix<Matrix> = 0>
  [[nodiscard]] row_shape with_indexed(const Matrix& values) const {
    return given(values, detail::argument_use::otherwise, true);
  }

  /// The same shape, for a formula that accesses this matrix in some other way, such as scales or a table. It is validated, and
  /// may overlap another argument only if neither is written.
  template <class Matrix, detail::if_matrix<Matrix> = 0>
  [[nodiscard]] row_shape beside(const Matrix& values) const {
    return given(values, detail::argument_use::otherwise, false);
  }

  /// The same shape, but `for_each_row` returns this status, unless it is ok or an earlier one is not.
  [[nodiscard]] constexpr row_shape requiring(status check) const {
    row_shape result = *this;
    result.facts_.checked = first_error({facts_.checked, check});
    return result;
  }

  /// A promise that the formula accesses nothing less aligned than what the shape was given, and no matrix with fewer rows
  /// or columns than it needs. Its kernel then does not look at each row's address or each matrix's shape, which makes it smaller and a little quicker.
  [[nodiscard]] constexpr auto and_no_other() const {
    row_shape<T, MostColumns, true> result(0, 0);
    result.facts_ = facts_;
    return result;
  }

  detail::shape_facts facts_;  ///< Internal.

 private:
  static constexpr int width = detail::piece_width(sizeof(T));

  template <class Matrix>
  row_shape given(const Matrix& values, detail::argument_use use, bool moves_in_pieces) const {
    row_shape result = requiring(validate(values));
    if (result.facts_.checked.ok()) result.facts_.checked = result.facts_.arguments.add(values, use);
    if (moves_in_pieces) result.align_for(values);
    return result;
  }

  template <class Matrix, class Element = typename Matrix::element_type>
  void align_for(const Matrix& values) {
    constexpr int elements = detail::is_packed<std::remove_cv_t<Element>> ? width / 2 : width;
    facts_.is_in_pieces = facts_.is_in_pieces && values.columns % elements == 0 &&
                          values.is_in_pieces(detail::min<int>(elements * sizeof(Element), 16));
    if (values.rows != facts_.rows || !std::is_const_v<Element>) return;
    if (facts_.input.element_bytes == 0) facts_.input = detail::untyped_matrix::of(values);
    if (values.stride != 0) ++facts_.input_count;
  }
};

/// The shape that all these matrices must have, `with` each of them and any pointers to one value a column. A matrix of fp4 has half the columns.
template <class Matrix, class... Others, detail::if_matrix<Matrix> = 0>
auto shape_of(const Matrix& first, Others... others) {
  using element = std::remove_cv_t<typename detail::widest_element<char, Matrix, Others...>::type>;
  auto shape = row_shape<element>(first.rows, value_columns(first)).with(first);
  if constexpr (sizeof...(Others) == 0) {
    return shape;
  } else {
    return detail::with_each(shape.requiring(first_error({detail::check_alike(first, others)...})),
                             others...);
  }
}

}  // namespace warpwise
