// The results of the operators that give fp8 or fp4: the values and their scales.
#pragma once

#include "call.hpp"

namespace warpwise::detail::operators {

/// The last four arguments of each operator that returns fp8.
struct to_fp8 {
  const std::string& scales;
  bool power_of_two;
  const tensor& scale;
  std::optional<dtype> type;
};

/// The last two of each that returns fp4.
struct to_fp4 {
  const std::string& scales;
  const tensor& global_scale;
};

inline std::int64_t divide_up(std::int64_t count, std::int64_t by) { return (count + by - 1) / by; }

/// The shape of the scales in CUTLASS's tiles.
inline shape tiled_shape(std::int64_t rows, std::int64_t blocks) {
  const std::int64_t padded_rows = divide_up(rows, 128) * 128;
  return {sizes(&padded_rows, 1), divide_up(blocks, 4) * 4};
}

/// In a batch of column-major scales, all but the last two dimensions count matrices.
inline std::size_t batch_dimensions_of(sizes size, bool is_batched) {
  return is_batched ? std::max<std::size_t>(size.size(), 2) - 2 : 0;
}

/// Each matrix is a transpose, whose stride is a multiple of 4, as DeepGEMM needs.
inline shape column_major_strides(sizes size, bool is_batched) {
  const std::size_t batch_dimensions = batch_dimensions_of(size, is_batched), last = size.size() - 1;
  shape stride(size.size());
  std::int64_t step = 1;
  const auto lay_out = [&](std::size_t first, std::size_t end) {
    for (std::size_t i = end; i > first; step *= size[--i]) stride[i - 1] = step;
  };
  lay_out(batch_dimensions, last);
  step = (step + 3) / 4 * 4;
  lay_out(last, last + 1);
  lay_out(0, batch_dimensions);
  return stride;
}

/// The matrix that a launcher takes for column-major scales, or nothing if the tensor does not lie that way.
inline std::optional<argument> transpose_of(const tensor& scales, bool is_batched) {
  const std::size_t batch_dimensions = batch_dimensions_of(scales.size, is_batched),
                    last = scales.size.size() - 1;
  const std::optional<run> matrices = run_of(scales, 0, batch_dimensions),
                           rows = run_of(scales, batch_dimensions, last);
  if (!matrices || !rows) return std::nullopt;
  const std::optional<argument> transposed =
      spaced_by(scales, {matrices->count, scales.size[last]}, {matrices->stride, scales.stride[last]}, *rows);
  return transposed && transposed->tokens == 1 ? transposed : std::nullopt;
}

inline python_error not_column_major(const tensor& scales, sizes right_stride) {
  return value_error(std::string(scales.name) + " must be column-major, with strides like " +
                     text_of(right_stride) + ", not " + text_of(scales.stride));
}

/// Quantised values and their scales, as a launcher takes them.
class quantized_results {
 public:
  quantized_results(call& in, sizes size, const to_fp8& asked) : how(integer(asked.power_of_two)) {
    if (asked.type) require_type("dtype", *asked.type, fp8_types);
    const tensor& out = asked.type ? in.result(size, {*asked.type}) : in.result(size, fp8_types);
    type = in_cpp(out.type);
    values = in.write(out);
    const std::string& name = asked.scales;
    if (static_cast<bool>(asked.scale) != (name == "tensor"))
      throw value_error("scale goes with scales='tensor', and only with it");
    constexpr int group_size = 128;
    const std::int64_t groups = divide_up(out.columns(), group_size);
    if (name == "group") {
      kind = asked.power_of_two ? "group_scales" : "matrix<float>";
      scales = in.write(in.result(shape(out.rows(), groups), {dtype::Float}));
    } else if (name == "group_column_major" || name == "group_column_major_batched") {
      by_columns(in, shape(out.rows(), groups), name != "group_column_major", dtype::Float);
    } else if (name == "group_packed" || name == "group_packed_batched") {
      kind = family = "packed_group_scales";
      by_columns(in, shape(out.rows(), divide_up(groups, 4)), name != "group_packed", dtype::Int);
    } else if (name == "mx" || name == "mx_row_major") {
      by_blocks(in, size, false, name == "mx");
    } else if (name == "row") {
      kind = "row_scales";
      scales = in.write_flat(in.result(shape(out.rows(), 1), {dtype::Float}));
      lie(scale_form::one_for_row);
    } else if (name == "tensor") {
      by_given_scale(in, asked);
    } else {
      throw value_error("scales is '" + name +
                        "', not 'group', 'group_column_major', 'group_column_major_batched', 'group_packed', "
                        "'group_packed_batched', 'mx', 'mx_row_major', 'row' or 'tensor'");
    }
  }

  /// PyTorch 2.10's stable ABI has no types for fp4 and ue8m0, so both are bytes.
  quantized_results(call& in, sizes size, const to_fp4& asked) : type("e2m1x2") {
    const std::string& name = asked.scales;
    const bool is_nvfp4 = name == "nvfp4" || name == "nvfp4_row_major";
    if (!is_nvfp4 && name != "mx" && name != "mx_row_major")
      throw value_error("scales is '" + name + "', not 'nvfp4', 'nvfp4_row_major', 'mx' or 'mx_row_major'");
    if (asked.global_scale && (!is_nvfp4 || product_of(asked.global_scale.of_type({dtype::Float}).size) != 1))
      throw value_error("global_scale is one number, and only NVFP4 takes it");
    how = in.read_flat(asked.global_scale);
    values = in.write(in.result(shape(size.slice(0, size.size() - 1), size.back() / 2), {dtype::Byte}));
    by_blocks(in, size, is_nvfp4, name == "nvfp4" || name == "mx");
  }

  const char* type;
  const char* kind = "group_scales";
  /// In the place of `kind`, for a launcher that takes all scales of f32 with one kernel.
  const char* family = "float_scales";
  /// `scales_of` in kernels/choices.cuh reads the last three.
  argument values, scales, how, form;

 private:
  void lie(scale_form chosen) { form = integer(static_cast<int>(chosen)); }

  void by_columns(call& in, const shape& size, bool is_batched, dtype scale_type) {
    const shape stride = column_major_strides(size, is_batched);
    const tensor& out = in.result(size, {scale_type}, stride);
    const std::optional<argument> transposed = transpose_of(out, is_batched);
    if (!transposed) throw not_column_major(out, stride);
    scales = in.write_as(out, transposed, false);
    lie(is_batched ? scale_form::column_major_batched : scale_form::column_major);
  }

  void by_blocks(call& in, sizes size, bool is_nvfp4, bool is_tiled) {
    const int block_size = is_nvfp4 ? 16 : 32;
    if (size.back() % block_size != 0)
      throw value_error("these scales need rows of a multiple of " + std::to_string(block_size) +
                        " values, not of " + std::to_string(size.back()));
    const sizes rows = size.slice(0, size.size() - 1);
    const std::int64_t blocks = size.back() / block_size;
    kind = family = is_nvfp4 ? "nvfp4_scales" : "mx_scales";
    scales = in.write(in.result(is_tiled ? tiled_shape(product_of(rows), blocks) : shape(rows, blocks),
                                {is_nvfp4 ? dtype::Float8_e4m3fn : dtype::Byte}));
    lie(is_tiled ? scale_form::tiled : scale_form::row_major);
  }

  void by_given_scale(call& in, const to_fp8& asked) {
    if (product_of(asked.scale.of_type({dtype::Float}).size) != 1 || asked.power_of_two)
      throw value_error("a given scale is one number, and is not rounded");
    // An operator cannot return its argument.
    if (!in.has_given_results()) in.result({0}, {dtype::Float});
    kind = "tensor_scale";
    scales = in.read_flat(asked.scale);
    lie(scale_form::given);
  }
};

}  // namespace warpwise::detail::operators
