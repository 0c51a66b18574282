#include <warpwise/compat/cute.cuh>
#include <warpwise/compat/deepspeed.cuh>
#include <warpwise/compat/sglang.cuh>
#if !WARPWISE_DETAIL_AMD
#include <warpwise/compat/mooncake.cuh>
#endif

// compat_test.py has every name. These are the originals' defects.

// CHECK ptx x1: @p ld\.global\.cs\.v4
// CHECK ptx x1: st\.global\.cg\.b16
extern "C" __global__ void policies_are_kept(const short* in, short* out, bool wanted) {
  short values[8];
  mem_access::load_global<16, mem_access::LoadPolicy::CacheStreaming>(values, in, wanted);
  mem_access::store_global<2, mem_access::StorePolicy::CacheGlobal>(out, values + 5);
}

// CHECK ptx sm>=80 x1: cp\.async\.cg
// CHECK ptx sm<80 x0: cp\.async
extern "C" __global__ void asynchronous_names_exist_everywhere(const int4* in, int4* out) {
  __shared__ int4 staged;
  mem_access::memcpy_async_cg(&staged, in);
  mem_access::memcpy_async_fence();
  mem_access::memcpy_async_wait<0>();
  *out = staged;
}

// CHECK ptx sm>=90 x1: elect\.sync
// CHECK ptx sm<90 x0: elect
// CHECK ptx x0: redux\.sync\.max\.f32
extern "C" __global__ void older_and_plain_targets_build(float* values) {
  const float largest = device::warp::reduce_max(values[threadIdx.x]);
  if (device::warp::elect_one_lane()) *values = largest;
}

// CHECK ptx x2: st\.global
extern "C" __global__ void both_outputs_are_written(unsigned a, unsigned b, unsigned* first,
                                                    unsigned* second) {
  cute::SM50_Shuffle_U32_2x2Trans_XOR4::copy(a + threadIdx.x, b, first[threadIdx.x], second[threadIdx.x]);
}
