// What all groups share. A group names the threads that make a call together: exactly those threads call.
#pragma once

#include <warpwise/core/traits.cuh>

namespace warpwise {

/// The size of a group that learns its size at run time, as in `block<>`.
inline constexpr int dynamic_size = 0;

namespace detail {

template <int Size>
struct group_base {
  /// The number of threads, or `dynamic_size`.
  static constexpr int static_size = Size;
  using warpwise_group = void;
  /// It is made of full warps of one block.
  static constexpr bool has_whole_warps = false;
};

template <class Group, class = void>
inline constexpr bool is_group = false;
template <class Group>
inline constexpr bool is_group<Group, typename Group::warpwise_group> = true;

/// Whether it comes from `with_scratch`.
template <class Group, class = void>
inline constexpr bool has_scratch = false;
template <class Group>
inline constexpr bool has_scratch<Group, void_t<typename Group::plain_group>> = true;

}  // namespace detail

/// Waits for all threads of the group, and makes what each wrote before visible to the others.
/// Costs one barrier instruction, or nothing for `thread`.
template <class Group, detail::require<detail::is_group<Group>> = 0>
WARPWISE_DEVICE void sync(const Group& group) {
  group.sync();
}

/// The calling thread alone.
struct thread : detail::group_base<1> {
  /// Always 0.
  WARPWISE_HOST_DEVICE static constexpr int rank() { return 0; }
  /// Always 1.
  WARPWISE_HOST_DEVICE static constexpr int size() { return 1; }
  /// Does nothing.
  WARPWISE_DEVICE static void sync() {}
};

}  // namespace warpwise
