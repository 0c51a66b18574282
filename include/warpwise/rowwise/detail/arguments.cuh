// The matrices that a shape was given. The host checks them against each other, and the kernel learns which have another shape.
#pragma once

#include <cstdint>
#include <type_traits>

#include <warpwise/core/vec.cuh>
#include <warpwise/host.cuh>

namespace warpwise::detail {

inline constexpr int max_shape_arguments = 16;

/// Tells matrices apart in one comparison. A collision would only let a matrix pass as declared, whose accesses stay within it.
template <class T>
WARPWISE_HOST_DEVICE std::uint32_t fingerprint_of(const matrix<T>& values) {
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
  /// Fails if the matrix overlaps an earlier one, and either is written.
  template <class T>
  status add(const matrix<T>& values, argument_use use) {
    if (count_ == max_shape_arguments) return invalid_argument("a shape was given more than 16 arguments");
    const argument added{
        footprint(values),
        values.data,
        values.rows > 1 ? values.stride : 0,
        sizeof(T),
        !std::is_const_v<T>,
        use == argument_use::by_position && (values.rows <= 1 || values.stride >= values.columns)};
    for (int i = 0; i < count_; ++i)
      if (added.clashes_with(arguments_[i]))
        return invalid_argument(
            "an argument that is written overlaps another, and is not that same matrix in place");
    declared_[count_] = fingerprint_of(values);
    arguments_[count_++] = added;
    return {};
  }

  const declared_matrices& declared() const { return declared_; }

 private:
  struct argument {
    footprint bytes;
    const void* data = nullptr;
    std::int64_t stride = 0;
    int element_bytes = 0;
    bool is_written = false;
    bool may_be_shared = false;

    bool clashes_with(const argument& other) const {
      const bool is_in_place = may_be_shared && other.may_be_shared && data == other.data &&
                               stride == other.stride && element_bytes == other.element_bytes;
      return (is_written || other.is_written) && !is_in_place && bytes.meets(other.bytes);
    }
  };

  argument arguments_[max_shape_arguments]{};
  declared_matrices declared_{};
  int count_ = 0;
};

}  // namespace warpwise::detail
