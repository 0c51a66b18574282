// The launchers behind a C interface, for native.py. Without PyTorch's headers this builds in seconds, and suits
// any of its versions. Each function returns null, or why it failed.
#include <cstdint>

#include <warpwise/kernels.cuh>

namespace ww = warpwise;

enum class dtype : std::int32_t { float32, float16, bfloat16, other };

/// `Matrix` in native.py.
struct tensor {
  void* data;
  std::int64_t rows;
  std::int64_t columns;
  std::int64_t stride;
  std::int32_t element_bytes;
  dtype type;

  template <class T>
  ww::matrix<T> as() const {
    return {static_cast<T*>(data), rows, columns, stride};
  }
  ww::rows as_rows() const { return {data, rows, columns * element_bytes, stride * element_bytes}; }
};

namespace {

const char* error_of(ww::status result) { return result.ok() ? nullptr : result.message(); }

/// Calls `launch` with a value of the tensor's type.
template <class Launch>
const char* with_float(const tensor& like, Launch launch) {
  if (like.type == dtype::float32) return error_of(launch(float{}));
  if (like.type == dtype::float16) return error_of(launch(__half{}));
  if (like.type == dtype::bfloat16) return error_of(launch(__nv_bfloat16{}));
  return "the type is not float32, float16 or bfloat16";
}

template <class Launch>
const char* with_indices(const tensor& indices, Launch launch) {
  return error_of(indices.element_bytes == 4 ? launch(static_cast<const std::int32_t*>(indices.data))
                                             : launch(static_cast<const std::int64_t*>(indices.data)));
}

}  // namespace

extern "C" {

const char* rms_norm(cudaStream_t stream, const tensor* out, const tensor* in, const tensor* weights,
                     float epsilon) {
  return with_float(*in, [&](auto element) {
    using T = decltype(element);
    return ww::rms_norm(out->as<T>(), in->as<T>(), weights->as<T>().data, epsilon, stream);
  });
}

const char* add_rms_norm(cudaStream_t stream, const tensor* out, const tensor* residual, const tensor* in,
                         const tensor* weights, float epsilon) {
  return with_float(*in, [&](auto element) {
    using T = decltype(element);
    return ww::add_rms_norm(out->as<T>(), residual->as<T>(), in->as<T>(), weights->as<T>().data, epsilon,
                            stream);
  });
}

const char* softmax(cudaStream_t stream, const tensor* out, const tensor* in, float temperature) {
  return with_float(*in, [&](auto element) {
    using T = decltype(element);
    return ww::softmax(out->as<T>(), in->as<T>(), temperature, stream);
  });
}

const char* topk_softmax(cudaStream_t stream, const tensor* weights, const tensor* experts,
                         const tensor* logits, int renormalize) {
  ww::topk_softmax_options options;
  options.renormalize = renormalize != 0;
  return with_float(*logits, [&](auto element) {
    return ww::topk_softmax(weights->as<float>(), experts->as<int>(), logits->as<decltype(element)>(), stream,
                            options);
  });
}

const char* route_grouped(cudaStream_t stream, const tensor* weights, const tensor* experts,
                          const tensor* logits, const tensor* bias, int groups, int kept_groups,
                          int renormalize, float scale) {
  ww::route_grouped_options options;
  options.renormalize = renormalize != 0;
  options.scale = scale;
  return with_float(*logits, [&](auto element) {
    return ww::route_grouped(weights->as<float>(), experts->as<int>(), logits->as<decltype(element)>(),
                             bias->as<float>().data, {groups, kept_groups}, stream, options);
  });
}

const char* top_k(cudaStream_t stream, const tensor* values, const tensor* indices, const tensor* logits,
                  int sorted) {
  ww::top_k_options options;
  options.sorted = sorted != 0;
  return with_float(*logits, [&](auto element) {
    using T = decltype(element);
    return ww::top_k(values->as<T>(), indices->as<int>(), logits->as<T>(), stream, options);
  });
}

const char* sample(cudaStream_t stream, const tensor* tokens, const tensor* logits, const tensor* seeds,
                   const tensor* offsets, float temperature, int top_k, float top_p, float min_p) {
  const ww::sample_settings settings{{},
                                     temperature,
                                     top_k,
                                     top_p,
                                     min_p,
                                     ww::per_row(seeds->as<std::uint64_t>().data),
                                     ww::per_row(offsets->as<std::uint64_t>().data)};
  return with_float(*logits, [&](auto element) {
    return ww::sample(tokens->as<int>().data, logits->as<decltype(element)>(), settings, stream);
  });
}

const char* quantize_fp8(cudaStream_t stream, const tensor* out, const tensor* scales, const tensor* in) {
  return with_float(*in, [&](auto element) {
    return ww::quantize_fp8(out->as<__nv_fp8_e4m3>(), scales->as<float>(), in->as<decltype(element)>(),
                            stream);
  });
}

const char* transpose(cudaStream_t stream, const tensor* out, const tensor* in) {
  const auto launch = [&](auto element) {
    return error_of(ww::transpose(out->as<decltype(element)>(), in->as<decltype(element)>(), stream));
  };
  if (in->element_bytes == 1) return launch(std::uint8_t{});
  return in->element_bytes == 2 ? launch(std::uint16_t{}) : launch(std::uint32_t{});
}

const char* gather_rows(cudaStream_t stream, const tensor* out, const tensor* pool, const tensor* indices) {
  // A new tensor has nothing worth keeping, so no index is padding, and any outside the pool gives zeros.
  ww::gather_scatter_options options;
  options.padding_index = INT64_MIN;
  return with_indices(*indices, [&](auto* each) {
    return ww::gather_rows(out->as_rows(), pool->as_rows(), each, indices->columns, stream, options);
  });
}

const char* scatter_rows(cudaStream_t stream, const tensor* pool, const tensor* rows, const tensor* indices) {
  return with_indices(*indices, [&](auto* each) {
    return ww::scatter_rows(pool->as_rows(), rows->as_rows(), each, indices->columns, stream);
  });
}

}  // extern "C"
