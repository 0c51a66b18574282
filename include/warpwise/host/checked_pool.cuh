// For a pool allocator: tells warpwise-check of each piece that it hands out, so that the piece has bounds, a lifetime
// and unwritten contents of its own. Outside the checker these calls do nothing. Any C++ compiler can include it.
#pragma once

#include <cstddef>

#if defined(__linux__)
#include <dlfcn.h>
#endif

/// What a `cudaStream_t` points to.
struct CUstream_st;

namespace warpwise {
namespace detail {

/// Null outside the checker, which stands in for the driver.
template <class Function>
Function* checker_function([[maybe_unused]] const char* name) {
#if defined(__linux__)
  static void* const driver = dlopen("libcuda.so.1", RTLD_LAZY);
  if (driver != nullptr) return reinterpret_cast<Function*>(dlsym(driver, name));
#endif
  return nullptr;
}

}  // namespace detail

/// The calls that a pool allocator makes for `warpwise-check`. Any host thread may make them.
namespace checked_pool {

/// What a piece holds when it is handed out.
enum class contents {
  /// Nothing: the checker fills it with garbage, and reports a use of what has not been written.
  unwritten,
  /// What the pool or an earlier owner left there, as in a pool that hands out zeros.
  kept
};

/// How many bytes to leave unused after each piece, so that an access past its end cannot land in the next piece.
/// It is 0 outside the checker.
inline std::size_t gap_bytes() {
  static auto* const call = detail::checker_function<std::size_t()>("warpwise_pool_gap_bytes");
  return call != nullptr ? call() : 0;
}

/// Call it when the pool hands out `bytes` at `start` for use in `stream`. From then on, the rest of the allocation that
/// the piece was cut from may be used only through other pieces. `name` is what findings call the piece.
inline void allocated(const void* start, std::size_t bytes, CUstream_st* stream = nullptr,
                      const char* name = "a piece", contents initial = contents::unwritten) {
  using signature = void(const void*, std::size_t, CUstream_st*, const char*, int);
  static auto* const call = detail::checker_function<signature>("warpwise_pool_allocated");
  if (call != nullptr) call(start, bytes, stream, name, initial == contents::kept ? 1 : 0);
}

/// Call it when the piece at `start` is given back. Work that was launched before may still use it.
inline void freed(const void* start) {
  static auto* const call = detail::checker_function<void(const void*)>("warpwise_pool_freed");
  if (call != nullptr) call(start);
}

}  // namespace checked_pool
}  // namespace warpwise
