// A fusion that the library has not been tuned for, as a user would first write it: logit soft-capping, then log-softmax.
#include <warpwise/rowwise.cuh>

namespace ww = warpwise;

namespace {

struct capped_log_softmax {
  ww::matrix<__nv_bfloat16> out;
  ww::matrix<const __nv_bfloat16> in;
  float cap;

  template <class Row>
  __device__ void operator()(Row row) const {
    const auto x = cap * ww::map([](float each) { return tanhf(each); }, row.load(in) / cap);
    row.store(out, x - row.log_sum_exp(x));
  }
};

}  // namespace

extern "C" __attribute__((visibility("default"))) int soft_cap(cudaStream_t stream, __nv_bfloat16* out,
                                                               const __nv_bfloat16* in, int rows, int columns,
                                                               float cap) {
  const capped_log_softmax formula{{out, rows, columns}, {in, rows, columns}, cap};
  return ww::for_each_row(formula.in, stream, formula).code();
}
