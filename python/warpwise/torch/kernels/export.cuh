// Makes a launcher callable by the binding.
#pragma once

#include <algorithm>
#include <climits>
#include <utility>

#include <warpwise/host.cuh>

#include "argument.hpp"

namespace warpwise::detail::operators {

template <class T>
struct converter {
  static T from(const argument& given) {
    if constexpr (std::is_same_v<T, argument>) {
      return given;
    } else if constexpr (std::is_pointer_v<T>) {
      return static_cast<T>(given.data);
    } else if constexpr (std::is_same_v<T, float>) {
      return static_cast<float>(given.number);
    } else if constexpr (std::is_same_v<T, int>) {
      // Clamped, so that a count too large is refused or means "all", and does not wrap.
      return static_cast<int>(std::clamp<std::int64_t>(given.integer, -1, INT_MAX));
    } else {
      return static_cast<T>(given.integer);
    }
  }
};

template <class T>
struct converter<matrix<T>> {
  static matrix<T> from(const argument& given) {
    return {static_cast<T*>(given.data), given.heads, given.columns, given.stride};
  }
};

template <class T>
struct converter<head_matrix<T>> {
  static head_matrix<T> from(const argument& given) {
    return {static_cast<T*>(given.data), given.tokens, given.heads, given.columns,
            given.token_stride,          given.stride};
  }
};

template <class T>
T as(const argument& given) {
  return converter<T>::from(given);
}

template <class... Parameters, std::size_t... Places>
const char* call(status (*launcher)(cudaStream_t, Parameters...), void* stream, const argument* arguments,
                 std::index_sequence<Places...>) {
  const status result = launcher(static_cast<cudaStream_t>(stream), as<Parameters>(arguments[Places])...);
  return result.ok() ? nullptr : result.message();
}

template <class... Parameters>
const char* call(status (*launcher)(cudaStream_t, Parameters...), void* stream, const argument* arguments) {
  return call(launcher, stream, arguments, std::index_sequence_for<Parameters...>{});
}

}  // namespace warpwise::detail::operators

/// Defines the library's `launch_function`.
#define WARPWISE_EXPORT_LAUNCHER(...)                                                                        \
  namespace warpwise::detail::operators {                                                                    \
  extern "C" __attribute__((visibility("default"))) const char* warpwise_launch(void* stream,                \
                                                                                const argument* arguments) { \
    return call(__VA_ARGS__, stream, arguments);                                                             \
  }                                                                                                          \
  }
