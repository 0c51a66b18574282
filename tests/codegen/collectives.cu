#include <warpwise/warpwise.cuh>

namespace ww = warpwise;

#define OWN(values) (values)[threadIdx.x]

// CHECK sass sm>=80 x1: REDUX
// CHECK sass sm>=80 x0: SHFL
// CHECK sass sm<80 x5: SHFL
// CHECK sass x0: BRA
extern "C" __global__ void a_float_maximum_is_one_redux(float* x) {
  OWN(x) = ww::reduce(ww::warp{}, OWN(x), ww::op::max);
}

// CHECK sass sm>=80 x2: REDUX
// CHECK sass x0: BRA
extern "C" __global__ void arg_max_is_two(ww::indexed<float>* x) {
  OWN(x) = ww::arg_max(ww::warp{}, OWN(x).value, OWN(x).index);
}

// CHECK sass x4: SHFL
// CHECK sass x4: FMNMX
// CHECK sass x0: BRA|LANEID|MATCH|WARPSYNC
extern "C" __global__ void whole_warp_costs_what_a_full_mask_does(float* x) {
  OWN(x) = ww::reduce(ww::lanes<16>{ww::whole_warp}, OWN(x), ww::op::max);
}

// CHECK sass x9: SHFL
// CHECK sass x0: BRA
extern "C" __global__ void eight_sums_take_nine_shuffles(const ww::vec<float, 8>* x, float* y) {
  OWN(y) = ww::reduce_scatter(ww::warp{}, OWN(x), ww::op::sum);
}

// CHECK sass x2: SHFL
// CHECK sass x0: BRA
extern "C" __global__ void transpose_2x2(ww::vec<float, 2>* x) {
  OWN(x) = ww::transpose(ww::lanes<2, 4>{ww::whole_warp}, OWN(x));
}

// CHECK sass x12: SHFL
// CHECK sass x0: BRA
extern "C" __global__ void transpose_8x8(ww::vec<int, 8>* x) {
  OWN(x) = ww::transpose(ww::lanes<8>{ww::whole_warp}, OWN(x));
}

struct compose {
  __device__ float2 operator()(float2 a, float2 b) const { return {a.x * b.x, a.y * b.x + b.y}; }
};

// CHECK sass x20: SHFL
// CHECK sass x0: BRA
extern "C" __global__ void a_functor_needs_no_branch(float2* x) {
  OWN(x) = ww::reduce(ww::warp{}, ww::inclusive_scan(ww::warp{}, OWN(x), compose{}), compose{});
}

// CHECK sass x7: SHFL
// CHECK sass x0: BRA
extern "C" __global__ void exclusive_scan_with_total(ww::scanned<int>* x) {
  OWN(x) = ww::exclusive_scan(ww::warp{}, OWN(x).value, ww::op::sum, ww::with_total);
}

// CHECK sass x2: BAR\.SYNC
// CHECK sass x0: \bLD\.|\bST\.
extern "C" __global__ void with_scratch_takes_one_barrier_each(float* x) {
  __shared__ ww::scratch<ww::tuple<float, float>> storage;
  const auto team = ww::with_scratch(ww::block<256>{}, storage);
  const auto [largest, sum] =
      ww::reduce(team, ww::tuple{OWN(x), OWN(x)}, ww::tuple{ww::op::max, ww::op::sum});
  OWN(x) = ww::reduce(team, OWN(x) * sum - largest, ww::op::sum);
}

// CHECK ptx sm>=90 x1: elect\.sync
// CHECK ptx sm<90 x0: elect\.sync
extern "C" __global__ void elect(int* x) {
  if (ww::elect(ww::warp{})) *x = 1;
}

// CHECK ptx sm>=90: mapa
extern "C" __global__ void a_cluster_reduction_assembles([[maybe_unused]] float* x) {
  if constexpr (ww::target::has_cluster) {
    __shared__ ww::scratch<float> storage;
    OWN(x) = ww::reduce(ww::cluster{}, OWN(x), ww::op::sum, storage);
  }
}
