// The ready kernels. Each formula takes seconds to compile, so without THOROUGH there are only those that use something new.
#include "../../python/warpwise/torch/launchers.cuh"

namespace warpwise::detail::torch {

template <class... Launchers>
void instantiate(const argument* arguments, Launchers... each) {
  (call(each, nullptr, arguments), ...);
}

template <class T>
void instantiate_in(const argument* arguments) {
  instantiate(arguments, rms_norm<T, false>, add_rms_norm<T, false>, softmax<T>,
              quantize_fp8<T, __nv_fp8_e4m3, matrix<float>>, topk_softmax<T>, route_grouped<T>, top_k<T>,
              sample<T>);
}

void instantiate_all(const argument* arguments) {
  using bf16 = __nv_bfloat16;
  using fp8 = __nv_fp8_e4m3;
  instantiate(arguments, softmax<bf16>, add_rms_norm_fp8<bf16, fp8, group_scales, true>,
              silu_mul_fp8<bf16, fp8, row_scales>, rotary_embedding<bf16, std::int32_t, bf16, true>);
  instantiate(arguments, topk_softmax<bf16>, route_grouped<bf16>, top_k<bf16>, sample<bf16>);
  instantiate(arguments, transpose<std::uint8_t>, transpose<std::int16_t>, transpose<std::int32_t>,
              gather_rows<std::int32_t>, gather_rows<std::int64_t>, scatter_rows<std::int32_t>,
              scatter_rows<std::int64_t>);
#ifdef THOROUGH
  instantiate_in<float>(arguments);
  instantiate_in<__half>(arguments);
  instantiate_in<bf16>(arguments);
  instantiate(arguments, layer_norm<bf16>, silu_mul<bf16>, gelu_mul<bf16>, find_tensor_scale<bf16, fp8>,
              add_rms_norm_fp8<bf16, fp8, matrix<float>, false>, gelu_mul_fp8<bf16, fp8, tensor_scale>,
              rotary_embedding<bf16, std::int64_t, float, false>);
#endif
}

}  // namespace warpwise::detail::torch
