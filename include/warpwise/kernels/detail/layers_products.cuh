// The products of `decode_layers`. Their arithmetic is that of `linear`, and gives the same bits, but their operands come by other ways.
#pragma once

#include <warpwise/kernels/detail/layers_input.cuh>

namespace warpwise::kernels::detail {

/// A row of weights has a multiple of so many terms.
inline constexpr int half_slice_terms = slice_terms / 2;

/// A stage holds a band of long rows, or a whole tile of short ones.
template <class Form>
struct stage_rows {
  static constexpr int used_bytes = Form::own_terms * sizeof(typename Form::weight),
                       bytes = used_bytes + spare_stage_bytes, bands = used_bytes > short_row_bytes ? 1 : 2;
};

template <class Form, class Feeder>
WARPWISE_DEVICE void feed_product(const product_plan<Form>& plan, Feeder& feeder) {
  using rows = stage_rows<Form>;
  const int channels = plan.columns * plan.bands_of_column();
  if (Form::has_norm) prefetch_in_all_blocks(plan.in.weights, plan.terms);
  if (plan.after.bias != nullptr) prefetch_in_all_blocks(plan.after.bias, channels);
  if (Form::is_scaled)
    prefetch_in_all_blocks(plan.scales.values, ((channels - 1) >> plan.scales.shift) * plan.scales.stride +
                                                   (plan.terms - 1) / slice_terms * plan.scales.step + 1);
  const column_range share = column_range::of_own_share(plan);
  WARPWISE_NO_UNROLL
  for (int group = share.first; group < share.end; group += plan.group_columns()) {
    const int bands = min(share.end - group, plan.group_columns()) / band_rows * plan.bands_of_column();
    WARPWISE_NO_UNROLL
    for (int chunk = 0; chunk < plan.terms; chunk += chunk_terms) {
      // The second block of a pair may have no terms of the last chunk. Then it multiplies some of its partner's with zeros.
      const int own = chunk + Form::rank_in_pair() * Form::own_terms, term = own < plan.terms ? own : chunk;
      const int size =
          min(plan.terms - term, Form::own_terms) * static_cast<int>(sizeof(typename Form::weight));
      WARPWISE_NO_UNROLL
      for (int first = 0; first < bands; first += rows::bands) {
        const int band = first + lane_id() / band_rows, row = group + band / 2 * plan.tile_columns +
                                                              band % 2 * plan.lower_rows +
                                                              lane_id() % band_rows;
        feeder.gather(lane_id() * rows::bytes, plan.weights.value.row(row) + term,
                      band < min(first + rows::bands, bands) ? size : 0);
      }
    }
  }
}

/// Takes a tile of one or two bands from the stream. In the place of terms past the last, which were not loaded, it reads a row's first.
template <class Form>
WARPWISE_DEVICE void take_tile(tile_sums<Form>& sums, const input_slice<Form>& slice, layers_stream& items,
                               int bands, int terms_left) {
  using rows = stage_rows<Form>;
  items.take(rows::bands == 1 ? bands : 1, [&](auto stage) {
    const int band = lane_id() / 8 % 2,
              row = (rows::bands == 1 || bands == 1 ? 0 : band * band_rows) + lane_id() % 8;
    const auto* const start = reinterpret_cast<const typename Form::weight*>(
        stage(band).bytes + row * rows::bytes + lane_id() / 16 * 16);
    multiply_tile(sums, slice, [&](int term) {
      const int half = term - term % half_slice_terms;
      return start + (half < terms_left ? Form::own_slice() * slice_terms + half : 0) +
             term % half_slice_terms;
    });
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
  for (bool is_first = true; left.first < left.end; is_first = false, left.first += plan.group_columns()) {
    // The residual is what this same block published.
    if (Form::octets == 1) results.load_addends(left);
    const int bands = (left.end - left.first) / band_rows * plan.bands_of_column();
    group_sums<Form> sums{};
    WARPWISE_NO_UNROLL
    for (int chunk = 0, in_span = 0; chunk < plan.terms;) {
      const vec<float, 2> scales = load_scales(plan, left, chunk);
      const int terms_left = plan.terms - chunk - Form::first_term();
      if (in_span == 0) {
        input.finish(chunk);
        const bool has_more = chunk + plan.span() < plan.terms;
        if (has_more || left.first + plan.group_columns() < left.end)
          input.start(has_more ? chunk + plan.span() : 0);
      }
      input_slice<Form> slice(plan, in_span, plan.held_rows());
      if (Form::divides_last && is_first) slice.add_squares(squares);
      if constexpr (Form::has_norm)
        slice.normalise(slice_reader<Form>(plan, input.norm_row()).load(in_span), factors);
      chunk += chunk_terms;
      in_span = in_span + chunk_terms == plan.span() ? 0 : in_span + chunk_terms;
      multiply_group<Form>(sums, scales, bands, [&](tile_sums<Form>& of_tile, int count) {
        take_tile(of_tile, slice, items, count, terms_left);
      });
    }
    // Two octets leave no registers for the addends until now.
    if (Form::octets != 1) results.load_addends(left);
    results.finish(left, is_first, sums, squares, [] {});
  }
}

}  // namespace warpwise::kernels::detail
