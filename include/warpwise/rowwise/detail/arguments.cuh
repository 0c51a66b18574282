// The matrices that a shape was given. The host checks them against each other, and the kernel learns which have another shape.
#pragma once

#include <cstdint>
#include <type_traits>

#include <warpwise/core/vec.cuh>
#include <warpwise/host.cuh>

namespace warpwise::detail {

inline constexpr int max_shape_arguments = 16;

/// Tells matrices apart in one comparison. A collision would only let a matrix pass as declared, whose accesses stay within it.
template <class Matrix>
WARPWISE_HOST_DEVICE std::uint32_t fingerprint_of(const Matrix& values) {
  return static_cast<std::uint32_t>(reinterpret_cast<std::uintptr_t>(values.data)) +
         static_cast<std::uint32_t>(values.rows) * 0x9e37'79b1U +
         static_cast<std::uint32_t>(values.columns) * 0x85eb'ca77U;
}

using declared_matrices = vec<std::uint32_t, max_shape_arguments>;

/// How a formula reaches an argument's elements.
enum class argument_use {
  /// The thread that has a row and column accesses the element of that row and column, so such matrices may be one and the same.
  by_position,
  otherwise
};

class shape_arguments {
 public:
  constexpr shape_arguments() = default;
  ~shape_arguments() = default;

  /// A shape is copied for each argument that it is given, so a copy leaves out the places that are not in use.
  constexpr shape_arguments(const shape_arguments& other) { *this = other; }

  // NOLINTNEXTLINE(bugprone-unhandled-self-assignment): copying each member onto itself is harmless.
  constexpr shape_arguments& operator=(const shape_arguments& other) {
    for (int i = 0; i < other.count_; ++i) places_[i] = other.places_[i];
    declared_ = other.declared_;
    count_ = other.count_;
    return *this;
  }

  /// Fails if the matrix overlaps an earlier one, and either is written.
  template <class Matrix>
  status add(const Matrix& values, argument_use use) {
    using element = typename Matrix::element_type;
    if (count_ == max_shape_arguments) return invalid_argument("a shape was given more than 16 arguments");
    const argument added{
        footprint(values),         values.data,
        spacing_of(values),        sizeof(element),
        !std::is_const_v<element>, use == argument_use::by_position && has_rows_apart(values)};
    for (int i = 0; i < count_; ++i)
      if (added.clashes_with(places_[i].used))
        return invalid_argument(
            "an argument that is written overlaps another, and is not that same matrix in place");
    declared_[count_] = fingerprint_of(values);
    places_[count_++] = place(added);
    return {};
  }

  const declared_matrices& declared() const { return declared_; }

 private:
  /// Matrices with the same first element and spacing have the same rows.
  struct spacing {
    std::int64_t stride;
    std::int64_t heads;
    std::int64_t token_stride;

    bool operator==(const spacing& other) const {
      return stride == other.stride && heads == other.heads && token_stride == other.token_stride;
    }
  };

  template <class T>
  static spacing spacing_of(const matrix<T>& values) {
    return {values.rows > 1 ? values.stride : -1, 0, 0};
  }

  template <class T>
  static spacing spacing_of(const head_matrix<T>& values) {
    if (values.heads == 1) return spacing_of(values.first_heads());
    if (values.is_even()) return {values.stride, 0, 0};
    return {values.stride, values.heads, values.token_stride};
  }

  template <class T>
  static bool has_rows_apart(const matrix<T>& values) {
    return values.rows <= 1 || values.stride >= values.columns;
  }

  template <class T>
  static bool has_rows_apart(const head_matrix<T>& values) {
    return has_rows_apart(values.first_token()) && has_rows_apart(values.first_heads());
  }

  struct argument {
    footprint bytes;
    const void* data = nullptr;
    spacing rows{};
    int element_bytes = 0;
    bool is_written = false;
    bool may_be_shared = false;

    bool clashes_with(const argument& other) const {
      const bool is_in_place = may_be_shared && other.may_be_shared && data == other.data &&
                               rows == other.rows && element_bytes == other.element_bytes;
      return (is_written || other.is_written) && !is_in_place && bytes.meets(other.bytes);
    }
  };

  union place {
    char unused;
    argument used;

    constexpr place() : unused() {}
    constexpr explicit place(const argument& given) : used(given) {}
  };

  place places_[max_shape_arguments];
  declared_matrices declared_{};
  int count_ = 0;
};

}  // namespace warpwise::detail
