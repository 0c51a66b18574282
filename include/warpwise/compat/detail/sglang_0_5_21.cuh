// SGLang's warp.cuh from 0.5.21 on. It is C++17, although SGLang is C++20.
// NOLINTBEGIN(readability-identifier-naming)
#pragma once

#if __has_include(<sgl_kernel/bits.h>)
#include <sgl_kernel/bits.h>
#include <sgl_kernel/utils.h>
#endif

#include <numeric>

#include <warpwise/compat/detail/sglang_lanes.cuh>

namespace sglang::device::warp {

namespace warpwise_detail = ::warpwise::detail::sglang;

using mask_t = warpwise_detail::mask;
inline constexpr mask_t kFullMask = warpwise_detail::full_mask;
inline constexpr std::uint32_t kFullWidth = ::warpwise::warp_size;

#if __has_include(<sgl_kernel/bits.h>) || __has_include(<sgl_kernel/once.h>)
using ::sglang::device::get_lane_id;
inline constexpr std::int64_t kWidestGlobalAccess = ::sglang::device::LoadStoreBytes::MAX_GMEM;
#else
template <std::uint32_t kNumThreads = warpwise_detail::width>
WARPWISE_DEVICE std::uint32_t get_lane_id() {
  return warpwise_detail::lane_in<kNumThreads>();
}
inline constexpr std::int64_t kWidestGlobalAccess = 16;
#endif

WARPWISE_DEVICE bool elect_one_lane() { return ::warpwise::elect(warpwise_detail::logical_warp{}); }

// `<N, 1>` reduces within each run of N lanes, and `<32, N>` across the lanes at one offset of each run. The two widths may come in
// either order. `inclusive_reduce` scans segments of kWidth lanes, backward if kStart is above kFinish. Op is the SUM, MAX or MIN
// of an enum of the caller's.
template <auto Op, std::uint32_t kStart = warpwise_detail::width, std::uint32_t kFinish = 1, class T>
WARPWISE_DEVICE T reduce(T value, mask_t mask = kFullMask) {
  return warpwise_detail::reduce_between<kStart, kFinish>(value, mask, warpwise_detail::operation_for<Op>());
}

template <auto Op, std::uint32_t kWidth = warpwise_detail::width, std::uint32_t kStart = 1,
          std::uint32_t kFinish = kWidth, class T>
WARPWISE_DEVICE T inclusive_reduce(T value, std::uint32_t lane = get_lane_id<kWidth>(),
                                   mask_t mask = kFullMask) {
  return warpwise_detail::segment_scan<kWidth, kStart, kFinish>::of(value, lane, mask,
                                                                    warpwise_detail::operation_for<Op>());
}

#define WARPWISE_NAMED_FORMS(name)                                                              \
  template <std::uint32_t kStart = warpwise_detail::width, std::uint32_t kFinish = 1, class T>  \
  WARPWISE_DEVICE T reduce_##name(T value, mask_t mask = kFullMask) {                           \
    return warpwise_detail::reduce_between<kStart, kFinish>(value, mask, ::warpwise::op::name); \
  }                                                                                             \
  template <std::uint32_t kWidth = warpwise_detail::width, std::uint32_t kStart = 1,            \
            std::uint32_t kFinish = kWidth, class T>                                            \
  WARPWISE_DEVICE T inclusive_##name(T value, std::uint32_t lane = get_lane_id<kWidth>(),       \
                                     mask_t mask = kFullMask) {                                 \
    return warpwise_detail::segment_scan<kWidth, kStart, kFinish>::of(value, lane, mask,        \
                                                                      ::warpwise::op::name);    \
  }
WARPWISE_NAMED_FORMS(sum)
WARPWISE_NAMED_FORMS(max)
WARPWISE_NAMED_FORMS(min)
#undef WARPWISE_NAMED_FORMS

/// Each segment of kWidth lanes gets the value of its own lane `source`.
template <std::uint32_t kWidth = warpwise_detail::width, class T>
WARPWISE_DEVICE T broadcast(T value, std::uint32_t source, mask_t mask = kFullMask) {
  constexpr int segment_bits = ::warpwise::warp_size - ::warpwise::lanes<kWidth>::size();
  return ::warpwise::detail::move_words(value, [&](unsigned word) {
    return ::warpwise::isa::shuffle_index(mask, word, static_cast<int>(source), segment_bits);
  });
}

/// The most bytes that a lane moves at once. A negative number also asks that all lanes move alike.
struct LoadStorePattern {
  static constexpr std::int64_t MAX_GMEM = kWidestGlobalAccess, MAX_SMEM = 16, MAX_PORTABLE = 16,
                                MIN_COALALESCED = 4, RAW_1B = 1, RAW_2B = 2, RAW_4B = 4, RAW_8B = 8,
                                RAW_16B = 16, RAW_32B = 32;
  enum type : std::int64_t {
    WARP_UNIFORM_GMEM = -MAX_GMEM,
    WARP_UNIFORM_SMEM = -MAX_SMEM,
    WARP_UNIFORM_4B = -4,
    WARP_UNIFORM_8B = -8,
    WARP_UNIFORM_16B = -16,
    WARP_UNIFORM_32B = -32
  };

  /// The size of a piece, to which the pointers must be aligned.
  template <std::int64_t kBytes, std::int64_t kMaxVecBytes>
  WARPWISE_HOST_DEVICE static constexpr std::int64_t get_vec_bytes() {
    constexpr int lanes = warpwise_detail::width;
    constexpr bool is_uniform = kMaxVecBytes < 0, fills_warp = kBytes % (4 * lanes) == 0;
    constexpr std::int64_t most = !is_uniform ? kMaxVecBytes : fills_warp ? -kMaxVecBytes : 4;
    return common_factor < is_uniform && fills_warp ? kBytes / lanes : kBytes, most > ;
  }

 private:
  /// Device code cannot call `std::gcd`.
  template <std::int64_t A, std::int64_t B>
  static constexpr std::int64_t common_factor = std::gcd(A, B);
};

/// A warp holds kBytes in registers, in pieces of kVecBytes.
template <std::int64_t kBytes, std::int64_t kVecBytes>
struct CopyTrait {
  static_assert(kBytes > 0 && kBytes % kVecBytes == 0,
                "warpwise: load_bytes takes a positive number of whole pieces");

  using vec_t = ::warpwise::vec<::warpwise::detail::unsigned_of_size<(kVecBytes < 4 ? kVecBytes : 4)>,
                                (kVecBytes + 3) / 4>;
  static constexpr int kPieces = kBytes / kVecBytes,
                       kRounds = (kPieces + warpwise_detail::width - 1) / warpwise_detail::width;
  /// A type of its own, so that it can be stored only as it was loaded.
  struct result_t : ::warpwise::vec<vec_t, kRounds> {};

  WARPWISE_DEVICE static result_t load(const void* src) {
    result_t held;
    for_own_pieces([&](int round, std::uint32_t piece) {
      held[round] = ::warpwise::load(static_cast<const vec_t*>(src) + piece);
    });
    return held;
  }

  WARPWISE_DEVICE static void store(void* dst, const result_t& held) {
    for_own_pieces([&](int round, std::uint32_t piece) {
      ::warpwise::store(static_cast<vec_t*>(dst) + piece, held[round]);
    });
  }

 private:
  template <class Move>
  WARPWISE_DEVICE static void for_own_pieces(Move move) {
    constexpr int lanes = warpwise_detail::width;
    const std::uint32_t lane = get_lane_id();
    WARPWISE_UNROLL
    for (int round = 0; round < kRounds; ++round)
      if ((round + 1) * lanes <= kPieces || round * lanes + lane < kPieces) move(round, round * lanes + lane);
  }
};

template <std::int64_t kBytes, std::int64_t kMaxVecBytes = LoadStorePattern::MAX_GMEM,
          std::int64_t kVecBytes = LoadStorePattern::get_vec_bytes<kBytes, kMaxVecBytes>()>
WARPWISE_DEVICE auto load_bytes(const void* src) {
  return CopyTrait<kBytes, kVecBytes>::load(src);
}

template <std::int64_t kBytes, std::int64_t kMaxVecBytes = LoadStorePattern::MAX_GMEM,
          std::int64_t kVecBytes = LoadStorePattern::get_vec_bytes<kBytes, kMaxVecBytes>()>
WARPWISE_DEVICE void store_bytes(void* dst, const typename CopyTrait<kBytes, kVecBytes>::result_t& held) {
  CopyTrait<kBytes, kVecBytes>::store(dst, held);
}

}  // namespace sglang::device::warp
// NOLINTEND(readability-identifier-naming)
