#pragma once

#include <warpwise/memory/transfer.cuh>

namespace warpwise {
namespace detail {

template <class T>
using fill_value = conditional<is_same<remove_cv<T>, void>, unsigned char, remove_cv<T>>;

/// An int, or a literal 0, which is the only int that converts to a null pointer.
template <class T>
struct fill_size {
  // With nullptr_t, nvcc also takes a const int in a template for one.
  struct literal_zero;

  int bytes = 0;

  WARPWISE_HOST_DEVICE fill_size(const literal_zero*) {
    static_assert(always_false<T>,
                  "warpwise: this fills 0 bytes; write fill(group, destination, value, size)");
  }
  // Wider than an int, and a template, so that it loses to the other.
  template <int = 0>
  WARPWISE_HOST_DEVICE constexpr fill_size(int64_t size) : bytes(static_cast<int>(size)) {}
};

template <class Access, int Alignment, class Value>
WARPWISE_DEVICE void fill_each(int rank, int threads, char* begin, const char* end, const Value& value) {
  constexpr auto size = static_cast<int64_t>(sizeof(Value));
  WARPWISE_NO_UNROLL
  for (int64_t offset = rank * size; offset + size <= end - begin; offset += threads * size) {
    write<Access, Alignment>(always{}, begin + offset, value);
  }
}

template <class... Options, class Group, class T, class Size>
WARPWISE_DEVICE void fill_range(const Group& group, T* destination, fill_value<T> value, Size size) {
  using value_type = fill_value<T>;
  using access = destination_access<Options...>;
  constexpr int element = sizeof(value_type);
  constexpr int alignment = access::template alignment_or<alignof(value_type)>;
  constexpr int element_alignment = power_of_two_factor(element, alignment);
  constexpr int width = max_piece_bytes;
  require_bit_copyable<value_type>();
  if constexpr (is_constant_size<Size>) {
    static_assert(Size::value % element == 0,
                  "warpwise: fill takes a size in bytes that is a multiple of sizeof(T)");
  }

  const auto team = adapt(group);
  const int rank = team.rank();
  const int64_t count = byte_count(size);
  char* begin = destination_bytes(destination);
  char* end = begin + count;
  WARPWISE_DETAIL_ASSERT(count % element == 0, "cannot fill %lld bytes with values of %d bytes", count,
                         element);
  assert_accessible<access, alignment>(count > 0, begin);

  if constexpr (element < width && element_alignment == element) {
    const auto misalignment = static_cast<int>((0 - reinterpret_cast<size_t>(begin)) % width);
    const int64_t head = alignment >= width ? 0 : min<int64_t>(misalignment, count);
    char* body = begin + head;
    char* tail = body + ((count - head) & -width);
    fill_each<access, element>(rank, team.size(), begin, body, value);
    fill_each<access, width>(rank, team.size(), body, tail, repeat<width / element>(value));
    fill_each<access, element>(rank, team.size(), tail, end, value);
  } else {
    fill_each<access, element_alignment>(rank, team.size(), begin, end, value);
  }
}

}  // namespace detail

/// Sets `size` bytes, a multiple of `sizeof(T)`, to copies of `value`, which is a byte if T is `void`.
/// Every thread of the group calls with the same arguments, and it orders nothing. It takes the options of
/// `store`, and writes 16 bytes at a time if T is aligned to its size.
template <class Group, class T, class Size, class... Options,
          detail::require<detail::is_adaptable_group<Group> && !detail::is_same<Size, int>> = 0>
WARPWISE_DEVICE void fill(const Group& group, T* destination, detail::fill_value<T> value, Size size,
                          Options...) {
  detail::fill_range<Options...>(group, destination, value, size);
}

/// The same for a size that is an int. A literal 0 is an error, since it is more likely the value.
template <class Group, class T, class... Options, detail::require<detail::is_adaptable_group<Group>> = 0>
WARPWISE_DEVICE void fill(const Group& group, T* destination, detail::fill_value<T> value,
                          detail::non_deduced<detail::fill_size<T>> size, Options...) {
  detail::fill_range<Options...>(group, destination, value, size.bytes);
}

}  // namespace warpwise
