// Reductions over any group. Afterwards every thread of the group holds the same bits.
//
// A group inside a warp needs no scratch, and orders no memory. `warps`, `block` and `cluster` take a `scratch` as their
// last argument, which costs two barriers and is always safe to repeat, or come from `with_scratch`, which costs one.
// A cluster costs a block's barrier and two of its own.
#pragma once

#include <warpwise/collective/lane_reduce.cuh>
#include <warpwise/collective/scratch.cuh>
#include <warpwise/memory/access.cuh>

namespace warpwise {
namespace detail {

/// Up to this many slots, each thread reading them all is faster than shuffles.
inline constexpr int few_slots = 8;

template <class T>
WARPWISE_DEVICE void put(T* slot, const T& value) {
  write<store_options<>, alignof(T)>(always{}, slot, value);
}

template <class T, int Alignment = alignof(T)>
WARPWISE_DEVICE T get(const void* slot) {
  uninitialized<T> result;
  read<load_options<>, Alignment>(always{}, result.value, slot);
  return result.value;
}

template <int First, int Count, class T, int N, class Op>
WARPWISE_DEVICE T fold_tree(const vec<T, N>& values, const Op& op) {
  if constexpr (Count == 1) {
    return values[First];
  } else {
    return combine(op, fold_tree<First, Count / 2>(values, op),
                   fold_tree<First + Count / 2, Count - Count / 2>(values, op));
  }
}

template <class Slot, class Op>
WARPWISE_DEVICE auto fold_in_turn(int count, Slot slot, const Op& op) {
  auto total = slot(0);
  WARPWISE_NO_UNROLL
  for (int i = 1; i < count; ++i) total = combine(op, total, slot(i));
  return total;
}

/// Whether a whole warp reduces every part of a T by `redux`.
template <class T, class Op>
inline constexpr bool is_all_redux = uses_redux<warp, T, Op>();
template <class T, int N, class Op>
inline constexpr bool is_all_redux<vec<T, N>, Op> = is_all_redux<T, Op>;
template <class... Members, class... Ops>
inline constexpr bool is_all_redux<tuple<Members...>, tuple<Ops...>> = (is_all_redux<Members, Ops> && ...);

/// Combines `slot(0)` to `slot(count - 1)` in every thread of a block's group, where `count` is at most Most.
template <int Most, class Group, class Slot, class Op>
WARPWISE_DEVICE auto fold_slots(const Group& group, int count, Slot slot, const Op& op) {
  using value = decltype(slot(0));
  if constexpr (is_known_operation<value, Op>) {
    if (Group::has_whole_warps || group.size() % warp_size == 0) {
      constexpr int width = is_all_redux<value, Op> ? warp_size : next_power_of_two(Most);
      const int own = lane_id() % width;
      return reduce_lanes(lanes<width>{whole_warp}, own < count ? slot(own) : neutral<value, true>(op), op);
    }
  }
  return fold_in_turn(count, slot, op);
}

template <class Group, class T, class Op>
WARPWISE_DEVICE T fold_warps(const Group& group, const T* slots, const Op& op) {
  constexpr int count = static_warps<Group>;
  if constexpr (count != 0 && count * sizeof(T) <= few_slots * sizeof(float)) {
    return fold_tree<0, count>(get<vec<T, count>, 16>(slots), op);
  } else {
    constexpr int most = count != 0 ? count : max_block_size / warp_size;
    return fold_slots<most>(
        group, (group.size() + warp_size - 1) / warp_size, [&](int i) { return get<T>(slots + i); }, op);
  }
}

template <class Group, class Round, class T, class Op>
WARPWISE_DEVICE T reduce_warps(const Round& round, T value, const Op& op) {
  const auto local = round.local();
  value = in_own_warp(local, lane_reducer{}, value, op);
  if (lane_id() == 0) put(round.slots() + local.rank() / warp_size, value);
  sync(local);
  value = fold_warps(local, round.slots(), op);
  if constexpr (is_cluster<Group>) {
    if (local.rank() == 0) put(round.spare_slot(), value);
    cluster::sync<T>();
    value = fold_slots<max_cluster_blocks>(
        local, cluster::block_count<T>(),
        [&](int i) { return get<T>(cluster::in_block(round.spare_slot(), i)); }, op);
  }
  round.finish();
  return value;
}

}  // namespace detail

/// Combines the `value` of all threads, in rank order, with an `op::`, a tuple of operations for a tuple of values, or
/// any associative functor.
template <class Group, class T, class Op, class... Scratch, detail::require<detail::is_group<Group>> = 0>
WARPWISE_DEVICE T reduce(const Group& group, T value, Op op, Scratch&... storage) {
  static_assert(sizeof...(Scratch) <= 1 && (detail::is_scratch<Scratch> && ...),
                "warpwise: after its operation, reduce takes only a scratch");
  if constexpr (detail::is_within_warp<Group>) {
    return detail::reduce_lanes(group, value, op);
  } else {
    return detail::reduce_warps<Group>(detail::begin_round<T>(group, storage...), value, op);
  }
}

/// The `value` of the thread of `rank`, which all callers name alike.
template <class Group, class T, class... Scratch, detail::require<detail::is_group<Group>> = 0>
WARPWISE_DEVICE T broadcast(const Group& group, T value, int rank, Scratch&... storage) {
  if constexpr (detail::is_lane_group<Group>) {
    return shuffle(group, value, rank);
  } else if constexpr (detail::is_within_warp<Group>) {
    return value;
  } else {
    detail::assert_in_group(group, rank);
    const auto round = detail::begin_round<T>(group, storage...);
    T* slot = round.slots();
    if (group.rank() == rank) detail::put(slot, value);
    sync(group);
    if constexpr (detail::is_cluster<Group>) slot = cluster::in_block(slot, rank / block<>::size());
    value = detail::get<T>(slot);
    round.finish();
    return value;
  }
}

}  // namespace warpwise
