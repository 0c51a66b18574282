// A mistake that the library detects in a formula is reported once, although the formula is compiled into many kernels.
#include <warpwise/rowwise.cuh>

namespace ww = warpwise;

struct formula {
  ww::matrix<float> values;

  template <class Row>
  __device__ void operator()(Row row) const {
    const auto x = row.load(values);
    row.store(values, fabsf(x));
    // ERROR: convert one of them
    row.store(values, x + row.columns());
    // ERROR: where
    row.store(values, x > 0 ? x : -x);
  }
};

ww::status launch(formula chosen) { return ww::for_each_row(chosen.values, nullptr, chosen); }
