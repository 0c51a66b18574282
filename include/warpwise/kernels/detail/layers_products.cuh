// The products of `decode_layers`. Their arithmetic is that of `linear`, and gives the same bits, but their operands come by other ways.
#pragma once

#include <warpwise/kernels/detail/layers_input.cuh>

namespace warpwise::kernels::detail {

/// A row of weights has a multiple of so many terms.
inline constexpr int half_slice_terms = slice_terms / 2;

template <class Form, class Feeder>
WARPWISE_DEVICE void feed_product(const layer_product<Form>& product, const layer_place& layer,
                                  Feeder& feeder) {
  const product_plan<Form> plan = product.of(layer);
  const int channels = product.channels;
  if (Form::has_norm) prefetch_in_all_blocks(plan.in.weights, plan.terms);
  if (plan.after.bias != nullptr) prefetch_in_all_blocks(plan.after.bias, channels);
  if (Form::is_scaled)
    prefetch_in_all_blocks(plan.scales.values, ((channels - 1) >> plan.scales.shift) * plan.scales.stride +
                                                   (plan.terms - 1) / slice_terms * plan.scales.step + 1);
  for_each_stage(plan, column_range::of_own_share(plan), [&](stage_bands bands) {
    bands.first_row += layer.number * channels;
    if (target::has_tensor_maps && product.has_map) {
      feeder.load(product.map, bands.count, [&](int i) { return bands.place<Form>(i); });
    } else {
      feeder.fill([&](layers_stage& stage) { copy_bands<Form>(stage, plan.weights.value, true, bands); });
    }
    return true;
  });
}

/// One phase. All the multiplying threads call.
template <class Form>
WARPWISE_DEVICE void run_product(const product_plan<Form>& plan, layers_stream& items, phase& trades) {
  column_range left = column_range::of_own_share(plan);
  if (left.first >= left.end) return;
  linear_results<Form, true> results(plan, trades);
  span_loader<Form> input(plan);
  vec<float, Form::octets> factors{}, squares{};
  if constexpr (Form::has_norm && !Form::divides_last) {
    factors = find_norm_factors(plan, [&](auto* row, auto add) {
      for (int at = 8 * lane_id(); at < plan.terms; at += 8 * warp_size)
        add(wait_until_published([&] {
              return peek_or(true, row + at, vec<typename Form::element, 8>{}, relaxed<scope::device>);
            }).value);
    });
  }
  input.start(0);
  input_slice<Form> slice{};
  for (bool is_first = true; left.first < left.end; is_first = false, left.first += plan.group_columns()) {
    // The residual is what this same block published.
    results.load_addends(left);
    const int bands = plan.bands_of(left.end - left.first);
    group_sums<Form> sums{};
    WARPWISE_NO_UNROLL
    for (int chunk = 0, in_span = 0; chunk < plan.terms;) {
      const vec<float, 2> scales = load_scales(plan, left, chunk);
      if (is_first || !plan.has_one_chunk()) {
        if (in_span == 0) {
          input.finish(chunk);
          const bool has_more = chunk + plan.span() < plan.terms;
          if (has_more || (left.first + plan.group_columns() < left.end && !plan.has_one_chunk()))
            input.start(has_more ? chunk + plan.span() : 0);
        }
        slice.load(plan, in_span, plan.held_rows());
        if (Form::divides_last && is_first) slice.add_squares(squares);
        if constexpr (Form::has_norm)
          slice.normalise(slice_reader<Form>(plan, input.norm_row()).load(in_span), factors);
      }
      chunk += chunk_terms;
      in_span = in_span + chunk_terms == plan.span() ? 0 : in_span + chunk_terms;
      multiply_group(sums, slice, scales, bands, items);
    }
    results.finish(left, false, sums, squares, [] {});
  }
}

}  // namespace warpwise::kernels::detail
