// The kernel of `linear`. <warpwise/kernels/detail/linear_plan.cuh> says how its work is dealt out.
//
// A warp issues an instruction only about every fifth cycle, and the next kernel waits for this one's last. So what counts here is how few
// instructions a warp runs between the dependency wait and its stores.
#pragma once

#include <warpwise/kernels/detail/linear_weights.cuh>

namespace warpwise::kernels::detail {

/// The multiplying threads prefetch `count` elements between them.
template <class T>
WARPWISE_DEVICE void prefetch_elements(const T* first, std::int64_t count) {
  constexpr int step = 64 / sizeof(T);
  WARPWISE_NO_UNROLL
  for (std::int64_t i = threadIdx.x * step; i < count + step - 1; i += multiplying_threads * step)
    prefetch(first + min(i, count - 1));
}

/// The small operands were last used a whole step ago, so they are no longer in L2.
template <class Form>
WARPWISE_DEVICE void prefetch_small_operands(const product_plan<Form>& plan, const column_range& share) {
  if (Form::has_norm && blockIdx.x == 0) prefetch_elements(plan.in.weights, plan.terms);
  if (!Form::is_scaled && plan.after.bias == nullptr) return;
  WARPWISE_NO_UNROLL
  for (int half = 0; half < plan.bands_of_column(); ++half) {
    const int first = share.first + half * plan.lower_rows, last = first + share.end - share.first - 1;
    if (plan.after.bias != nullptr) prefetch_elements(plan.after.bias + first, last - first + 1);
    if constexpr (Form::is_scaled) {
      const auto& [values, stride, shift, step] = plan.scales;
      prefetch_elements(values + (first >> shift) * stride, ((last >> shift) - (first >> shift)) * stride +
                                                                (plan.terms - 1) / slice_terms * step + 1);
    }
  }
}

template <class Form>
WARPWISE_DEVICE void multiply_share(const linear_plan<Form>& plan, column_range left,
                                    stream<typename Form::stage>& weights) {
  prefetch_small_operands(plan, left);
  phase trades;
  linear_results<Form> results(plan, trades);
  linear_scratch<Form>& scratch = linear_scratch<Form>::own();
  dependency_wait();
  vec<float, Form::octets> factors{}, squares{};
  if constexpr (Form::has_norm && !Form::divides_last)
    factors = find_norm_factors(plan, [&](auto* row, auto add) { for_each_eight(plan, row, add); });
  phase spans;
  input_slice<Form> slice{};
  for (bool is_first = true; left.first < left.end; is_first = false, left.first += plan.group_columns()) {
    if (Form::octets == 1) results.load_addends(left);
    const int bands = plan.bands_of(left.end - left.first);
    group_sums<Form> sums{};
    WARPWISE_NO_UNROLL
    for (int chunk = 0, in_span = 0;;) {
      const vec<float, 2> scales = load_scales(plan, left, chunk);
      if (is_first || !plan.has_one_chunk()) {
        if (in_span == 0) scratch.input_has_come.wait(spans);
        slice.load(plan, in_span, plan.rows);
        if (Form::divides_last && is_first) slice.add_squares(squares);
        if constexpr (Form::has_norm)
          slice.normalise(slice_reader<Form>(plan, plan.held_rows()).load(in_span), factors);
      }
      chunk += chunk_terms;
      in_span = in_span + chunk_terms == plan.span() ? 0 : in_span + chunk_terms;
      if (in_span == 0 && chunk < plan.terms) scratch.free_rows();
      multiply_group(sums, slice, scales, bands, weights);
      if (chunk >= plan.terms) break;
    }
    // Two octets leave no registers for the addends until now.
    if (Form::octets != 1) results.load_addends(left);
    results.finish(left, is_first, sums, squares, [&] { scratch.free_rows(); });
  }
}

/// An SM holds a block of this kernel and one of the next. A single octet claims more threads than it has, which leaves
/// registers for the small kernels between the two.
template <class Form>
__global__ void __launch_bounds__(Form::octets == 1 ? linear_threads + 2 * warp_size : linear_threads, 2)
    linear_kernel(const __grid_constant__ linear_plan<Form> plan) {
  if constexpr (!Form::is_paired || target::has_cluster) {
    dependency_trigger();
    const column_range share = column_range::of_own_share(plan);
    // Such a block only holds its place on the SM, which two of another kernel's might otherwise take.
    if (share.first >= share.end) return dependency_wait();
    if (Form::own_warp() == weights_warp) prefetch_first_band(plan, share);
    if (threadIdx.x == input_warp * warp_size)
      linear_scratch<Form>::own().prepare(linear_results<Form>::messages);
    if constexpr (Form::is_paired) cluster::arrive<Form>(relaxed<scope::cluster>);
    stream<typename Form::stage> weights(block<linear_threads>{}, plan.room, linear_warps);
    if constexpr (Form::is_paired) cluster::wait<Form>();
    const int own_warp = warp_id();
    if (own_warp < linear_warps) return multiply_share(plan, share, weights);
    if (own_warp == input_warp) return input_feeder<Form>(plan).feed(share);
    feed_weights(plan, share, weights);
  }
}

}  // namespace warpwise::kernels::detail
