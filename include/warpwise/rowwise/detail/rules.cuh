// The rules of a formula that only its kernel can check, since the host cannot look into a formula. A breach stops the kernel, in
// every build and at every row length.
#pragma once

#include <cstdio>

#include <warpwise/rowwise/detail/layout.cuh>

/// One lane of the warp prints the message, a literal, and then the kernel stops. It passes printf no values, which would take a stack frame.
#define WARPWISE_DETAIL_STOP(message)                                                                      \
  do {                                                                                                     \
    const unsigned stopping = __activemask();                                                              \
    if (::warpwise::lane_id() == __ffs(static_cast<int>(stopping)) - 1) printf("warpwise: " message "\n"); \
    __syncwarp(stopping);                                                                                  \
    WARPWISE_DETAIL_TRAP();                                                                                \
    __builtin_unreachable();                                                                               \
  } while (false)

namespace warpwise::detail {

template <class Matrix>
WARPWISE_DEVICE bool is_declared(const Matrix& values, const declared_matrices& declared) {
  const std::uint32_t own = fingerprint_of(values);
  bool is_found = false;
  WARPWISE_UNROLL
  for (int i = 0; i < declared.size(); ++i) is_found |= declared[i] == own;
  return is_found;
}

struct byte_range {
  size_t first = 0;
  size_t end = 0;

  template <class T>
  WARPWISE_DEVICE static byte_range of(const T* first, int count) {
    return {reinterpret_cast<size_t>(first), reinterpret_cast<size_t>(first + count)};
  }
};

/// What the latest Count stores of a run of the formula wrote. A long row's earlier passes store nothing, so they would load the
/// old values there, where a short row loads the new ones.
///
/// The compiler resolves the list, so a formula that loads nothing after a store pays nothing. It is recursive, since loops over
/// an array would put it in local memory, and short, since a formula's own loop keeps it in registers.
template <int Count = 8>
class stored_ranges {
 public:
  WARPWISE_DEVICE void note(byte_range stored) {
    older_.note(latest_);
    latest_ = stored;
  }

  WARPWISE_DEVICE bool meets(byte_range loaded) const {
    return max(latest_.first, loaded.first) < min(latest_.end, loaded.end) || older_.meets(loaded);
  }

 private:
  byte_range latest_;
  stored_ranges<Count - 1> older_;
};

template <>
class stored_ranges<0> {
 public:
  WARPWISE_DEVICE static void note(byte_range) {}
  WARPWISE_DEVICE static bool meets(byte_range) { return false; }
};

}  // namespace warpwise::detail
