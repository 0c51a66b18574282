#include <warpwise/warpwise.cuh>

namespace ww = warpwise;

// CHECK sass x1: BAR\.SYNC\S* 0x1, 0x60
// CHECK resources: used 2 barriers
extern "C" __global__ void a_constant_id_reserves_no_more() { ww::sync(ww::warps<3>{0, ww::barrier_id<1>}); }

// CHECK resources: used 3 barriers
extern "C" __global__ void nor_with_a_run_time_count(int count) {
  ww::sync(ww::warps<>{0, count, ww::barrier_id<2>});
}

// CHECK resources: used 16 barriers
extern "C" __global__ void a_run_time_id_reserves_all(int id) { ww::sync(ww::warps<>{0, 2, id}); }

// CHECK ptx x1: bar\.warp\.sync -1
// CHECK sass x0: LANEID
extern "C" __global__ void whole_warp_needs_no_mask() { ww::sync(ww::lanes<8>{ww::whole_warp}); }

// CHECK ptx x0: bar
extern "C" __global__ void a_thread_needs_no_barrier() { ww::sync(ww::thread{}); }

// CHECK sass x0: WARPSYNC|BSSY|CALL
extern "C" __global__ void loops_on_warp_id_stay_converged(float* to, const float* from, int rows) {
  float sum = 0;
#pragma unroll 1
  for (int row = ww::warp_id(); row < rows; row += 4)
    sum += __shfl_xor_sync(~0U, from[row * 32 + ww::lane_id()], 1);
  to[threadIdx.x] = sum;
}
