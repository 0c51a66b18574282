// The ready kernels. Each formula takes seconds to compile, so without THOROUGH there are only those that use something new.
#include "../../python/warpwise/torch/kernels/formula.cuh"
#include "../../python/warpwise/torch/kernels/launchers.cuh"

namespace warpwise::detail::operators {

template <class... Launchers>
void instantiate(const argument* arguments, Launchers... each) {
  (call(each, nullptr, arguments), ...);
}

using fp8 = __nv_fp8_e4m3;

template <class T>
void instantiate_in(const argument* arguments) {
  instantiate(arguments, rms_norm<matrix, T, void>, add_rms_norm<T, T, void>, softmax<T>,
              quantize<fp8, matrix<float>, T>, topk_softmax<T>, route_grouped<T, float>, top_k<T>,
              sample<T, sampling_kernels::plain>, all_reduce_add_rms_norm<T, T, T>);
}

void instantiate_all(const argument* arguments) {
  using bf16 = __nv_bfloat16;
  instantiate(arguments, softmax<bf16>, add_rms_norm_quantized<fp8, group_scales, bf16, bf16, bf16>,
              silu_mul_quantized<fp8, row_scales, bf16>, rotary_embedding<bf16, std::int32_t, bf16, bf16>);
  instantiate(arguments, topk_softmax<bf16>, route_grouped<bf16, float>, top_k<bf16>,
              sample<bf16, sampling_kernels::plain>);
  instantiate(arguments, transpose<std::uint8_t>, transpose<std::int16_t>, transpose<std::int32_t>,
              gather_rows<std::int32_t>, gather_rows<std::int64_t>, scatter_rows<std::int32_t>,
              scatter_rows<std::int64_t>);
  instantiate(arguments, linear<bf16, bf16>, paged_attention<bf16, fp8>,
              rotate_and_append<bf16, fp8, float, bf16>, merge_attention<bf16>);
  instantiate(arguments, all_reduce_add_rms_norm_quantized<fp8, float_scales, bf16, float, bf16>);
  instantiate(arguments, moe_align<std::int32_t>, moe_combine<bf16>,
              moe_scatter_quantized<e2m1x2, nvfp4_scales, bf16>,
              moe_activation_quantized<fp8, float_scales, bf16>);
// The linter searches the ready kernels only here.
#if defined(THOROUGH) || defined(__clang_analyzer__)
  instantiate(arguments, decode_layers<bf16, bf16>, sample<bf16, sampling_kernels::general>,
              add_rms_norm_quantized<e2m1x2, nvfp4_scales, bf16, bf16, void>);
#endif
#ifdef THOROUGH
  instantiate(arguments, linear<bf16, fp8>, linear<__half, __half>, paged_attention<bf16, bf16>);
  instantiate(arguments, all_reduce_add_rms_norm_quantized<fp8, float_scales, bf16, bf16, bf16>);
  instantiate(arguments, quantize<fp8, mx_scales, bf16>, moe_scatter<bf16>, moe_activation<float>,
              moe_combine<float>, sample<float, sampling_kernels::general>);
  instantiate(arguments, layer_norm_quantized<fp8, mx_scales, bf16, float>);
  instantiate_in<float>(arguments);
  instantiate_in<__half>(arguments);
  instantiate_in<bf16>(arguments);
  instantiate(arguments, layer_norm<matrix, bf16, void>, silu_mul<bf16>, gelu_mul<bf16>,
              find_tensor_scale<bf16, fp8>, add_rms_norm_quantized<fp8, matrix<float>, bf16, bf16, void>,
              gelu_mul_quantized<fp8, tensor_scale, bf16>, rotary_embedding<bf16, std::int64_t, float, void>,
              rms_norm<head_matrix, bf16, float>);
#endif
}

}  // namespace warpwise::detail::operators
