// The sum over the ranks of a tensor-parallel model, added to a residual and normalised, in one launch on each rank.
#pragma once

#include <warpwise/kernels/detail/all_reduce_kernel.cuh>

namespace warpwise {

/// The options of an all-reduce. The ranks need not agree on them.
struct all_reduce_options : kernel_options {
  /// How long a rank waits for another before it gives up, and records that in its `all_reduce_faults`. It is positive.
  std::int64_t timeout_ns = 60'000'000'000;
  /// A limit on the grid, or 0 for a block on each SM. Ranks that share a GPU must leave room for each other's blocks.
  int most_blocks = 0;
};

namespace kernels::detail {

inline matrix<char> workspace_of(const peer_workspaces& peers, int rank) {
  return {static_cast<char*>(peers.of_rank[rank]), 1, static_cast<std::int64_t>(peers.bytes)};
}

/// `arguments` are the memory of the call's other arguments.
template <class... Arguments>
status check_workspaces(const peer_workspaces& peers, const Arguments&... arguments) {
  status result = first_error({require_that(peers.ranks >= 2 && peers.ranks <= peer_workspaces::most_ranks,
                                            "an all-reduce takes 2 to 8 ranks"),
                               require_that(peers.rank >= 0 && peers.rank < peers.ranks,
                                            "the caller's rank is not one of the ranks")});
  for (int rank = 0; rank < peers.ranks && result.ok(); ++rank) {
    const matrix<char> memory = workspace_of(peers, rank);
    bool meets_another = false;
    for (int other = 0; other < rank; ++other) meets_another |= overlaps(memory, workspace_of(peers, other));
    result =
        first_error({require_that(memory.data != nullptr, "a rank's workspace is null"), validate(memory),
                     require_that(reinterpret_cast<std::uintptr_t>(memory.data) % 16 == 0,
                                  "a rank's workspace is not aligned to 16 bytes"),
                     require_that(!meets_another, "the workspaces of two ranks overlap"),
                     require_that(!overlaps(memory, arguments...), "a workspace overlaps another argument")});
  }
  return result;
}

template <class A, class B>
bool is_apart_or_in_place(const matrix<A>& written, const matrix<const B>& in) {
  if constexpr (std::is_same_v<A, B>) {
    if (written.data == in.data && (written.stride == in.stride || in.rows == 1)) return true;
  }
  return !overlaps(written, in);
}

template <class Out, class Scale, class Residual, class T, class Weight>
status check_all_reduce(const matrix<Out>& out, const matrix<Scale>& scales, const matrix<Residual>& residual,
                        const matrix<const T>& in, const matrix<const Weight>& weights,
                        const peer_workspaces& peers) {
  // A given scale is only read, so it may lie among the other inputs.
  const bool scales_meet_inputs = !std::is_const_v<Scale> && overlaps(scales, in, weights);
  return first_error(
      {validate(out), validate(residual), validate(in), validate(weights), check_same_values(out, in),
       check_same_shape(residual, in), check_row_length(in),
       require_that(in.rows <= std::numeric_limits<int>::max(), "there are 2^31 rows or more"),
       require_that(!overlaps(out, residual), "the output overlaps the residual"),
       require_that(is_apart_or_in_place(out, in) && is_apart_or_in_place(residual, in),
                    "the output or the residual overlaps the input, and is not in place"),
       require_that(!overlaps(weights, out, residual), "the weights overlap the output or the residual"),
       require_that(!scales_meet_inputs && !overlaps(scales, residual),
                    "the scales overlap another argument"),
       check_workspaces(peers, out, scales, residual, in, weights)});
}

/// A hash of all that decides where a call's values travel and what they mean. Calls that differ in one of these never have the same hash.
template <class T>
std::uint64_t signature_of(const matrix<const T>& in, const peer_workspaces& peers) {
  constexpr std::int64_t type = std::is_same_v<T, float> ? 0 : std::is_same_v<T, __half> ? 1 : 2;
  const std::int64_t facts[] = {in.rows, in.columns, type, peers.ranks,
                                static_cast<std::int64_t>(peers.bytes)};
  std::uint64_t hash = 0;
  for (const std::int64_t each : facts)
    hash = (hash + static_cast<std::uint64_t>(each)) * 0x9e37'79b9'7f4a'7c15;
  return hash;
}

template <class T>
offset_weights<T> as_offset_weights(const T* weights) {
  return {weights, -0.0F};
}

template <class Weight>
offset_weights<Weight> as_offset_weights(const offset_weights<Weight>& weights) {
  return weights;
}

template <class Output, class Scale, class Residual, class T, class Weight>
status launch_all_reduce(const Output& out, const matrix<Scale>& scales, const matrix<Residual>& residual,
                         const matrix<const T>& in, const offset_weights<Weight>& weights, float epsilon,
                         const peer_workspaces& peers, cudaStream_t stream,
                         const all_reduce_options& options) {
  require_float_elements<T>();
  static_assert(std::is_same_v<Residual, T> || std::is_same_v<Residual, float>,
                "warpwise: the residual has the input's type or float");
  const matrix<const Weight> weight_memory{weights.data, weights.exist && !in.empty() ? 1 : 0, in.columns};
  status result = first_error({check_all_reduce(out.values, scales, residual, in, weight_memory, peers),
                               check_epsilon(epsilon),
                               require_that(options.timeout_ns > 0, "the timeout is not positive"),
                               require_that(options.most_blocks >= 0, "most_blocks is negative")});
  if (!result.ok() || in.empty()) return result;

  const all_reduce_layout layout(peers.ranks, peers.bytes);
  const auto pieces = static_cast<int>(all_reduce_layout::pieces_in<T>(in.columns));
  const auto places = static_cast<int>(
      std::min<std::int64_t>({layout.slots() / pieces, in.rows, all_reduce_layout::most_places}));
  result = require_that(places > 0, "the workspace is too small for one row; see all_reduce_workspace_bytes");
  int device = 0, sms = 0;
  if (result.ok()) result = cudaGetDevice(&device);
  if (result.ok()) result = cudaDeviceGetAttribute(&sms, cudaDevAttrMultiProcessorCount, device);
  if (!result.ok()) return result;

  using plan = all_reduce_plan<Output, Residual, T, Weight>;
  const bool is_large =
      in.rows * pieces * (peers.ranks - 1) >= least_bytes_sent_as_copies / all_reduce_layout::piece_bytes;
  const exchange_plan exchange{peers, layout, signature_of(in, peers), options.timeout_ns, is_large};
  // Only the row's length decides the threads, and so the order in which its squares are summed.
  const auto threads = static_cast<unsigned>(
      min<std::int64_t>(divide_up(pieces, warp_size) * warp_size, all_reduce_most_threads));
  const int blocks = std::min({places, sms, options.most_blocks > 0 ? options.most_blocks : sms});
  return launch_blocks(blocks, config_for(threads, stream, options), all_reduce_kernel<plan>,
                       plan{out, residual, in, weights, epsilon, exchange, places, pieces});
}

}  // namespace kernels::detail

/// `add_rms_norm` of the sum of every rank's `in`. Each rank makes the same calls in the same order, with its own device current, and one
/// call on a workspace follows another. The ranks are added in their order and then the residual, all in f32, so ranks whose residuals
/// and weights are equal get the same bits. `in` may be `out` or `residual`. If a row lacks a rank's values, that row of `out` is NaN,
/// that row of `residual` has NaN in it, and the workspace's `all_reduce_faults` say why.
template <class T, class Residual = T, class Weights = const T*>
status all_reduce_add_rms_norm(const matrix<T>& out, const matrix<Residual>& residual,
                               const kernels::detail::input<T>& in, const Weights& weights, float epsilon,
                               const peer_workspaces& peers, cudaStream_t stream,
                               const all_reduce_options& options = {}) {
  using namespace kernels::detail;
  return launch_all_reduce(plain_rows<T>{out}, matrix<const float>{}, residual, in,
                           as_offset_weights(weights_for<T>(weights)), epsilon, peers, stream, options);
}

/// `all_reduce_add_rms_norm`, straight to fp8. The scales are any that `quantize_fp8` takes.
template <class Fp8, class Scales, class Residual, class T = Residual, class Weights = const T*>
status all_reduce_add_rms_norm_fp8(const matrix<Fp8>& out, const Scales& scales,
                                   const matrix<Residual>& residual, const matrix<T>& in,
                                   const Weights& weights, float epsilon, const peer_workspaces& peers,
                                   cudaStream_t stream, const all_reduce_options& options = {}) {
  using namespace kernels::detail;
  const status checked =
      first_error({validate(scales, out), require_that(!overlaps(global_scale_of(scales), residual),
                                                       "the residual overlaps the global scale")});
  if (!checked.ok()) return checked;
  return launch_all_reduce(quantized_rows(out, scales), memory_of(scales, out), residual, matrix<const T>(in),
                           as_offset_weights(weights_for<std::remove_cv_t<T>>(weights)), epsilon, peers,
                           stream, options);
}

/// `all_reduce_add_rms_norm`, straight to fp4. The scales are any that `quantize_fp4` takes.
template <class Fp4, class Scales, class Residual, class T = Residual, class Weights = const T*>
status all_reduce_add_rms_norm_fp4(const matrix<Fp4>& out, const Scales& scales,
                                   const matrix<Residual>& residual, const matrix<T>& in,
                                   const Weights& weights, float epsilon, const peer_workspaces& peers,
                                   cudaStream_t stream, const all_reduce_options& options = {}) {
  kernels::detail::require_fp4<Fp4, Scales>();
  return all_reduce_add_rms_norm_fp8(out, scales, residual, in, weights, epsilon, peers, stream, options);
}

}  // namespace warpwise
