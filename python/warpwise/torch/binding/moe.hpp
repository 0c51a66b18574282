// A mixture of experts, round the caller's own grouped products.
#pragma once

#include <cmath>

#include <warpwise/kernels/experts.cuh>

#include "decode.hpp"
#include "rows.hpp"

namespace warpwise::detail::operators {

inline constexpr const char* by_choices = "(tokens, k)";

inline void moe_align(call& in, const tensor& experts, std::int64_t expert_count, std::int64_t block_size,
                      std::int64_t first_expert) {
  const std::int64_t count = product_of(experts.of_type(index_types).of_dimensions(2, by_choices).size);
  if (expert_count < 1 || expert_count > max_experts)
    throw value_error("expert_count is " + std::to_string(expert_count) + ", not from 1 to 1,024");
  constexpr std::int64_t most_rows = 1 << 30;
  if (block_size < 1 || block_size > most_rows)
    throw value_error("block_size is " + std::to_string(block_size) + ", not from 1 to 2^30");
  const std::int64_t rows = moe_rows(count, static_cast<int>(expert_count), static_cast<int>(block_size));
  if (rows > most_rows) throw value_error("with their padding, the experts would have more than 2^30 rows");
  const auto bytes =
      static_cast<std::int64_t>(moe_align_workspace_bytes(count, static_cast<int>(expert_count)));
  const tensor room = bytes != 0 ? in.allocate({bytes}, dtype::Byte) : tensor();
  in.launch({"moe_align", in_cpp(experts.type)},
            {in.write(in.result(experts.size, {dtype::Int})), in.write_flat(in.result({rows}, {dtype::Int})),
             in.write_flat(in.result({rows / block_size}, {dtype::Int})),
             in.write_flat(in.result({expert_count + 1}, {dtype::Int})), in.read(experts),
             integer(expert_count), integer(block_size), integer(first_expert), in.read_flat(room)});
}

inline shape scattered_shape(const tensor& x, const tensor& places, const tensor& assignments) {
  x.of_type(float_types).of_dimensions(2, "(tokens, columns)");
  places.of_shape(shape(x.rows(), places.of_type({dtype::Int}).of_dimensions(2, by_choices).columns()));
  return {assignments.of_type({dtype::Int}).of_dimensions(1, "that of moe_align's assignments").size,
          x.columns()};
}

inline void moe_scatter(call& in, const tensor& x, const tensor& places, const tensor& assignments) {
  const tensor& out = in.result(scattered_shape(x, places, assignments), {x.type});
  in.launch({"moe_scatter", in_cpp(x.type)}, {in.write(out), in.read(x), in.read(places)});
}

template <class How>
void moe_scatter_quantized(call& in, const tensor& x, const tensor& places, const tensor& assignments,
                           How how) {
  const quantized_results out(in, scattered_shape(x, places, assignments), how);
  in.launch({"moe_scatter_quantized", out.type, out.family, in_cpp(x.type)},
            {out.values, out.scales, out.how, out.form, in.read(x), in.read(places)});
}

inline shape activated_shape(const tensor& x, const tensor& places, const tensor& counts) {
  if (static_cast<bool>(places) == static_cast<bool>(counts))
    throw value_error("give either places or counts, to say which rows are valid");
  places.of_type({dtype::Int}).of_dimensions(2, by_choices);
  if (counts)
    counts.of_type(index_types)
        .of_shape({x.of_dimensions(3, "(experts, rows, columns), as counts need").size[0]});
  return gated_shape(x);
}

inline void moe_activation(call& in, const tensor& x, const tensor& places, const tensor& counts,
                           const std::string& gate, std::optional<double> limit, double alpha, double up_bias,
                           bool interleaved) {
  const tensor& out = in.result(activated_shape(x, places, counts), {x.type});
  in.launch({"moe_activation", in_cpp(x.type)},
            {in.write(out), in.read(x), in.read(places), in.read_flat(counts), integer(gate_named(gate)),
             number(limit.value_or(INFINITY)), number(alpha), number(up_bias), integer(interleaved)});
}

template <class How>
void moe_activation_quantized(call& in, const tensor& x, const tensor& places, const tensor& counts,
                              const std::string& gate, std::optional<double> limit, double alpha,
                              double up_bias, bool interleaved, How how) {
  const quantized_results out(in, activated_shape(x, places, counts), how);
  in.launch({"moe_activation_quantized", out.type, out.family, in_cpp(x.type)},
            {out.values, out.scales, out.how, out.form, in.read(x), in.read(places), in.read_flat(counts),
             integer(gate_named(gate)), number(limit.value_or(INFINITY)), number(alpha), number(up_bias),
             integer(interleaved)});
}

inline void moe_combine(call& in, const tensor& x, const tensor& places, const tensor& weights,
                        const tensor& shared, const tensor& shared_weights, double scale, bool is_constant) {
  const shape size(weights.of_type({dtype::Float}).of_dimensions(2, by_choices).rows(),
                   x.of_type(float_types).with_rows().columns());
  places.of_type({dtype::Int}).of_shape(weights.size);
  if (!places) x.of_shape(shape(weights.size, x.columns()));
  shared.of_type({x.type}).of_shape(size);
  shared_weights.of_type({dtype::Float}).of_shape(weights.rows());
  in.launch(
      {"moe_combine", in_cpp(x.type)},
      {in.write(in.result(size, {x.type})), in.read(x), in.read(places), in.read(weights), in.read(shared),
       in.read_flat(shared_weights), number(scale), integer(is_constant && !in.has_copied())});
}

}  // namespace warpwise::detail::operators
