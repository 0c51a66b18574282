// Flags and counters by which one group tells another that its data is ready.
#pragma once

#include <warpwise/collective/reduce.cuh>
#include <warpwise/memory/atomic.cuh>
#include <warpwise/sync/wait_limits.cuh>

namespace warpwise {

/// How a wait ended, and the last value that it saw. It is true if the wait succeeded.
template <class T>
struct wait_result {
  wait_status status;  ///< How the wait ended.
  T value;             ///< The last value seen.
  /// Whether what was waited for has come.
  WARPWISE_HOST_DEVICE constexpr explicit operator bool() const { return status == wait_status::ready; }
};

namespace detail {

template <class Group, class... Options>
WARPWISE_DEVICE bool gather_for_signal(const Group& group) {
  constexpr order strength = ordered_options<Options...>::strength;
  static_assert(strength == order::release || strength == order::seq_cst,
                "warpwise: a signal publishes the group's writes, so it takes release or seq_cst");
  sync(group);
  return group.rank() == 0;
}

/// The options of an access, less the limits of a wait.
template <class Kept, class... Options>
struct without_limits : type_is<Kept> {};
template <class... Kept, class First, class... Rest>
struct without_limits<ordered_options<Kept...>, First, Rest...>
    : without_limits<conditional<is_limit<First>, ordered_options<Kept...>, ordered_options<Kept..., First>>,
                     Rest...> {};

/// Where the thread that polls leaves its result for the others: one place for each barrier that a group may have.
template <int Count>
WARPWISE_DEVICE vec<uint64_t, 2>* mailboxes() {
  __shared__ vec<uint64_t, 2> boxes[Count];
  return boxes;
}

/// One thread calls `wait()`, and all get its result and what it acquired.
template <class Group, class Wait>
WARPWISE_DEVICE auto wait_in_one_thread(const Group& group, Wait wait) {
  static_assert(is_within_warp<Group> || is_made_of_warps<Group>,
                "warpwise: wait_until takes groups up to a block");
  using result_type = decltype(wait());
  result_type result{};
  if (group.rank() == 0) result = wait();
  if constexpr (is_within_warp<Group>) {
    sync(group);
    return broadcast(group, result, 0);
  } else {
    auto* box = reinterpret_cast<result_type*>(mailboxes<Group::barrier_choices>() + group.barrier());
    if (group.rank() == 0) put(box, result);
    sync(group);
    result = get<result_type>(box);
    sync(group);
    return result;
  }
}

}  // namespace detail

/// Syncs the group, then one thread stores `value` to the flag. That publishes what every thread of the group wrote,
/// but not copies that are unfinished. Takes `release<Scope>`, and the options of an ordered store.
template <class Group, class T, class... Options, detail::require<detail::is_group<Group>> = 0>
WARPWISE_DEVICE void signal_store(const Group& group, T* flag, detail::remove_cv<T> value,
                                  Options... options) {
  if (detail::gather_for_signal<Group, Options...>(group)) store(flag, value, options...);
}

/// The same, but it adds `term` once for the whole group.
template <class Group, class T, class... Options, detail::require<detail::is_group<Group>> = 0>
WARPWISE_DEVICE void signal_add(const Group& group, T* counter, detail::remove_cv<T> term,
                                Options... options) {
  if (detail::gather_for_signal<Group, Options...>(group)) update(counter, term, op::sum, options...);
}

/// Loads the flag until `is_ready(value)`. Takes an order such as `acquire<Scope>`, the options of an ordered load,
/// `timeout_ns` and `cancel_if`. Look at the result if you give either of those.
template <class T, class Predicate, class... Options>
WARPWISE_DEVICE wait_result<detail::remove_cv<T>> wait_until(T* flag, Predicate is_ready,
                                                             Options... options) {
  using access = typename detail::without_limits<detail::ordered_options<>, Options...>::type;
  detail::uninitialized<detail::remove_cv<T>> seen;
  const wait_status status = detail::poll(
      [&] { return static_cast<bool>(is_ready(seen.value = detail::ordered_load<access>(flag))); },
      [&] {
        WARPWISE_DETAIL_ASSERT(false, "gave up waiting on the flag at %p, which holds %#llx",
                               detail::untyped(flag), detail::to_word(seen.value));
      },
      options...);
  return {status, seen.value};
}

/// The same for a group up to a block: one thread polls, and all get its result and what it acquired. A `block` costs
/// two barriers and 16 bytes of shared memory, and `warps` 256 bytes.
template <class Group, class T, class Predicate, class... Options,
          detail::require<detail::is_group<Group>> = 0>
WARPWISE_DEVICE wait_result<detail::remove_cv<T>> wait_until(const Group& group, T* flag, Predicate is_ready,
                                                             Options... options) {
  return detail::wait_in_one_thread(group, [&] { return wait_until(flag, is_ready, options...); });
}

}  // namespace warpwise
