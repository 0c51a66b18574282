// Prefix scans in rank order, for any associative operation. Scratch and barriers are as for `reduce`.
#pragma once

#include <warpwise/collective/reduce.cuh>

namespace warpwise {

/// What a scan returns when asked `with_total`. The total is that of the group's values, without any initial one.
template <class T>
struct scanned {
  T value;  ///< The caller's result.
  T total;  ///< Of the whole group, without any initial value.
};

namespace detail {

struct total_tag {};

template <class T>
struct initial_value {
  T value;
};

template <class T>
inline constexpr bool is_initial = false;
template <class T>
inline constexpr bool is_initial<initial_value<T>> = true;

/// The values before a thread, of which there may be none.
template <class T>
struct prefix {
  T value;
  bool exists;

  template <class Op>
  WARPWISE_DEVICE T before(const T& later, const Op& op) const {
    return exists ? combine(op, value, later) : later;
  }

  template <class Op>
  WARPWISE_DEVICE prefix then(const T& later, const Op& op) const {
    return {before(later, op), true};
  }

  template <class Option>
  WARPWISE_DEVICE void start_from(const Option& option) {
    if constexpr (is_initial<Option>) *this = {static_cast<T>(option.value), true};
  }
};

template <class T>
struct lane_scan {
  T inclusive;
  prefix<T> exclusive;
  T total;
};

template <bool Exclusive, bool WantsTotal, class Group, class T, class Op>
WARPWISE_DEVICE lane_scan<T> scan_in_warp(const Group& group, const T& value, const Op& op) {
  const T inclusive = scan_lanes(group, value, op);
  lane_scan<T> result{inclusive, {inclusive, group.rank() != 0}, inclusive};
  if constexpr (Exclusive && Group::static_size != 1)
    result.exclusive.value = shuffle_up(group, inclusive, 1);
  if constexpr (WantsTotal) result.total = from_last_rank(group, inclusive);
  return result;
}

template <bool Exclusive>
struct lane_scanner {
  template <class Group, class T, class Op>
  WARPWISE_DEVICE lane_scan<T> operator()(const Group& group, const T& value, const Op& op) const {
    return scan_in_warp<Exclusive, false>(group, value, op);
  }
};

/// Adds the slots before `own` to `earlier`, and returns the total of all if it is wanted.
template <bool WantsTotal, class T, class Slot, class Op>
WARPWISE_DEVICE T scan_slots(int own, int count, Slot slot, const Op& op, prefix<T>& earlier) {
  T total = slot(0);
  prefix<T> before{total, false};
  for (int i = 1; i < (WantsTotal ? count : own + 1); ++i) {
    if (i == own) before = {total, true};
    if (WantsTotal || i < own) total = combine(op, total, slot(i));
  }
  if (before.exists) earlier = earlier.then(before.value, op);
  return total;
}

template <bool Exclusive, class Group, class T, class Op, class... Options>
WARPWISE_DEVICE auto scan(const Group& group, const T& value, const Op& op, Options&... options) {
  static_assert(
      ((is_scratch<Options> || is_initial<remove_cv<Options>> || is_same<remove_cv<Options>, total_tag>) &&
       ...),
      "warpwise: after its operation, a scan takes a scratch, initial(value) and with_total");
  constexpr bool wants_total = (is_same<remove_cv<Options>, total_tag> || ...);
  prefix<T> start{value, false};
  (start.start_from(options), ...);

  lane_scan<T> own{value, start, value};
  if constexpr (is_within_warp<Group>) {
    own = scan_in_warp<Exclusive, wants_total>(group, value, op);
  } else {
    const auto round = begin_round<T>(group, options...);
    const auto local = round.local();
    own = in_own_warp(local, lane_scanner<Exclusive>{}, value, op);
    const int own_warp = local.rank() / warp_size;
    if (lane_id() == warp_size - 1 || local.rank() == local.size() - 1)
      put(round.slots() + own_warp, own.inclusive);
    sync(local);
    prefix<T> in_block{value, false};
    if constexpr (Group::has_whole_warps && is_integer<T> && uses_redux<warp, T, Op>()) {
      const T slot =
          lane_id() < local.size() / warp_size ? get<T>(round.slots() + lane_id()) : identity<T>(op);
      in_block = {reduce_lanes(warp{}, lane_id() < own_warp ? slot : identity<T>(op), op), true};
      if constexpr (wants_total) own.total = reduce_lanes(warp{}, slot, op);
    } else {
      own.total = scan_slots<wants_total || is_cluster<Group>>(own_warp, (local.size() + warp_size - 1) / warp_size, [&](int i) { return get<T>(round.slots() + i); }, op, in_block);
    }
    if constexpr (is_cluster<Group>) {
      if (local.rank() == 0) put(round.spare_slot(), own.total);
      sync(group);
      own.total = scan_slots<wants_total>(
          group.block_rank(), group.block_count(),
          [&](int i) { return get<T>(cluster::in_block(round.spare_slot(), i)); }, op, start);
    }
    round.finish();
    if (in_block.exists) start = start.then(in_block.value, op);
  }

  T result = start.before(own.inclusive, op);
  if constexpr (Exclusive) {
    if constexpr (!(is_initial<remove_cv<Options>> || ...))
      start.value = start.exists ? start.value : identity<T>(op);
    result = own.exclusive.exists ? start.before(own.exclusive.value, op) : start.value;
  }
  if constexpr (wants_total) {
    return scanned<T>{result, own.total};
  } else {
    return result;
  }
}

}  // namespace detail

/// Makes a scan return a `scanned`.
WARPWISE_TAG detail::total_tag with_total{};

/// A value that comes before those of all threads in a scan. All callers give the same.
template <class T>
WARPWISE_DEVICE detail::initial_value<T> initial(T value) {
  return {value};
}

/// Combines the values of the ranks up to the caller's. Options: a scratch, `initial(value)`, `with_total`.
template <class Group, class T, class Op, class... Options, detail::require<detail::is_group<Group>> = 0>
WARPWISE_DEVICE auto inclusive_scan(const Group& group, T value, Op op, Options&&... options) {
  return detail::scan<false>(group, value, op, options...);
}

/// The same for the ranks below the caller's. Rank 0 gets the initial value, which is the identity unless one is given.
template <class Group, class T, class Op, class... Options, detail::require<detail::is_group<Group>> = 0>
WARPWISE_DEVICE auto exclusive_scan(const Group& group, T value, Op op, Options&&... options) {
  return detail::scan<true>(group, value, op, options...);
}

}  // namespace warpwise
