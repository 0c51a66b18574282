// The names of DeepSpeed's memory_access_utils.h. It stands in for that header, never beside it.
// NOLINTBEGIN(readability-identifier-naming)
#pragma once

#include <cstdint>

// The project's files count on getting these with the original.
#if __has_include(<ds_kernel_utils.h>)
#include <ds_kernel_utils.h>
#endif

#include <warpwise/warpwise.cuh>

#if !WARPWISE_DETAIL_AMD
#include <warpwise/isa/ptx/bare_access.cuh>
#endif

namespace mem_access {

enum class LoadPolicy { CacheAll, CacheGlobal, CacheStreaming };
enum class StorePolicy { Writeback, CacheGlobal, CacheStreaming };

namespace detail {

namespace ww = ::warpwise;

template <int Size, int Least>
WARPWISE_DEVICE constexpr void require_size() {
  static_assert(Size >= Least && (Size == 2 || Size == 4 || Size == 8 || Size == 16),
                "warpwise: mem_access moves 4, 8 or 16 bytes, and in load_global and store_global also 2");
}

template <auto Policy, class Default>
WARPWISE_DEVICE auto option_for(Default otherwise) {
  if constexpr (Policy == decltype(Policy)::CacheGlobal) {
    return ww::cache::l2;
  } else if constexpr (Policy == decltype(Policy)::CacheStreaming) {
    return ww::cache::streaming;
  } else {
    return otherwise;
  }
}

// The register side is often an array of narrower elements, so it is copied as bytes, which promises no alignment.
template <int Size, int Least, class Option, class... Condition>
WARPWISE_DEVICE void load(void* dst, const void* src, Option, Condition... do_access) {
  require_size<Size, Least>();
  using access = ww::detail::load_options<Option>;
  ww::detail::assert_accessible<access, Size>((do_access && ...), src);
  ww::isa::load_bare<access, sizeof...(Condition) != 0, Size>(dst, src, (do_access && ...));
}

template <int Size, int Least, class Option>
WARPWISE_DEVICE void store(void* dst, const void* src, Option) {
  require_size<Size, Least>();
  using access = ww::detail::store_options<Option>;
  ww::detail::assert_accessible<access, Size>(true, dst);
  ww::isa::store_bare<access, Size>(dst, src);
}

// No public call both skips and zeroes, so this uses what they are made of.
template <int Size, bool MaySkip, bool MayZero, class Option>
WARPWISE_DEVICE void copy(void* shr, const void* gbl, Option option, bool enabled, bool reads) {
  require_size<Size, 4>();
  ww::detail::copy_async(ww::isa::copy_condition<MaySkip, MayZero>{enabled, reads}, ww::thread{}, shr, gbl,
                         ww::bytes<Size>, ww::aligned<Size>, option);
}

}  // namespace detail

template <int Size, LoadPolicy Policy = LoadPolicy::CacheAll>
WARPWISE_DEVICE void load_global(void* dst, const void* src) {
  detail::load<Size, 2>(dst, src, detail::option_for<Policy>(::warpwise::cache::all));
}

/// Zeroes `dst` unless `do_access`.
template <int Size, LoadPolicy Policy = LoadPolicy::CacheAll>
WARPWISE_DEVICE void load_global(void* dst, const void* src, bool do_access) {
  // With no cache operator, as in the original: it caches alike, and leaves ptxas free to reorder.
  detail::load<Size, 2>(dst, src, detail::option_for<Policy>(::warpwise::space::global), do_access);
}

template <int Size, StorePolicy Policy = StorePolicy::Writeback>
WARPWISE_DEVICE void store_global(void* dst, const void* src) {
  detail::store<Size, 2>(dst, src, detail::option_for<Policy>(::warpwise::cache::write_back));
}

template <int Size>
WARPWISE_DEVICE void load_shared(void* dst, const void* src) {
  detail::load<Size, 4>(dst, src, ::warpwise::space::shared);
}

template <int Size>
WARPWISE_DEVICE void load_shared(void* dst, const void* src, bool do_access) {
  detail::load<Size, 4>(dst, src, ::warpwise::space::shared, do_access);
}

template <int Size>
WARPWISE_DEVICE void store_shared(void* dst, const void* src) {
  detail::store<Size, 4>(dst, src, ::warpwise::space::shared);
}

template <int Size>
WARPWISE_DEVICE void memcpy_async(void* shr, const void* gbl) {
  detail::copy<Size, false, false>(shr, gbl, ::warpwise::cache::all, true, true);
}

/// Does nothing unless `predicate`.
template <int Size>
WARPWISE_DEVICE void memcpy_async_nop(void* shr, const void* gbl, bool predicate) {
  detail::copy<Size, true, false>(shr, gbl, ::warpwise::cache::all, predicate, true);
}

/// Writes zeros unless `predicate`.
template <int Size>
WARPWISE_DEVICE void memcpy_async_zero(void* shr, const void* gbl, bool predicate) {
  detail::copy<Size, false, true>(shr, gbl, ::warpwise::cache::all, true, predicate);
}

/// Does nothing unless `nop_predicate`; then it copies if `zero_predicate`, and otherwise writes zeros.
template <int Size>
WARPWISE_DEVICE void memcpy_async_zero_nop(void* shr, const void* gbl, bool zero_predicate,
                                           bool nop_predicate) {
  detail::copy<Size, true, true>(shr, gbl, ::warpwise::cache::all, nop_predicate, zero_predicate);
}

// The same for 16 bytes that pass L1 by.
WARPWISE_DEVICE void memcpy_async_cg(void* shr, const void* gbl) {
  detail::copy<16, false, false>(shr, gbl, ::warpwise::cache::l2, true, true);
}

WARPWISE_DEVICE void memcpy_async_nop_cg(void* shr, const void* gbl, bool predicate) {
  detail::copy<16, true, false>(shr, gbl, ::warpwise::cache::l2, predicate, true);
}

WARPWISE_DEVICE void memcpy_async_zero_cg(void* shr, const void* gbl, bool predicate) {
  detail::copy<16, false, true>(shr, gbl, ::warpwise::cache::l2, true, predicate);
}

WARPWISE_DEVICE void memcpy_async_zero_nop_cg(void* shr, const void* gbl, bool zero_predicate,
                                              bool nop_predicate) {
  detail::copy<16, true, true>(shr, gbl, ::warpwise::cache::l2, nop_predicate, zero_predicate);
}

WARPWISE_DEVICE void memcpy_async_fence() { ::warpwise::commit_async(); }

/// Waits for the caller's own copies, and syncs nobody.
template <int Pending>
WARPWISE_DEVICE void memcpy_async_wait() {
  ::warpwise::wait_async<Pending>(::warpwise::thread{});
}

/// Leaves `remaining` groups pending if that is below Stages, and otherwise does not wait.
template <int Stages>
WARPWISE_DEVICE void tail_complete_wait([[maybe_unused]] int remaining) {
  if constexpr (Stages > 0)
    remaining == Stages - 1 ? memcpy_async_wait<Stages - 1>() : tail_complete_wait<Stages - 1>(remaining);
}

/// `get` goes round from 0 to Max - 1.
template <int Max>
class BufferTracker {
 public:
  int current_state = 0;

  WARPWISE_DEVICE int get() {
    const int now = current_state;
    current_state = now + 1 == Max ? 0 : now + 1;
    return now;
  }
};

WARPWISE_DEVICE std::uint32_t lane_id() { return ::warpwise::lane_id(); }

}  // namespace mem_access
// NOLINTEND(readability-identifier-naming)
