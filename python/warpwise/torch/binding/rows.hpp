// Norms, softmax and gated activations over the last dimension, and their results in fp8.
#pragma once

#include "call.hpp"

namespace warpwise::detail::operators {

inline constexpr int group_size = 128;

/// Checks a norm's arguments, and returns the template argument that stands for its weights.
inline const char* check_norm(const tensor& x, const tensor& residual, const tensor& weight, bool one_plus) {
  x.of_type(float_types).with_rows();
  residual.of_type({x.type, dtype::Float}).of_shape(x.size);
  weight.of_type({x.type, dtype::Float}).of_shape({x.columns()});
  if (one_plus && !weight) throw value_error("one_plus needs a weight");
  return !weight ? in_cpp(x.type) : one_plus || weight.type != x.type ? in_cpp(weight.type) : "void";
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
  const char* weights = check_norm(x, tensor(), weight, false);
  bias.of_type({weight ? weight.type : x.type}).of_shape({x.columns()});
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

/// The last four arguments of each operator that returns fp8.
struct quantization {
  const std::string& scales;
  bool power_of_two;
  const tensor& scale;
  std::optional<dtype> type;
};

/// Fp8 values and their scales, as a launcher takes them.
class quantized_results {
 public:
  quantized_results(call& in, sizes size, const quantization& how) : rounding(integer(how.power_of_two)) {
    if (how.type) require_type("dtype", *how.type, fp8_types);
    const tensor& out = how.type ? in.result(size, {*how.type}) : in.result(size, fp8_types);
    type = in_cpp(out.type);
    values = in.write(out);
    if (static_cast<bool>(how.scale) != (how.scales == "tensor"))
      throw value_error("scale goes with scales='tensor', and only with it");
    const std::int64_t groups = (out.columns() + group_size - 1) / group_size;
    if (how.scales == "group") {
      kind = how.power_of_two ? "group_scales" : "matrix<float>";
      scales = in.write(in.result(shape(out.rows(), groups), {dtype::Float}));
    } else if (how.scales == "group_column_major") {
      by_columns(in, shape(out.rows(), groups), 0, 1);
    } else if (how.scales == "group_column_major_batched") {
      by_columns(in, shape(out.rows(), groups), std::max<std::size_t>(size.size(), 2) - 2, 2);
    } else if (how.scales == "row") {
      kind = "row_scales";
      scales = in.write_flat(in.result(shape(out.rows(), 1), {dtype::Float}));
    } else if (how.scales == "tensor") {
      by_given_scale(in, how);
    } else {
      throw value_error(
          "scales is '" + how.scales +
          "', not 'group', 'group_column_major', 'group_column_major_batched', 'row' or 'tensor'");
    }
  }

  const char* type;
  const char* kind = "group_scales";
  argument values, scales, rounding, layout;

 private:
  /// The first `batch_dimensions` count matrices, each of which is a transpose. Its stride is a multiple of 4, as DeepGEMM needs.
  void by_columns(call& in, const shape& size, std::size_t batch_dimensions, int scale_layout) {
    const std::size_t last = size.size() - 1;
    shape stride(size.size());
    std::int64_t step = 1;
    const auto lay_out = [&](std::size_t first, std::size_t end) {
      for (std::size_t i = end; i > first; step *= size[--i]) stride[i - 1] = step;
    };
    lay_out(batch_dimensions, last);
    step = (step + 3) / 4 * 4;
    lay_out(last, last + 1);
    lay_out(0, batch_dimensions);

    const tensor& out = in.result(size, {dtype::Float}, stride);
    const std::optional<run> matrices = run_of(out, 0, batch_dimensions),
                             rows = run_of(out, batch_dimensions, last);
    const auto transposed = matrices && rows ? spaced_by(out, {matrices->count, size[last]},
                                                         {matrices->stride, out.stride[last]}, *rows)
                                             : std::nullopt;
    if (!transposed || transposed->tokens != 1)
      throw value_error(std::string(out.name) + " must be column-major, with strides like " +
                        text_of(stride) + ", not " + text_of(out.stride));
    scales = in.write_as(out, transposed, false);
    layout = integer(scale_layout);
  }

  void by_given_scale(call& in, const quantization& how) {
    if (product_of(how.scale.of_type({dtype::Float}).size) != 1 || how.power_of_two)
      throw value_error("a given scale is one number, and is not rounded");
    // An operator cannot return its argument.
    if (!in.has_given_results()) in.result({0}, {dtype::Float});
    kind = "tensor_scale";
    scales = in.read_flat(how.scale);
  }
};

inline void find_tensor_scale(call& in, const tensor& x, bool power_of_two, std::optional<dtype> given) {
  const dtype type = given.value_or(dtype::Float8_e4m3fn);
  x.of_type(float_types).with_rows();
  require_type("dtype", type, fp8_types);
  in.launch({"find_tensor_scale", in_cpp(x.type), in_cpp(type)},
            {in.write_flat(in.result({1}, {dtype::Float})), in.read(x), integer(power_of_two)});
}

inline void quantize_fp8(call& in, const tensor& x, quantization how) {
  const quantized_results out(in, x.of_type(float_types).with_rows().size, how);
  in.launch({"quantize_fp8", out.type, out.kind, in_cpp(x.type)},
            {out.values, out.scales, out.rounding, out.layout, in.read(x)});
}

inline void rms_norm_fp8(call& in, const tensor& x, const tensor& weight, double epsilon, bool one_plus,
                         quantization how) {
  const char* weights = check_norm(x, tensor(), weight, one_plus);
  const quantized_results out(in, x.size, how);
  in.launch({"rms_norm_fp8", out.type, out.kind, in_cpp(x.type), weights},
            {out.values, out.scales, out.rounding, out.layout, in.read(x), in.read(weight), integer(one_plus),
             number(epsilon)});
}

inline void add_rms_norm_fp8(call& in, const tensor& x, const tensor& residual, const tensor& weight,
                             double epsilon, bool one_plus, quantization how) {
  const char* weights = check_norm(x, residual, weight, one_plus);
  const quantized_results out(in, x.size, how);
  in.launch({"add_rms_norm_fp8", out.type, out.kind, in_cpp(x.type), in_cpp(residual.type), weights},
            {out.values, out.scales, out.rounding, out.layout, in.write(residual), in.read(x),
             in.read(weight), integer(one_plus), number(epsilon)});
}

inline void silu_mul_fp8(call& in, const tensor& x, quantization how) {
  const quantized_results out(in, gated_shape(x), how);
  in.launch({"silu_mul_fp8", out.type, out.kind, in_cpp(x.type)},
            {out.values, out.scales, out.rounding, out.layout, in.read(x)});
}

inline void gelu_mul_fp8(call& in, const tensor& x, const std::string& approximate, quantization how) {
  const quantized_results out(in, gated_shape(x), how);
  in.launch({"gelu_mul_fp8", out.type, out.kind, in_cpp(x.type)},
            {out.values, out.scales, out.rounding, out.layout, in.read(x), integer(is_by_tanh(approximate))});
}

}  // namespace warpwise::detail::operators
