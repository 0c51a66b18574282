// The names of Mooncake's cuda_ops.cuh. It stands in for that header, never beside it. Its stores take pointers to const.
#pragma once

#include <cstdint>

#include <cooperative_groups.h>

#include <warpwise/group.cuh>
#include <warpwise/memory.cuh>

namespace mooncake::device {
namespace warpwise_detail {

namespace ww = ::warpwise;

template <class T>
WARPWISE_DEVICE T acquire(const T* pointer) {
  return ww::load(pointer, ww::acquire<ww::scope::system>, ww::space::global);
}

template <class T>
WARPWISE_DEVICE void release(const T* pointer, T value) {
  ww::store(const_cast<T*>(pointer), value, ww::release<ww::scope::system>, ww::l1::no_allocate);
}

template <class T, class... Options>
WARPWISE_DEVICE T stream_in(const T* pointer, Options... options) {
  return ww::load(pointer, ww::read_only, ww::l1::no_allocate, options...);
}

}  // namespace warpwise_detail

WARPWISE_DEVICE int mc_ld_acquire(const int* ptr) { return warpwise_detail::acquire(ptr); }
WARPWISE_DEVICE std::uint64_t mc_ld_acquire_u64(const std::uint64_t* ptr) {
  return warpwise_detail::acquire(ptr);
}

WARPWISE_DEVICE void mc_st_release(const int* ptr, int val) { warpwise_detail::release(ptr, val); }
WARPWISE_DEVICE void mc_st_release_u32(const std::uint32_t* ptr, std::uint32_t val) {
  warpwise_detail::release(ptr, val);
}
WARPWISE_DEVICE void mc_st_release_u64(const std::uint64_t* ptr, std::uint64_t val) {
  warpwise_detail::release(ptr, val);
}

/// Returns the old value.
WARPWISE_DEVICE int mc_atomic_add_release(const int* ptr, int val) {
  return ::warpwise::fetch_add(const_cast<int*>(ptr), val, ::warpwise::release<::warpwise::scope::system>,
                               ::warpwise::space::global);
}

WARPWISE_DEVICE int4 mc_ld_nc(const int4* ptr) {
  return warpwise_detail::stream_in(ptr, ::warpwise::l2::prefetch_256);
}
WARPWISE_DEVICE int mc_ld_nc_s32(const int* ptr) { return warpwise_detail::stream_in(ptr); }
WARPWISE_DEVICE float mc_ld_nc_f32(const float* ptr) { return warpwise_detail::stream_in(ptr); }
WARPWISE_DEVICE std::int64_t mc_ld_nc_s64(const std::int64_t* ptr) { return warpwise_detail::stream_in(ptr); }

WARPWISE_DEVICE void mc_st_na(const int4* ptr, const int4& val) {
  ::warpwise::store(const_cast<int4*>(ptr), val, ::warpwise::l1::no_allocate);
}

WARPWISE_DEVICE void mc_bar_init() {}
WARPWISE_DEVICE void mc_bar_sync(int id, int threads) { ::warpwise::sync_on_barrier(id, threads); }

/// It has no state to give `warpwise::grid`, so it uses the one that a cooperative launch provides.
WARPWISE_DEVICE void mc_grid_sync() { cooperative_groups::this_grid().sync(); }

/// It does nothing, as in the original: the releases and acquires above do the ordering.
WARPWISE_DEVICE void mc_fence() {}
WARPWISE_DEVICE void mc_fence_barrier_fence() { ::warpwise::sync(::warpwise::block<>{}); }

WARPWISE_DEVICE std::uint16_t mc_bswap16(std::uint16_t x) { return ::warpwise::byteswap(x); }
WARPWISE_DEVICE std::uint32_t mc_bswap32(std::uint32_t x) { return ::warpwise::byteswap(x); }
WARPWISE_DEVICE std::uint64_t mc_bswap64(std::uint64_t x) { return ::warpwise::byteswap(x); }

}  // namespace mooncake::device
