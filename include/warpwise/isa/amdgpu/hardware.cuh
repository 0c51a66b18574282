// All that only an AMD compiler can build. The rest of this folder is C++ on top of it, so the tests can run it on a host.
#pragma once

#include <warpwise/core/ordering.cuh>
#include <warpwise/isa/operands.cuh>

namespace warpwise::isa {

/// v_mbcnt
WARPWISE_DEVICE int lane_id() {
  return static_cast<int>(__builtin_amdgcn_mbcnt_hi(~0U, __builtin_amdgcn_mbcnt_lo(~0U, 0)));
}

/// Flattened in the order in which the hardware forms waves.
WARPWISE_DEVICE int thread_in_block() {
  return static_cast<int>((threadIdx.z * blockDim.y + threadIdx.y) * blockDim.x + threadIdx.x);
}
WARPWISE_DEVICE int threads_in_block() { return static_cast<int>(blockDim.x * blockDim.y * blockDim.z); }
WARPWISE_DEVICE int block_in_grid() {
  return static_cast<int>((blockIdx.z * gridDim.y + blockIdx.y) * gridDim.x + blockIdx.x);
}
WARPWISE_DEVICE int blocks_in_grid() { return static_cast<int>(gridDim.x * gridDim.y * gridDim.z); }
WARPWISE_DEVICE unsigned block_coordinate(int axis) {
  if (axis == 0) return blockIdx.x;
  if (axis == 1) return blockIdx.y;
  return blockIdx.z;
}

/// s_endpgm, which ends the whole wave.
[[noreturn]] WARPWISE_DEVICE void exit_thread() { __builtin_amdgcn_endpgm(); }

/// s_memrealtime
WARPWISE_DEVICE detail::uint64_t now_ns() {
  return __builtin_amdgcn_s_memrealtime() * WARPWISE_DETAIL_NS_PER_TICK;
}

/// v_readfirstlane
WARPWISE_DEVICE int assume_uniform(int value) { return __builtin_amdgcn_readfirstlane(value); }

/// ds_bpermute. The callers of this and the next are in step, as all active lanes of a wave are.
WARPWISE_DEVICE unsigned read_lane(lane_mask, unsigned value, int lane) {
  return static_cast<unsigned>(__builtin_amdgcn_ds_bpermute(lane * 4, static_cast<int>(value)));
}

/// v_cmp
WARPWISE_DEVICE lane_mask ballot(lane_mask callers, bool vote) {
  return __builtin_amdgcn_ballot_w64(vote) & callers;
}

template <detail::order Order, scope Scope>
WARPWISE_DEVICE void fence() {
  // The builtin takes only literals.
  // clang-format off
#define WARPWISE_FENCE(reach) { \
  if constexpr (Order == detail::order::acquire) __builtin_amdgcn_fence(__ATOMIC_ACQUIRE, reach); \
  if constexpr (Order == detail::order::release) __builtin_amdgcn_fence(__ATOMIC_RELEASE, reach); \
  if constexpr (Order == detail::order::acq_rel) __builtin_amdgcn_fence(__ATOMIC_ACQ_REL, reach); \
  if constexpr (Order == detail::order::seq_cst) __builtin_amdgcn_fence(__ATOMIC_SEQ_CST, reach); }
  if constexpr (Scope <= scope::block) WARPWISE_FENCE("workgroup")
  else if constexpr (Scope <= scope::device) WARPWISE_FENCE("agent")
  else WARPWISE_FENCE("")
#undef WARPWISE_FENCE
  // clang-format on
}

/// No instruction: it keeps the compiler from moving accesses across it.
WARPWISE_DEVICE void sync_lanes(lane_mask) {
  __builtin_amdgcn_fence(__ATOMIC_RELEASE, "wavefront");
  __builtin_amdgcn_wave_barrier();
  __builtin_amdgcn_fence(__ATOMIC_ACQUIRE, "wavefront");
}

/// s_barrier. HIP's `__syncthreads` does the same, but is not always inlined.
WARPWISE_DEVICE void sync_block() {
  fence<detail::order::release, scope::block>();
  __builtin_amdgcn_s_barrier();
  fence<detail::order::acquire, scope::block>();
}

/// In a block of one wave, HIP's `__syncthreads_or` only votes, and lets the compiler move accesses across it.
WARPWISE_DEVICE bool sync_block_any(bool vote) {
  sync_lanes(~lane_mask{0});
  const bool result = __syncthreads_or(vote ? 1 : 0) != 0;
  sync_lanes(~lane_mask{0});
  return result;
}

/// No instruction: it keeps the compiler from seeing how a value of 4 bytes was computed.
template <class Word>
WARPWISE_DEVICE Word opaque(Word value) {
  asm("" : "+v"(value));
  return value;
}

/// v_min or v_max, which skip NaN and rank -0 below +0. Where NaN wins, it is gfx950's v_minimum3_f32 or v_maximum3_f32.
template <detail::operation Operation, class Float>
WARPWISE_DEVICE Float extreme(Float a, Float b) {
#if WARPWISE_DETAIL_GFX950
  if constexpr (Operation == detail::operation::min_nan) return __builtin_elementwise_minimum(a, b);
  if constexpr (Operation == detail::operation::max_nan) return __builtin_elementwise_maximum(a, b);
#endif
  if constexpr (sizeof(Float) == 4) {
    return Operation == detail::operation::min ? __builtin_fminf(a, b) : __builtin_fmaxf(a, b);
  } else {
    return Operation == detail::operation::min ? __builtin_fmin(a, b) : __builtin_fmax(a, b);
  }
}

/// v_exp_f32
WARPWISE_DEVICE float exp2(float x) { return __builtin_amdgcn_exp2f(x); }

/// v_rcp_f32
WARPWISE_DEVICE float reciprocal(float x) { return __builtin_amdgcn_rcpf(x); }

/// v_perm_b32, whose selector has a byte where PTX's has a hex digit.
WARPWISE_DEVICE unsigned permute_bytes(unsigned low, unsigned high, unsigned selector) {
  return __builtin_amdgcn_perm(
      high, low,
      (selector & 7) | (selector & 0x70) << 4 | (selector & 0x700) << 8 | (selector & 0x7000) << 12);
}

WARPWISE_DEVICE bool is_shared(const void* pointer) { return __builtin_amdgcn_is_shared(pointer); }
WARPWISE_DEVICE bool is_global(const void* pointer) {
  return !is_shared(pointer) && !__builtin_amdgcn_is_private(pointer);
}

/// The pointer as one to a T in that space, which selects global_ or ds_ instructions in place of flat_ ones.
template <class T, detail::address_space Space>
WARPWISE_DEVICE auto* in_space(const void* pointer) {
  constexpr int number = Space == detail::address_space::global   ? 1
                         : Space == detail::address_space::shared ? 3
                                                                  : 0;
  // Only this form of cast changes an address space.
  return (T __attribute__((address_space(number)))*)pointer;
}

WARPWISE_DEVICE char* dynamic_shared() {
  extern __shared__ __attribute__((aligned(dynamic_shared_alignment))) char warpwise_dynamic_shared[];
  return warpwise_dynamic_shared;
}

/// A kernel cannot ask, so no assertion on it fails.
WARPWISE_DEVICE unsigned dynamic_shared_bytes() { return ~0U; }

WARPWISE_DEVICE void trap() { __builtin_trap(); }

}  // namespace warpwise::isa
