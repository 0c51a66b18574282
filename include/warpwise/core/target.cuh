// What the compiler is building for. No other header reads the compiler's macros.
#pragma once

#if __cplusplus < 201703L && !(defined(_MSVC_LANG) && _MSVC_LANG >= 201703L)
#error "warpwise needs C++17 or later: pass -std=c++17"
#endif

// The tests also set it, to run the AMD code on a host.
#ifndef WARPWISE_DETAIL_AMD
#if defined(__HIP__) && !defined(__CUDACC__)
#define WARPWISE_DETAIL_AMD 1
#include <hip/hip_runtime.h>
#else
#define WARPWISE_DETAIL_AMD 0
#endif
#endif

#if defined(__HIP_DEVICE_COMPILE__) && defined(__AMDGCN__) && !defined(__GFX9__)
#error "warpwise supports only AMD GPUs with 64-lane waves, such as gfx90a, gfx942 and gfx950"
#endif

#if defined(__gfx942__)
#define WARPWISE_DETAIL_GFX942 1
#else
#define WARPWISE_DETAIL_GFX942 0
#endif

#if defined(__gfx950__)
#define WARPWISE_DETAIL_GFX950 1
#else
#define WARPWISE_DETAIL_GFX950 0
#endif

// The real-time counter runs at 25 MHz before gfx942, and at 100 MHz from it.
#if defined(__gfx900__) || defined(__gfx906__) || defined(__gfx908__) || defined(__gfx90a__)
#define WARPWISE_DETAIL_NS_PER_TICK 40
#else
#define WARPWISE_DETAIL_NS_PER_TICK 10
#endif

#if defined(__CUDA_ARCH__) && !WARPWISE_DETAIL_AMD
#define WARPWISE_DEVICE_PASS 1
#define WARPWISE_DETAIL_SM (__CUDA_ARCH__ / 10)
#elif defined(__HIP_DEVICE_COMPILE__)
#define WARPWISE_DEVICE_PASS 1
#define WARPWISE_DETAIL_SM 0
#else
#define WARPWISE_DEVICE_PASS 0
#define WARPWISE_DETAIL_SM 0
#endif

// HIP's device memcpy is a loop over bytes, and NVRTC has no built-in one.
#if defined(__clang__) && !defined(__NVCC__)
#define WARPWISE_DETAIL_MEMCPY __builtin_memcpy
#define WARPWISE_DETAIL_TRAP __builtin_trap
#else
#define WARPWISE_DETAIL_MEMCPY memcpy
#define WARPWISE_DETAIL_TRAP __trap
#endif

#if defined(__CUDACC_RTC__)
#define WARPWISE_HAS_STANDARD_HEADERS 0
#else
#define WARPWISE_HAS_STANDARD_HEADERS 1
#endif

#if defined(__CUDACC_VER_MAJOR__)
#define WARPWISE_DETAIL_TOOLKIT (__CUDACC_VER_MAJOR__ * 1000 + __CUDACC_VER_MINOR__ * 10)
#elif defined(CUDA_VERSION)
#define WARPWISE_DETAIL_TOOLKIT CUDA_VERSION
#else
#define WARPWISE_DETAIL_TOOLKIT 0
#endif

#if defined(__CUDACC_DEBUG__) || (defined(__clang__) && !defined(__NVCC__) && !defined(__OPTIMIZE__))
#define WARPWISE_DETAIL_OPTIMISED 0
#else
#define WARPWISE_DETAIL_OPTIMISED 1
#endif

// The "C" constraint, which pastes a constant string into an asm statement.
#if defined(__NVCC__) && WARPWISE_DETAIL_TOOLKIT >= 12060
#define WARPWISE_HAS_STRING_OPERANDS 1
#else
#define WARPWISE_HAS_STRING_OPERANDS 0
#endif

#if defined(__CUDA_ARCH_FAMILY_SPECIFIC__) || defined(__CUDA_ARCH_FEAT_SM100_ALL)
#define WARPWISE_DETAIL_FAMILY_TARGET 1
#else
#define WARPWISE_DETAIL_FAMILY_TARGET 0
#endif

// sm_90a, or a later target with a suffix.
#if defined(__CUDA_ARCH_FEAT_SM90_ALL) || WARPWISE_DETAIL_FAMILY_TARGET
#define WARPWISE_DETAIL_SPECIFIC_TARGET 1
#else
#define WARPWISE_DETAIL_SPECIFIC_TARGET 0
#endif

// Before a host-and-device template that may be given something for one side only.
#if defined(__NVCC__)
#define WARPWISE_CALLS_EITHER_SIDE _Pragma("nv_exec_check_disable")
#else
#define WARPWISE_CALLS_EITHER_SIDE
#endif

#if defined(__CUDACC__) || defined(__HIP__)
#define WARPWISE_DEVICE __device__ __forceinline__
#define WARPWISE_HOST_DEVICE __host__ __device__ __forceinline__
#else
#define WARPWISE_DEVICE inline
#define WARPWISE_HOST_DEVICE inline
#endif

// Before a function that does not return. Clang takes the calls in one to be rare and does not inline them, so
// whatever a lambda captures would go to memory.
#if defined(__clang__) && !defined(__NVCC__)
#define WARPWISE_DETAIL_INLINE_CALLS __attribute__((flatten))
#else
#define WARPWISE_DETAIL_INLINE_CALLS
#endif

// An `inline constexpr` object is undefined in device code once a reference binds to it.
#if WARPWISE_DEVICE_PASS
#define WARPWISE_TAG [[maybe_unused]] static __device__ constexpr
#define WARPWISE_UNROLL _Pragma("unroll")
#define WARPWISE_NO_UNROLL _Pragma("unroll 1")
#else
#define WARPWISE_TAG [[maybe_unused]] inline constexpr
#define WARPWISE_UNROLL
#define WARPWISE_NO_UNROLL
#endif

namespace warpwise {

/// Lanes in a warp.
#if WARPWISE_DETAIL_AMD
inline constexpr int warp_size = 64;
using lane_mask = unsigned long long;
#else
inline constexpr int warp_size = 32;
/// A bit for each lane.
using lane_mask = unsigned;
#endif

/// Facts about the device code being compiled, for `if constexpr`. All are false or 0 in the host pass. On AMD, a flag is
/// false unless its comment names the target.
namespace target {

/// 90 for sm_90, and so on.
inline constexpr int sm = WARPWISE_DETAIL_SM;

/// Not built with -G.
inline constexpr bool is_optimised = WARPWISE_DEVICE_PASS && WARPWISE_DETAIL_OPTIMISED;

/// `l2::prefetch_64` and `l2::prefetch_128` take effect.
inline constexpr bool has_l2_prefetch = sm >= 75;
/// `l2::prefetch_256` takes effect.
inline constexpr bool has_l2_prefetch_256 = sm >= 80;
/// `l2::evict_first` and `l2::evict_last` take effect; in `copy_async`, only from CUDA 13.4.
inline constexpr bool has_l2_eviction = sm >= 80;
/// `copy_async` can be asynchronous.
inline constexpr bool has_async_copy = sm >= 80;
/// A block's `barrier` can be the hardware's.
inline constexpr bool has_mbarrier = sm >= 80;
/// A warp reduces integers of up to 4 bytes in one instruction.
inline constexpr bool has_redux = sm >= 80;
/// `op::min_nan` and `op::max_nan` take one instruction, except for `double`. Of AMD's targets, gfx950 has this.
inline constexpr bool has_nan_extremes = sm >= 80 || WARPWISE_DETAIL_GFX950;
/// One instruction converts two floats to f16 or to bf16, as on gfx950.
inline constexpr bool has_pair_conversions = sm >= 80 || WARPWISE_DETAIL_GFX950;
/// There are instructions for bf16.
inline constexpr bool has_bf16 = sm >= 80;
/// There are conversions for fp8 in the OCP formats, which NVIDIA's GPUs and gfx950 use.
inline constexpr bool has_fp8 = (sm >= 89 && WARPWISE_DETAIL_TOOLKIT >= 12010) || WARPWISE_DETAIL_GFX950;
/// There are conversions for fp8 in the fnuz formats, which only gfx942 uses.
inline constexpr bool has_fnuz_fp8 = WARPWISE_DETAIL_GFX942;
/// `cluster` compiles.
inline constexpr bool has_cluster = sm >= 90;
/// `load_bulk` and `store_bulk` use the copy engine.
inline constexpr bool has_bulk_copy = sm >= 90;
/// A dependent launch can overlap the kernel before it.
inline constexpr bool has_dependent_launch = sm >= 90;
/// A warp's `elect` is one instruction.
inline constexpr bool has_elect = sm >= 90;
/// A fence can be an acquire alone, or a release alone.
inline constexpr bool has_one_way_fence = sm >= 90 && WARPWISE_DETAIL_TOOLKIT >= 12080;
/// `load_matrices` is one instruction.
inline constexpr bool has_load_matrices = sm >= 75;
/// `multiply_add` is one instruction of the tensor cores.
inline constexpr bool has_multiply_add = sm >= 80;
/// `store_matrices` is one instruction.
inline constexpr bool has_store_matrices = sm >= 90;
/// `load_tile` and `store_tile` use the copy engine.
inline constexpr bool has_tensor_maps = sm >= 90;
/// The engine's tensor maps can be changed by a kernel.
inline constexpr bool has_tensor_map_changes = sm >= 90 && WARPWISE_DETAIL_SPECIFIC_TARGET;
/// `multicast_tiles` reads each tile once.
inline constexpr bool has_multicast = sm >= 90 && sm < 120 && WARPWISE_DETAIL_SPECIFIC_TARGET;
/// `shrink_registers` and `grow_registers` take effect.
inline constexpr bool has_register_transfer = sm >= 90 && WARPWISE_DETAIL_SPECIFIC_TARGET;
/// Accesses through a `multicast_pointer` compile.
inline constexpr bool has_multimem = sm >= 90;
/// A warp finds the extremes of floats in one instruction, with no conversion.
inline constexpr bool has_float_redux = sm / 10 == 10 && WARPWISE_DETAIL_FAMILY_TARGET;
/// There are conversions for fp4 and ue8m0.
inline constexpr bool has_fp4 = sm >= 100 && WARPWISE_DETAIL_FAMILY_TARGET;
/// `take_over_blocks` can cancel blocks that have yet to start.
inline constexpr bool has_launch_control = sm >= 100;
/// 32 bytes of global memory move in one instruction.
inline constexpr bool has_256_bit_access = sm >= 100 && WARPWISE_DETAIL_TOOLKIT >= 12090;

}  // namespace target
}  // namespace warpwise
