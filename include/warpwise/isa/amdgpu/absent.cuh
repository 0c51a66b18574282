// Instructions that AMD lacks. The primitives name them only behind `target::` flags that are false here, so they need
// declaring and no more.
#pragma once

#include <warpwise/core/traits.cuh>
#include <warpwise/core/vec.cuh>

namespace warpwise::isa {

#define WARPWISE_ABSENT(result, name)   \
  template <auto..., class... Operands> \
  WARPWISE_DEVICE result name(Operands...);
WARPWISE_ABSENT(void, commit_copies)
WARPWISE_ABSENT(void, wait_for_copies)
WARPWISE_ABSENT(void, tie_copies_to)
WARPWISE_ABSENT(void, init_mbarrier)
WARPWISE_ABSENT(void, invalidate_mbarrier)
WARPWISE_ABSENT(void, arrive_in_block)
WARPWISE_ABSENT(void, expect_bytes)
WARPWISE_ABSENT(void, prefetch_bulk)
WARPWISE_ABSENT(void, prefetch_line)
WARPWISE_ABSENT(void, load_bulk)
WARPWISE_ABSENT(void, store_bulk)
WARPWISE_ABSENT(void, commit_bulk)
WARPWISE_ABSENT(void, wait_for_bulk)
WARPWISE_ABSENT(void, fence_async_proxy)
WARPWISE_ABSENT(void, wait_for_prerequisites)
WARPWISE_ABSENT(void, wait_for_prerequisites_unless_zero)
WARPWISE_ABSENT(void, launch_dependents)
WARPWISE_ABSENT(void, arrive_in_cluster)
WARPWISE_ABSENT(void, wait_for_cluster)
WARPWISE_ABSENT(void, try_cancel)
WARPWISE_ABSENT(int, block_in_cluster)
WARPWISE_ABSENT(int, blocks_in_cluster)
WARPWISE_ABSENT(int, reduce)
WARPWISE_ABSENT(bool, elect)
WARPWISE_ABSENT(bool, is_phase_over)
WARPWISE_ABSENT(float, reduce_floats)
WARPWISE_ABSENT(void*, in_block)
WARPWISE_ABSENT(detail::uint64_t, arrive)
WARPWISE_ABSENT(detail::uint64_t, arrive_expecting)
WARPWISE_ABSENT(detail::uint32_t, fp8x2_to_f16x2)
WARPWISE_ABSENT(detail::uint32_t, extreme_of_pairs)
WARPWISE_ABSENT(detail::uint32_t, add_bf16x2)
WARPWISE_ABSENT(detail::uint32_t, multiply_f16x2)
WARPWISE_ABSENT(detail::uint32_t, multiply_bf16x2)
WARPWISE_ABSENT(detail::uint16_t, f16x2_to_fp8x2)
WARPWISE_ABSENT(detail::uint8_t, f32_to_e2m1x2)
WARPWISE_ABSENT(detail::uint32_t, f32_to_e2m1x8)
WARPWISE_ABSENT(detail::uint32_t, e2m1x2_to_f16x2)
WARPWISE_ABSENT(void, e2m1x8_to_f16x2)
WARPWISE_ABSENT(detail::uint16_t, f32_to_ue8m0x2)
WARPWISE_ABSENT(detail::uint32_t, ue8m0x2_to_bf16x2)
#undef WARPWISE_ABSENT

WARPWISE_DEVICE vec<unsigned, 4> read_cancel_answer(const void* answer);
WARPWISE_DEVICE vec<unsigned, 4> block_index_in_cluster();

template <class Caller>
WARPWISE_DEVICE char* dynamic_shared_for_tiles();

template <class Access, int Bytes, class Condition>
WARPWISE_DEVICE void copy_async(void* to, const void* from, Condition when);

// These have no slower route, so a call that is left in a kernel is an error.
#define WARPWISE_NAMED_BARRIER \
  __device__                   \
  __attribute__((error("warpwise: AMD GPUs have no named barriers; use block, or a barrier object")))
WARPWISE_NAMED_BARRIER void sync_named(int id, int threads);
WARPWISE_NAMED_BARRIER void arrive_named(int id, int threads);
WARPWISE_NAMED_BARRIER bool sync_named_any(int id, int threads, bool vote);
#undef WARPWISE_NAMED_BARRIER

}  // namespace warpwise::isa
