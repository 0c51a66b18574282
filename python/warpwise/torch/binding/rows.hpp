// Norms, softmax and gated activations over the last dimension, and their results in fp8 or fp4.
#pragma once

#include "quantized.hpp"

namespace warpwise::detail::operators {

/// Checks a norm's arguments, and returns the template argument that stands for its weights.
inline const char* check_norm(const tensor& x, const tensor& residual, const tensor& weight, bool one_plus) {
  x.of_type(float_types).with_rows();
  residual.of_type({x.type, dtype::Float}).of_shape(x.size);
  weight.of_type({x.type, dtype::Float}).of_shape({x.columns()});
  if (one_plus && !weight) throw value_error("one_plus needs a weight");
  return !weight ? in_cpp(x.type) : one_plus || weight.type != x.type ? in_cpp(weight.type) : "void";
}

/// The same for a layer norm.
inline const char* check_layer_norm(const tensor& x, const tensor& weight, const tensor& bias) {
  const char* weights = check_norm(x, tensor(), weight, false);
  bias.of_type({weight ? weight.type : x.type}).of_shape({x.columns()});
  return weights;
}

inline const char* matrix_for(const argument& out, const argument& in) {
  return out.tokens == 1 && in.tokens == 1 ? "matrix" : "head_matrix";
}

inline shape gated_shape(const tensor& x) {
  if (x.of_type(float_types).with_rows().columns() % 2 != 0)
    throw value_error("x needs two halves, but its last dimension is " + std::to_string(x.columns()));
  return {x.rows(), x.columns() / 2};
}

inline bool is_by_tanh(const std::string& approximate) {
  if (approximate != "none" && approximate != "tanh")
    throw value_error("approximate is '" + approximate + "', not 'none' or 'tanh'");
  return approximate == "tanh";
}

inline void rms_norm(call& in, const tensor& x, const tensor& weight, double epsilon, bool one_plus) {
  const char* weights = check_norm(x, tensor(), weight, one_plus);
  const argument out = in.write(in.result(x.size, {x.type}), true), values = in.read(x, true);
  in.launch({"rms_norm", matrix_for(out, values), in_cpp(x.type), weights},
            {out, values, in.read(weight), integer(one_plus), number(epsilon)});
}

inline void add_rms_norm(call& in, const tensor& x, const tensor& residual, const tensor& weight,
                         double epsilon, bool one_plus) {
  const char* weights = check_norm(x, residual, weight, one_plus);
  in.launch({"add_rms_norm", in_cpp(x.type), in_cpp(residual.type), weights},
            {in.write(in.result(x.size, {x.type})), in.write(residual), in.read(x), in.read(weight),
             integer(one_plus), number(epsilon)});
}

inline void layer_norm(call& in, const tensor& x, const tensor& weight, const tensor& bias, double epsilon) {
  const char* weights = check_layer_norm(x, weight, bias);
  const argument out = in.write(in.result(x.size, {x.type}), true), values = in.read(x, true);
  in.launch({"layer_norm", matrix_for(out, values), in_cpp(x.type), weights},
            {out, values, in.read(weight), in.read(bias), number(epsilon)});
}

inline void softmax(call& in, const tensor& x, double temperature) {
  x.of_type(float_types).with_rows();
  in.launch({"softmax", in_cpp(x.type)},
            {in.write(in.result(x.size, {x.type})), in.read(x), number(temperature)});
}

inline void silu_mul(call& in, const tensor& x) {
  const tensor& out = in.result(gated_shape(x), {x.type});
  in.launch({"silu_mul", in_cpp(x.type)}, {in.write(out), in.read(x)});
}

inline void gelu_mul(call& in, const tensor& x, const std::string& approximate) {
  const tensor& out = in.result(gated_shape(x), {x.type});
  in.launch({"gelu_mul", in_cpp(x.type)}, {in.write(out), in.read(x), integer(is_by_tanh(approximate))});
}

inline void find_tensor_scale(call& in, const tensor& x, bool power_of_two, std::optional<dtype> given) {
  const dtype type = given.value_or(dtype::Float8_e4m3fn);
  x.of_type(float_types).with_rows();
  require_type("dtype", type, fp8_types);
  in.launch({"find_tensor_scale", in_cpp(x.type), in_cpp(type)},
            {in.write_flat(in.result({1}, {dtype::Float})), in.read(x), integer(power_of_two)});
}

template <class How>
void quantize(call& in, const tensor& x, How how) {
  const quantized_results out(in, x.of_type(float_types).with_rows().size, how);
  in.launch({"quantize", out.type, out.kind, in_cpp(x.type)},
            {out.values, out.scales, out.how, out.form, in.read(x)});
}

template <class How>
void rms_norm_quantized(call& in, const tensor& x, const tensor& weight, double epsilon, bool one_plus,
                        How how) {
  const char* weights = check_norm(x, tensor(), weight, one_plus);
  const quantized_results out(in, x.size, how);
  in.launch({"rms_norm_quantized", out.type, out.kind, in_cpp(x.type), weights},
            {out.values, out.scales, out.how, out.form, in.read(x), in.read(weight), integer(one_plus),
             number(epsilon)});
}

template <class How>
void add_rms_norm_quantized(call& in, const tensor& x, const tensor& residual, const tensor& weight,
                            double epsilon, bool one_plus, How how) {
  const char* weights = check_norm(x, residual, weight, one_plus);
  const quantized_results out(in, x.size, how);
  in.launch({"add_rms_norm_quantized", out.type, out.kind, in_cpp(x.type), in_cpp(residual.type), weights},
            {out.values, out.scales, out.how, out.form, in.write(residual), in.read(x), in.read(weight),
             integer(one_plus), number(epsilon)});
}

template <class How>
void layer_norm_quantized(call& in, const tensor& x, const tensor& weight, const tensor& bias, double epsilon,
                          How how) {
  const char* weights = check_layer_norm(x, weight, bias);
  const quantized_results out(in, x.size, how);
  in.launch({"layer_norm_quantized", out.type, out.kind, in_cpp(x.type), weights},
            {out.values, out.scales, out.how, out.form, in.read(x), in.read(weight), in.read(bias),
             number(epsilon)});
}

template <class How>
void softmax_quantized(call& in, const tensor& x, double temperature, How how) {
  const quantized_results out(in, x.of_type(float_types).with_rows().size, how);
  in.launch({"softmax_quantized", out.type, out.kind, in_cpp(x.type)},
            {out.values, out.scales, out.how, out.form, in.read(x), number(temperature)});
}

template <class How>
void silu_mul_quantized(call& in, const tensor& x, How how) {
  const quantized_results out(in, gated_shape(x), how);
  in.launch({"silu_mul_quantized", out.type, out.kind, in_cpp(x.type)},
            {out.values, out.scales, out.how, out.form, in.read(x)});
}

template <class How>
void gelu_mul_quantized(call& in, const tensor& x, const std::string& approximate, How how) {
  const quantized_results out(in, gated_shape(x), how);
  in.launch({"gelu_mul_quantized", out.type, out.kind, in_cpp(x.type)},
            {out.values, out.scales, out.how, out.form, in.read(x), integer(is_by_tanh(approximate))});
}

}  // namespace warpwise::detail::operators
