// What a host thread does in place of the GPU's instructions, when it takes part in a barrier.
#pragma once

#include <warpwise/core.cuh>

#if !WARPWISE_DEVICE_PASS
#include <time.h>  // NOLINT(modernize-deprecated-headers): the toolkit has included this one already

namespace warpwise::isa::host {

inline detail::uint64_t now_ns() {
  timespec now{};
  clock_gettime(CLOCK_MONOTONIC, &now);
  return static_cast<detail::uint64_t>(now.tv_sec) * 1'000'000'000 + now.tv_nsec;
}

inline detail::uint64_t load_acquire(const detail::uint64_t* word) {
  return __atomic_load_n(word, __ATOMIC_ACQUIRE);
}
inline void store_release(detail::uint64_t* word, detail::uint64_t value) {
  __atomic_store_n(word, value, __ATOMIC_RELEASE);
}
inline detail::uint64_t fetch_add(detail::uint64_t* word, detail::uint64_t term) {
  return __atomic_fetch_add(word, term, __ATOMIC_ACQ_REL);
}

}  // namespace warpwise::isa::host
#endif
