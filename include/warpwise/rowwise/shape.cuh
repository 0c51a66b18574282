// What `for_each_row` is told of the rows.
#pragma once

#include <cstdint>
#include <type_traits>

#include <warpwise/core/bits.cuh>
#include <warpwise/host.cuh>
#include <warpwise/rowwise/detail/arguments.cuh>

namespace warpwise {

/// The most columns that `for_each_row` takes.
inline constexpr int max_row_length = 1 << 30;

namespace detail {

/// How many elements a thread moves at once: 16 bytes of the widest type, and no more than 8.
WARPWISE_HOST_DEVICE constexpr int piece_width(int element_bytes) { return min(16 / element_bytes, 8); }

/// Where a matrix's rows start, in elements from address 0. Only the last bits matter.
struct row_phase {
  unsigned first = 0;
  unsigned stride = 0;

  /// How many elements come before a row's first aligned piece.
  template <int Width>
  WARPWISE_DEVICE int head_of(std::int64_t row) const {
    return static_cast<int>((0 - first - static_cast<unsigned>(row) * stride) % Width);
  }
};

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
};

struct shape_facts {
  std::int64_t rows;
  std::int64_t columns;
  bool is_in_pieces;
  status checked;
  /// Of a matrix that is written, if there is one, since misaligned stores cost more than loads.
  row_phase phase{};
  bool has_phase = false;
  /// The first matrix that is only read.
  untyped_matrix input{};
  shape_arguments arguments{};
};

template <class T, class... Others>
struct widest_element : type_is<T> {};
template <class T, class Other, class... Rest>
struct widest_element<T, Other, Rest...> : widest_element<T, Rest...> {};
template <class T, class Other, class... Rest>
struct widest_element<T, matrix<Other>, Rest...>
    : widest_element<conditional<(sizeof(Other) > sizeof(T)), Other, T>, Rest...> {};

template <class T, class Other>
constexpr status check_alike(const matrix<T>& first, const Other& other) {
  if constexpr (std::is_pointer_v<Other>) {
    return {};
  } else {
    return require_that(first.rows == other.rows && first.columns == other.columns,
                        "the matrices differ in shape");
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
  template <class Element>
  [[nodiscard]] row_shape with(const matrix<Element>& values) const {
    return given(values, detail::argument_use::by_position).aligned_for(values);
  }

  /// Likewise for one value a column, which nothing that is written may overlap.
  template <class Element>
  [[nodiscard]] row_shape with(Element* per_column) const {
    const matrix<const Element> values{per_column, 1, facts_.columns};
    return beside(values).aligned_for(values);
  }

  /// The same shape, for a formula that accesses this matrix in some other way, such as scales or a table. It is validated, and
  /// may overlap another argument only if neither is written.
  template <class Element>
  [[nodiscard]] row_shape beside(const matrix<Element>& values) const {
    return given(values, detail::argument_use::otherwise);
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

  template <class Element>
  row_shape given(const matrix<Element>& values, detail::argument_use use) const {
    row_shape result = requiring(validate(values));
    if (result.facts_.checked.ok()) result.facts_.checked = result.facts_.arguments.add(values, use);
    return result;
  }

  template <class Element>
  row_shape aligned_for(const matrix<Element>& values) const {
    row_shape result = *this;
    detail::shape_facts& facts = result.facts_;
    facts.is_in_pieces = facts.is_in_pieces && values.columns % width == 0 &&
                         values.is_in_pieces(detail::min<int>(width * sizeof(Element), 16));
    if (values.rows == facts.rows && (!std::is_const_v<Element> || !facts.has_phase)) {
      facts.phase = {static_cast<unsigned>(reinterpret_cast<std::uintptr_t>(values.data) / sizeof(Element)),
                     static_cast<unsigned>(values.stride)};
      facts.has_phase = true;
    }
    if (values.rows == facts.rows && std::is_const_v<Element> && facts.input.element_bytes == 0)
      facts.input = detail::untyped_matrix::of(values);
    return result;
  }
};

/// The shape that all these matrices must have, `with` each of them and any pointers to one value a column.
template <class T, class... Others>
auto shape_of(const matrix<T>& first, Others... others) {
  using element = std::remove_cv_t<typename detail::widest_element<T, Others...>::type>;
  auto shape = row_shape<element>(first.rows, first.columns).with(first);
  ((shape = shape.requiring(detail::check_alike(first, others)).with(others)), ...);
  return shape;
}

}  // namespace warpwise
