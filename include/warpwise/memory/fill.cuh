#pragma once

#include <warpwise/memory/transfer.cuh>

namespace warpwise {
namespace detail {

template <class T>
using fill_value = conditional<is_same<remove_cv<T>, void>, unsigned char, remove_cv<T>>;

template <class Access, int Alignment, class Value>
WARPWISE_DEVICE void fill_each(int rank, int threads, char* begin, const char* end, const Value& value) {
  constexpr auto size = static_cast<int64_t>(sizeof(Value));
  WARPWISE_NO_UNROLL
  for (int64_t offset = rank * size; offset + size <= end - begin; offset += threads * size) {
    write<Access, Alignment>(always{}, begin + offset, value);
  }
}

}  // namespace detail

/// Sets `size` bytes, a multiple of `sizeof(T)`, to copies of `value`, which is a byte if T is `void`.
/// Every thread of the group calls with the same arguments, and it orders nothing. It takes the options of
/// `store`, and writes 16 bytes at a time if T is aligned to its size.
template <class Group, class T, class Size, class... Options,
          detail::require<detail::is_adaptable_group<Group>> = 0>
WARPWISE_DEVICE void fill(const Group& group, T* destination, detail::fill_value<T> value, Size size,
                          Options...) {
  using value_type = detail::fill_value<T>;
  using access = detail::destination_access<Options...>;
  constexpr int element = sizeof(value_type);
  constexpr int alignment = access::template alignment_or<alignof(value_type)>;
  constexpr int element_alignment = detail::power_of_two_factor(element, alignment);
  constexpr int width = detail::max_piece_bytes;
  detail::require_bit_copyable<value_type>();
  if constexpr (detail::is_constant_size<Size>) {
    static_assert(Size::value % element == 0,
                  "warpwise: fill takes a size in bytes that is a multiple of sizeof(T)");
  }

  const auto team = detail::adapt(group);
  const int rank = team.rank();
  const detail::int64_t count = detail::byte_count(size);
  char* begin = detail::destination_bytes(destination);
  char* end = begin + count;
  WARPWISE_DETAIL_ASSERT(count % element == 0, "cannot fill %lld bytes with values of %d bytes", count,
                         element);
  detail::assert_accessible<access, alignment>(count > 0, begin);

  if constexpr (element < width && element_alignment == element) {
    const auto misalignment = static_cast<int>((0 - reinterpret_cast<detail::size_t>(begin)) % width);
    const detail::int64_t head = alignment >= width ? 0 : detail::min<detail::int64_t>(misalignment, count);
    char* body = begin + head;
    char* tail = body + ((count - head) & -width);
    detail::fill_each<access, element>(rank, team.size(), begin, body, value);
    detail::fill_each<access, width>(rank, team.size(), body, tail, repeat<width / element>(value));
    detail::fill_each<access, element>(rank, team.size(), tail, end, value);
  } else {
    detail::fill_each<access, element_alignment>(rank, team.size(), begin, end, value);
  }
}

}  // namespace warpwise
