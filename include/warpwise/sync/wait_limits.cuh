// What may end a wait early.
#pragma once

#include <warpwise/isa.cuh>

/// Under WARPWISE_DEBUG, a wait with no timeout stops the kernel after this long.
#ifndef WARPWISE_DEBUG_TIMEOUT_NS
#define WARPWISE_DEBUG_TIMEOUT_NS 10'000'000'000
#endif

namespace warpwise {

/// How a wait ended.
enum class wait_status { ready, timed_out, cancelled };

namespace detail {

struct timeout_option {
  int64_t nanoseconds;
};

template <class Function>
struct cancel_option {
  Function wants_to_stop;
};

template <class Option>
inline constexpr bool is_limit = is_same<Option, timeout_option>;
template <class Function>
inline constexpr bool is_limit<cancel_option<Function>> = true;

WARPWISE_HOST_DEVICE uint64_t now_ns() {
#if WARPWISE_DEVICE_PASS
  return isa::now_ns();
#else
  return isa::host::now_ns();
#endif
}

template <class Option>
WARPWISE_HOST_DEVICE void find_timeout(const Option& option, int64_t& nanoseconds) {
  if constexpr (is_same<Option, timeout_option>) nanoseconds = option.nanoseconds;
}

WARPWISE_CALLS_EITHER_SIDE
template <class Option>
WARPWISE_HOST_DEVICE bool is_cancelled(const Option& option) {
  if constexpr (is_limit<Option> && !is_same<Option, timeout_option>) return option.wants_to_stop();
  return false;
}

/// Calls `is_ready` until it is true, or one of the options ends the wait. Under WARPWISE_DEBUG it calls `give_up` if
/// a wait with no timeout lasts too long.
WARPWISE_CALLS_EITHER_SIDE
template <class Ready, class GiveUp, class... Options>
WARPWISE_HOST_DEVICE wait_status poll(Ready is_ready, [[maybe_unused]] GiveUp give_up,
                                      const Options&... options) {
  constexpr bool watches = WARPWISE_DETAIL_DEBUG && WARPWISE_DEVICE_PASS;
  if constexpr (!watches && !(is_limit<Options> || ...)) {
    while (!is_ready()) continue;
  } else if (!is_ready()) {
    int64_t limit = -1;
    (find_timeout(options, limit), ...);
    const bool is_timed = watches || limit >= 0;
    const uint64_t start = is_timed ? now_ns() : 0;
    for (;;) {
      // The limits come first, so that a thread that was held up looks once more before it gives up.
      const auto waited = static_cast<int64_t>(is_timed ? now_ns() - start : 0);
      const bool cancelled = (is_cancelled(options) || ...);
      if (is_ready()) break;
      if (cancelled) return wait_status::cancelled;
      if (limit >= 0 && waited >= limit) return wait_status::timed_out;
      if (watches && limit < 0 && waited >= WARPWISE_DEBUG_TIMEOUT_NS) give_up();
    }
  }
  return wait_status::ready;
}

}  // namespace detail

/// Ends a wait after this much real time. A negative time is for ever. Older GPUs count in steps of a microsecond.
WARPWISE_HOST_DEVICE constexpr detail::timeout_option timeout_ns(detail::int64_t nanoseconds) {
  return {nanoseconds};
}

/// Ends a wait once `function()` is true. One waiting thread calls it between polls.
template <class Function>
WARPWISE_HOST_DEVICE constexpr detail::cancel_option<Function> cancel_if(Function function) {
  return {function};
}

}  // namespace warpwise
