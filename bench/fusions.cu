// Fusions that are no ready kernels, each as a user would first write it.
#include <cstdint>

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

/// The modulated layer norm of diffusion transformers.
struct modulated_norm {
  ww::matrix<__nv_bfloat16> out;
  ww::matrix<const __nv_bfloat16> in;
  const __nv_bfloat16 *gains, *shifts;
  float epsilon;

  template <class Row>
  __device__ void operator()(Row row) const {
    const auto x = row.load(in);
    const auto centred = x - row.mean(x);
    const float scale = rsqrtf(row.mean(centred * centred) + epsilon);
    row.store(out, centred * scale * (1 + row.load(gains)) + row.load(shifts));
  }
};

/// Smoothing by column, then int8 with a scale for each row.
struct smoothed_int8 {
  ww::matrix<std::int8_t> out;
  float* scales;
  ww::matrix<const __nv_bfloat16> in;
  const __nv_bfloat16* smoothing;

  template <class Row>
  __device__ void operator()(Row row) const {
    const auto x = row.load(in) * row.load(smoothing);
    const float scale = row.max(ww::map([](float each) { return fabsf(each); }, x)) / 127;
    if (row.elect()) scales[row.index()] = scale;
    row.store(out, ww::map([](float each) { return static_cast<std::int8_t>(__float2int_rn(each)); },
                           x * (1 / scale)));
  }
};

}  // namespace

extern "C" __attribute__((visibility("default"))) int soft_cap(cudaStream_t stream, __nv_bfloat16* out,
                                                               const __nv_bfloat16* in, int rows, int columns,
                                                               float cap) {
  const capped_log_softmax formula{{out, rows, columns}, {in, rows, columns}, cap};
  return ww::for_each_row(formula.in, stream, formula).code();
}

extern "C" __attribute__((visibility("default"))) int modulate(cudaStream_t stream, __nv_bfloat16* out,
                                                               const __nv_bfloat16* in,
                                                               const __nv_bfloat16* gains,
                                                               const __nv_bfloat16* shifts, int rows,
                                                               int columns, float epsilon) {
  const modulated_norm formula{{out, rows, columns}, {in, rows, columns}, gains, shifts, epsilon};
  return ww::for_each_row(formula.in, stream, formula).code();
}

extern "C" __attribute__((visibility("default"))) int smooth_int8(cudaStream_t stream, std::int8_t* out,
                                                                  float* scales, const __nv_bfloat16* in,
                                                                  const __nv_bfloat16* smoothing, int rows,
                                                                  int columns) {
  const smoothed_int8 formula{{out, rows, columns}, scales, {in, rows, columns}, smoothing};
  return ww::for_each_row(formula.in, stream, formula).code();
}
