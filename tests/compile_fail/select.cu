#include <warpwise/select.cuh>

namespace ww = warpwise;

__global__ void selection(ww::vec<float, 2> values, ww::vec<int, 2> indices, ww::vec<double, 2> wide,
                          ww::vec<float, 3> three, ww::vec<int, 3> places) {
  const ww::block<128> block{};
  __shared__ ww::select_scratch counts;
  __shared__ ww::sort_scratch<ww::block<128>, 1> small;
  __shared__ ww::top_k_scratch<ww::block<128>, 8> few;
  ww::kth_largest(block, values, indices, 3, counts);
  ww::top_k<8>(block, values, indices, few);
  ww::vec<float, 1> one{values[0]};
  ww::vec<int, 1> place{indices[0]};
  ww::sort(block, one, place, small);
  // ERROR: pass a __shared__ select_scratch
  ww::kth_largest(block, values, indices, 3);
  // ERROR: for weights a weighted_select_scratch
  ww::kth_largest_by_weight(block, values, indices, {1, 1}, 3, counts);
  // ERROR: pass a __shared__ sort_scratch<Group, N>
  ww::sort(block, values, indices);
  // ERROR: pass a __shared__ sort_scratch<Group, N>
  ww::sort(block, values, indices, small);
  // ERROR: sort takes a power of two
  ww::sort(ww::warp{}, three, places);
  // ERROR: pass a __shared__ top_k_scratch<Group, K>
  ww::top_k<200>(block, values, indices, few);
  // ERROR: pass a __shared__ top_k_scratch<Group, K>
  ww::top_k<8>(block, values, indices);
  // ERROR: of at most 4 bytes
  ww::top_k<8>(ww::warp{}, wide, indices);
  // ERROR: only one integer or float has an ordered key
  ww::ordered_key(values);
}
