// Moving values between the lanes of a group inside one warp. These order no memory. Each costs one shuffle for every
// four bytes; `masked_lanes` adds a search for the lane.
#pragma once

#include <warpwise/group.cuh>

namespace warpwise {
namespace detail {

template <class Group, class = void>
inline constexpr bool is_lane_group = false;
template <class Group>
inline constexpr bool is_lane_group<Group, void_t<decltype(declval<const Group&>().callers())>> = true;

template <class Group>
WARPWISE_HOST_DEVICE constexpr void require_lanes() {
  static_assert(is_lane_group<Group>,
                "warpwise: this verb takes a group inside one warp: lanes, masked_lanes or warp");
}

template <class T>
using words_of = vec<uint32_t, (sizeof(T) + 3) / 4>;

template <class T>
WARPWISE_DEVICE words_of<T> to_words(const T& value) {
  require_bit_copyable<T>();
  words_of<T> words{};
  insert_bytes<0>(words, value);
  return words;
}

template <class T, class Move>
WARPWISE_DEVICE T move_words(const T& value, Move move) {
  words_of<T> words = to_words(value);
  WARPWISE_UNROLL
  for (int i = 0; i < words.size(); ++i) words[i] = move(words[i]);
  return extract_bytes<T, 0>(words);
}

template <class T>
WARPWISE_DEVICE T from_lane(lane_mask callers, const T& value, int lane) {
  return move_words(value, [&](uint32_t word) { return isa::shuffle_index(callers, word, lane, 0); });
}

/// From a rank that may not exist, in which case the caller keeps its own value.
template <class T>
WARPWISE_DEVICE T from_rank(const masked_lanes& group, const T& value, int rank) {
  return from_lane(group.mask(), value,
                   rank >= 0 && rank < group.size() ? isa::nth_lane(group.mask(), rank) : lane_id());
}

template <class Group>
WARPWISE_DEVICE void assert_in_group([[maybe_unused]] const Group& group, int rank) {
  WARPWISE_DETAIL_ASSERT(rank >= 0 && rank < group.size(), "a group of %d threads has no rank or distance %d",
                         group.size(), rank);
}

}  // namespace detail

/// `first ? a : b` with no branch. Given that on both sides of a shuffle, the compiler branches, and puts a copy of the shuffle in
/// each arm, which is twenty times slower.
template <class T>
WARPWISE_DEVICE T choose(unsigned first, const T& a, const T& b) {
  detail::words_of<T> words = detail::to_words(a);
  const detail::words_of<T> others = detail::to_words(b);
  WARPWISE_UNROLL
  for (int i = 0; i < words.size(); ++i) words[i] = isa::select(first, words[i], others[i]);
  return detail::extract_bytes<T, 0>(words);
}

/// The `value` of the thread of `rank`, which each caller may choose differently.
template <class Group, class T, detail::require<detail::is_group<Group>> = 0>
WARPWISE_DEVICE T shuffle(const Group& group, T value, int rank) {
  detail::require_lanes<Group>();
  detail::assert_in_group(group, rank);
  if constexpr (!detail::is_lane_group<Group>) {
    return value;
  } else if constexpr (Group::static_size == dynamic_size) {
    return detail::from_rank(group, value, rank);
  } else {
    constexpr int kept = (warp_size - 1) & ~((Group::static_size - 1) * Group::stride);
    return detail::move_words(value, [&](unsigned word) {
      return isa::shuffle_index(group.callers(), word, rank * Group::stride, kept);
    });
  }
}

/// The `value` of the thread of rank `group.rank() ^ bits`; the caller's own if a `masked_lanes` has no such rank.
template <class Group, class T, detail::require<detail::is_group<Group>> = 0>
WARPWISE_DEVICE T shuffle_xor(const Group& group, T value, int bits) {
  detail::require_lanes<Group>();
  if constexpr (!detail::is_lane_group<Group>) {
    return value;
  } else if constexpr (Group::static_size == dynamic_size) {
    return detail::from_rank(group, value, group.rank() ^ bits);
  } else {
    detail::assert_in_group(group, bits);
    return detail::move_words(
        value, [&](unsigned word) { return isa::shuffle_xor(group.callers(), word, bits * Group::stride); });
  }
}

/// The `value` of the thread `distance` ranks below; the caller's own if there is none. `distance` is below the size.
template <class Group, class T, detail::require<detail::is_group<Group>> = 0>
WARPWISE_DEVICE T shuffle_up(const Group& group, T value, int distance) {
  detail::require_lanes<Group>();
  if constexpr (!detail::is_lane_group<Group>) {
    return value;
  } else if constexpr (Group::static_size == dynamic_size) {
    return detail::from_rank(group, value, group.rank() - distance);
  } else {
    detail::assert_in_group(group, distance);
    return detail::move_words(value, [&](unsigned word) {
      return isa::shuffle_up(group.callers(), word, distance * Group::stride,
                             Group::static_size * Group::stride);
    });
  }
}

/// The same from `distance` ranks above.
template <class Group, class T, detail::require<detail::is_group<Group>> = 0>
WARPWISE_DEVICE T shuffle_down(const Group& group, T value, int distance) {
  detail::require_lanes<Group>();
  if constexpr (!detail::is_lane_group<Group>) {
    return value;
  } else if constexpr (Group::static_size == dynamic_size) {
    return detail::from_rank(group, value, group.rank() + distance);
  } else {
    detail::assert_in_group(group, distance);
    return detail::move_words(value, [&](unsigned word) {
      return isa::shuffle_down(group.callers(), word, distance * Group::stride,
                               Group::static_size * Group::stride);
    });
  }
}

}  // namespace warpwise
