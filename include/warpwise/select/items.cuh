// What is selected and sorted: items, each a value with an index.
#pragma once

#include <warpwise/collective.cuh>
#include <warpwise/memory.cuh>

namespace warpwise {
namespace detail {

/// An item as one integer, which is larger for the item that ranks first.
using packed_item = int64_t;

inline constexpr int last_index = 0x7fff'ffff;
inline constexpr int least_int = ~last_index;

/// Ranks after every item, and stands where there is none.
inline constexpr packed_item no_item = ~0x7fff'ffff'ffff'ffff;

WARPWISE_DEVICE packed_item pack_key(int key, int index) {
  return bit_cast<packed_item>(vec<int, 2>{index ^ last_index, key});
}
WARPWISE_DEVICE int key_in(packed_item item) { return bit_cast<vec<int, 2>>(item)[1]; }
WARPWISE_DEVICE int index_in(packed_item item) { return bit_cast<vec<int, 2>>(item)[0] ^ last_index; }

template <class T>
WARPWISE_DEVICE packed_item pack(T value, int index) {
  static_assert(has_key<T> && sizeof(T) <= 4,
                "warpwise: selection and sorting take integers and floats of at most 4 bytes");
  return pack_key(ordered_key(value), index);
}

template <class T, int N>
WARPWISE_DEVICE vec<packed_item, N> pack(const vec<T, N>& values, const vec<int, N>& indices) {
  vec<packed_item, N> packed;
  WARPWISE_UNROLL
  for (int i = 0; i < N; ++i) packed[i] = pack(values[i], indices[i]);
  return packed;
}

/// The key of NaN, or of the least integer.
template <class T>
inline constexpr int least_key =
    sizeof(T) == 4 || is_float<T> || is_signed<T> ? least_int >> (32 - 8 * sizeof(T)) : 0;

template <class T>
WARPWISE_DEVICE indexed<T> unpack(packed_item item) {
  return {from_ordered_key<T>(max(key_in(item), least_key<T>)), index_in(item)};
}

template <class T, class Each>
struct item_source {
  Each each;
};

template <class T, int N>
struct held_items {
  const vec<T, N>& values;
  const vec<int, N>& indices;

  template <class Visit>
  WARPWISE_DEVICE void operator()(Visit visit) const {
    WARPWISE_UNROLL
    for (int i = 0; i < N; ++i) visit(values[i], indices[i]);
  }
};

template <class T, int N>
struct held_weighted_items {
  const vec<T, N>& values;
  const vec<int, N>& indices;
  const vec<uint64_t, N>& weights;

  template <class Visit>
  WARPWISE_DEVICE void operator()(Visit visit) const {
    WARPWISE_UNROLL
    for (int i = 0; i < N; ++i) visit(values[i], indices[i], weights[i]);
  }
};

/// Items 0 to `count - 1`, dealt to a group's threads in turn.
template <class At>
struct dealt_items {
  int rank;
  int threads;
  int count;
  At at;

  template <class Visit>
  WARPWISE_DEVICE void operator()(Visit visit) const {
    constexpr int at_once = 4;
    int i = rank;
    // Left to the compiler, the unrolling takes more instructions than a few items do.
    WARPWISE_NO_UNROLL
    for (; i < count - (at_once - 1) * threads; i += at_once * threads) {
      decltype(at(0)) batch[at_once];
      WARPWISE_UNROLL
      for (int j = 0; j < at_once; ++j) batch[j] = at(i + j * threads);
      WARPWISE_UNROLL
      for (const auto& item : batch) visit(item.value, item.index);
    }
    WARPWISE_NO_UNROLL
    for (; i < count; i += threads) {
      const auto item = at(i);
      visit(item.value, item.index);
    }
  }
};

template <class Each>
inline constexpr bool is_held = false;
template <class T, int N>
inline constexpr bool is_held<held_items<T, N>> = true;

template <class Each>
inline constexpr bool is_dealt = false;
template <class At>
inline constexpr bool is_dealt<dealt_items<At>> = true;

/// The group without the scratch that it may carry.
template <class Group>
WARPWISE_DEVICE auto without_scratch(const Group& group) {
  if constexpr (has_scratch<Group>) {
    return static_cast<const typename Group::plain_group&>(group);
  } else {
    return group;
  }
}

/// The caller's part of a group that is in its block.
template <class Group>
WARPWISE_DEVICE auto part_in_block(const Group& group) {
  if constexpr (is_cluster<Group>) {
    return block<>{};
  } else {
    return group;
  }
}

}  // namespace detail

/// Whether `a` ranks before `b`.
template <class T>
WARPWISE_DEVICE bool outranks(const indexed<T>& a, const indexed<T>& b) {
  return detail::pack(a.value, a.index) > detail::pack(b.value, b.index);
}

/// Items that are too many for registers, or differ in number between threads. `each(visit)` calls `visit(T value, int
/// index)` for the caller's items, with an `unsigned long long` weight after them where weights count. It is called several
/// times, by all threads of the group together, and must give the same items every time.
template <class T, class Each>
WARPWISE_DEVICE detail::item_source<T, Each> items(Each each) {
  return {each};
}

/// The `count` items that `at(i)` gives as an `indexed<T>`, for i from 0, to be shared among the group that then selects.
template <class Group, class At, detail::require<detail::is_group<Group>> = 0>
WARPWISE_DEVICE auto items(const Group& group, int count, At at) {
  return items<decltype(at(0).value)>(detail::dealt_items<At>{group.rank(), group.size(), count, at});
}

}  // namespace warpwise
