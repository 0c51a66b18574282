// The product of a few rows with a matrix of weights, as a decode step has it.
#pragma once

#include <warpwise/kernels/detail/linear_kernel.cuh>
#include <warpwise/kernels/detail/streaming_device.cuh>

namespace warpwise {
namespace kernels::detail {

/// Deals out the shared memory. What the input does not need is left to the stream.
template <class Form>
int share_memory(linear_plan<Form>& plan, const streaming_device& device) {
  constexpr int stage_bytes = sizeof(typename Form::stage);
  const int rows = plan.held_rows() + (Form::has_norm ? 1 : 0);
  const std::int64_t chunks = divide_up(plan.terms, chunk_terms),
                     bands = (plan.share + (plan.longer_shares != 0 ? 1 : 0)) * plan.bands_of_column();
  const std::int64_t streamed_bytes = divide_up(bands, Form::stage_bands) * chunks * stage_bytes;
  constexpr int long_stream_bytes = 192 << 10, roomy_bytes = 160 << 10;
  const bool is_long = !Form::is_scaled && streamed_bytes > long_stream_bytes;
  // Half of an SM is left for the next product to load early. A caller who promises no constant weights has no use for
  // that, and an input of many rows gains from the room.
  const int bytes = is_long && Form::octets > 1 && !plan.weights.is_constant
                        ? min(max(device.usual_bytes, roomy_bytes), device.most_bytes)
                        : device.usual_bytes;
  // A span of more chunks saves a trip to L2 for each, but should not cost the stream a stage that it uses.
  constexpr int usual_spare_bytes = 13 << 10, bookkeeping_bytes = 3 << 10;
  const std::int64_t unused_bytes =
                         bytes - bookkeeping_bytes - max<std::int64_t>(streamed_bytes, 2 * stage_bytes),
                     spare_chunks =
                         max<std::int64_t>(unused_bytes, usual_spare_bytes) / (rows * plan.row_bytes());
  plan.span_terms = max(static_cast<int>(min(spare_chunks, chunks)), 1) * chunk_terms;
  plan.room = plan.room.between(sizeof(linear_scratch<Form>) + rows * plan.row_bytes(), bytes);
  // A deeper queue gains a little speed, but delays the kernel's start and end. That pays only where the stream is long.
  if (is_long) plan.room.in_flight = min(plan.room.in_flight * 3 / 2, plan.room.stages);
  return plan.room.end();
}

template <class Form, class Problem>
status launch_linear(const Problem& problem, const streaming_device& device, launch_config config) {
  linear_plan<Form> plan{{problem}};
  config.cluster.x = Form::team_blocks;
  const int blocks = max(device.sms / Form::team_blocks, 1) * Form::team_blocks;
  plan.deal_out(blocks);
  config.shared_bytes = share_memory(plan, device);
  // Two such blocks never share an SM. So the next product finds room for exactly one block on each, and starts early if it has no residual.
  // In a model, every second product has one.
  if (problem.after.residual.data != nullptr)
    config.shared_bytes = max<std::size_t>(config.shared_bytes, device.bytes_for_at_most(1));

  plan.is_input_aligned =
      problem.in.values.is_in_pieces(16) && matrix{problem.in.weights, 0, 0}.is_in_pieces(16);
  plan.are_weights_aligned = problem.weights.value.is_in_pieces(16);
  plan.has_map = device.has_tensor_maps && make_band_map<Form>(plan.map, problem.weights.value);
  if constexpr (Form::is_paired) {
    const auto& in = problem.in.values;
    plan.has_input_map =
        plan.is_input_aligned &&
        make_tensor_map(plan.input_map, matrix{reinterpret_cast<const std::uint64_t*>(in.data), in.rows,
                                               in.columns / 4, in.stride / 4})
            .ok();
  }
  return launch_blocks(blocks, config, linear_kernel<Form>, plan);
}

template <bool HasNorm, class T, class Weights>
status choose_linear(const linear_problem<T, Weights>& problem, const launch_config& config) {
  using one_octet = linear_form<T, Weights, HasNorm, 1, false>;
  using two_octets = linear_form<T, Weights, HasNorm, 2, false>;
  using paired = linear_form<T, Weights, HasNorm, 2, true>;
  streaming_device device;
  if (const status found = device.find(); !found.ok()) return found;
  const int rows = static_cast<int>(problem.out.rows);
  if (rows > warp_rows) {
    cudaFuncAttributes compiled{};
    if (const status found = cudaFuncGetAttributes(&compiled, linear_kernel<paired>); !found.ok())
      return found;
    if (compiled.ptxVersion >= 90) return launch_linear<paired>(problem, device, config);
  }
  // With no clusters, the rows go in several launches. Turing has no room for two octets beside a tile.
  constexpr int least_bytes_for_two_octets = 72 << 10;
  const int at_once = device.most_bytes < least_bytes_for_two_octets ? octet_rows : warp_rows;
  status result;
  for (int first = 0; first < rows && result.ok(); first += at_once) {
    const auto some_rows = [&](auto& all) {
      if (all.rows != 0) all = {all.row(first), min(rows - first, at_once), all.columns, all.stride};
    };
    linear_problem<T, Weights> part = problem;
    some_rows(part.out);
    some_rows(part.in.values);
    some_rows(part.after.residual);
    result = part.out.rows <= octet_rows ? launch_linear<one_octet>(part, device, config)
                                         : launch_linear<two_octets>(part, device, config);
  }
  return result;
}

template <class T, class Weights>
status check_linear(const linear_problem<T, Weights>& problem) {
  const matrix<T>& out = problem.out;
  const matrix<const T>&in = problem.in.values, &residual = problem.after.residual;
  const matrix<const Weights>& weights = problem.weights.value;
  const matrix<const T> norm_weights{problem.in.weights, problem.in.has_norm ? 1 : 0, in.columns};
  const matrix<const T> bias{problem.after.bias, problem.after.bias != nullptr ? 1 : 0, weights.rows};
  const bool has_residual = residual.data != nullptr || residual.rows != 0 || residual.columns != 0;
  const bool is_in_place = residual.data == out.data && (residual.stride == out.stride || out.rows <= 1);
  const status valid = first_error({validate(out), validate(in), validate(weights), validate(residual),
                                    validate(norm_weights), validate(bias)});
  if (!valid.ok()) return valid;
  return first_error(
      {require_that(in.rows <= max_linear_rows,
                    "linear takes at most 32 rows; use a general matrix product for more"),
       require_that(out.rows == in.rows, "the input and the output have different row counts"),
       require_that(weights.columns == in.columns,
                    "the weights do not have a column for each of the input's"),
       problem.after.activation != gating::none
           ? require_that(weights.rows == 2 * out.columns,
                          "with a gate, the weights need two rows for each of the output's columns")
           : require_that(weights.rows == out.columns,
                          "the weights do not have a row for each of the output's columns"),
       require_that(weights.rows <= 1 << 30 && in.columns <= 1 << 30,
                    "the weights have more than 2^30 rows or columns"),
       require_that(!has_residual || (residual.rows == out.rows && residual.columns == out.columns),
                    "the residual does not have the output's shape"),
       require_that(problem.in.epsilon >= 0, "epsilon is negative or NaN"),
       require_that(problem.after.activation >= gating::none && problem.after.activation <= gating::gelu_tanh,
                    "there is no such gate"),
       require_that(!overlaps(out, in, weights, norm_weights, bias),
                    "the output overlaps the input, the weights or the bias"),
       require_that(is_in_place || !overlaps(out, residual),
                    "the output overlaps the residual, and is not the same matrix")});
}

template <class T, class Weights>
status run_linear(linear_problem<T, Weights> problem, cudaStream_t stream, const kernel_options& options) {
  if (const status checked = check_linear(problem); !checked.ok() || problem.out.empty()) return checked;
  const launch_config config = config_for(linear_threads, stream, options);
  if (problem.in.has_norm && problem.in.values.columns != 0) return choose_linear<true>(problem, config);
  problem.in.weights = nullptr;
  return choose_linear<false>(problem, config);
}

}  // namespace kernels::detail

/// `out = in * transpose(weights)`, as PyTorch's `linear`, for at most `max_linear_rows` rows of f16 or bf16. The sums are in f32.
/// `in` may be `normalized`. The weights are a matrix of T, or `channel_scaled` or `block_scaled` fp8. Inside `constant`, they are
/// loaded while the previous kernel ends. A row's result has the same bits whatever the other rows.
template <class T, class Weights>
status linear(const matrix<T>& out, const kernels::detail::non_deduced<linear_input<T>>& in,
              const Weights& weights, const kernels::detail::non_deduced<epilogue<T>>& after,
              cudaStream_t stream, const kernel_options& options = {}) {
  using namespace kernels::detail;
  const promised<Weights> given(weights);
  const auto& [values, scales] = parts_of_weights<T>(given.value);
  if (const status checked = check_scales(given.value, out); !checked.ok()) return checked;
  using weight = std::remove_const_t<typename std::decay_t<decltype(values)>::element_type>;
  return run_linear(linear_problem<T, weight>{out, in, {values, given.is_constant}, after, scales}, stream,
                    options);
}

/// The same with nothing after the product.
template <class T, class Weights>
status linear(const matrix<T>& out, const kernels::detail::non_deduced<linear_input<T>>& in,
              const Weights& weights, cudaStream_t stream, const kernel_options& options = {}) {
  return linear(out, in, weights, epilogue<T>{}, stream, options);
}

}  // namespace warpwise
