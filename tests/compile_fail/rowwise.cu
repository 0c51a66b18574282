#include <warpwise/rowwise.cuh>

namespace ww = warpwise;

__global__ void on_vecs(float* p, ww::vec<float, 4> x, ww::vec<float, 2> two, ww::vec<int, 4> counts,
                        ww::vec<__half, 4> halves) {
  ww::store_first(3, p, ww::load_first<4>(3, p, 0) * x + halves);
  // ERROR: convert a vec of even length
  ww::convert<ww::e2m1x2>(1.0F);
  // ERROR: only a conversion to ue8m0 takes toward_zero
  ww::convert<__half>(x, ww::toward_zero);
  // ERROR: vecs of one length
  x + two;
  // ERROR: convert one of them
  x* counts;
  // ERROR: takes only an integer
  counts * 0.5F;
  // ERROR: the number of elements first
  ww::load_first<4>(0.0F, p, 3);
}

struct formula {
  ww::matrix<float> values;

  template <class Row>
  __device__ void operator()(Row row) const {
    const auto x = row.load(values);
    row.store(values, row.sum(x, ww::groups_of<8>));
    // ERROR: a power of two from 8 to 128
    row.sum(x, ww::groups_of<48>);
    // ERROR: __nv_fp8_e4m3 or __nv_fp8_e5m2
    row.store_quantized(values, values, x);
    // ERROR: __nv_fp8_e4m3 or __nv_fp8_e5m2
    row.store_quantized(values, ww::tensor_scale{}, x);
    // ERROR: nvfp4_scales go with e2m1x2
    row.store_quantized(ww::matrix<__nv_fp8_e4m3>{}, ww::nvfp4_scales{}, x);
  }
};

ww::status launch(formula chosen) { return ww::for_each_row(ww::row_shape<float, 8>(1, 8), nullptr, chosen); }
