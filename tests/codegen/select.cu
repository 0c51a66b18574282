#include <warpwise/select.cuh>

namespace ww = warpwise;

#define OWN(values) (values)[threadIdx.x]

// CHECK sass x0: BRA
extern "C" __global__ void an_ordered_key_needs_no_branch(const float* x, int* keys) {
  OWN(keys) = ww::ordered_key(OWN(x));
}

// CHECK sass sm>=80 x2: REDUX
// CHECK sass x0: STS|LDS
extern "C" __global__ void a_round_of_top_k_is_two_redux(ww::vec<float, 8>* x, ww::vec<int, 8>* i,
                                                         ww::indexed<float>* best) {
  OWN(best) = ww::top_k<8>(ww::warp{}, OWN(x), OWN(i))[0];
}

// CHECK sass x0: STS|LDS|BAR
extern "C" __global__ void a_warp_sorts_in_registers(ww::vec<float, 8>* x, ww::vec<int, 8>* i) {
  auto values = OWN(x);
  auto indices = OWN(i);
  ww::sort(ww::warp{}, values, indices);
  OWN(x) = values;
  OWN(i) = indices;
}

// CHECK sass x0: CAS
extern "C" __global__ void weights_are_summed_without_a_loop(ww::vec<float, 4>* x, ww::vec<int, 4>* i,
                                                             ww::vec<unsigned long long, 4>* weights,
                                                             int* found) {
  __shared__ ww::weighted_select_scratch storage;
  OWN(found) = ww::kth_largest_by_weight(ww::block<256>{}, OWN(x), OWN(i), OWN(weights), 1000, storage).index;
}
