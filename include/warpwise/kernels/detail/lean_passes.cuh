// The lean kernel's passes over a row. Each block takes one run of the segments, and keeps their summaries.
#pragma once

#include <warpwise/kernels/detail/draw_from_row.cuh>

namespace warpwise::kernels::detail {

template <class Form>
WARPWISE_DEVICE adjusted_row<Form> unadjusted_row(const job_of<Form>& job, int position) {
  const std::int64_t at = job.row_at(position);
  const auto& allowed = job.settings.allowed;
  return {{job.logits.row(at), static_cast<int>(job.logits.columns)},
          allowed.data != nullptr ? allowed.row(at) : nullptr,
          adjusted_row<Form>::unadjusted};
}

/// A pass over the block's run of one row, by the warps from `first_warp` on.
template <class Form>
struct lean_pass {
  sample_storage<Form>& storage;
  const adjusted_row<Form>& logits;
  int first_warp = 0;

  /// The fast loop, for `sample_job::is_in_vectors`. Where a row has few SMs its instructions limit a pass, so this loop has constant offsets.
  /// A warp loads that many tiles at a time. `also_read` is the draft's probabilities, which it prefetches, or null.
  template <int Tiles, class Summary>
  WARPWISE_DEVICE void summarise_vectors(const Summary& fresh, const float* also_read = nullptr) const {
    using element = typename Form::element;
    constexpr int width = logit_row<element>::width, tile = logits_at_once * warp_size;
    const tile_reading<width> reading(least_drawn_shift);
    const segment_run run = storage.selection.run;
    const element* data = logits.data;
    const int step = (selecting_threads / warp_size - first_warp) * tile,
              end = min(run.end << least_drawn_shift, logits.length);
    WARPWISE_NO_UNROLL
    for (int first = (run.first << least_drawn_shift) + (warp_id() - first_warp) * tile; first < end;
         first += Tiles * step) {
      vec<vec<element, width>, reading.pieces> pieces[Tiles];
      WARPWISE_UNROLL
      for (int i = 0; i < Tiles; ++i) {
        const int own = reading.columns(first + i * step)[0];
        WARPWISE_UNROLL
        for (int j = 0; j < reading.pieces; ++j) {
          const int offset = j * reading.lanes * width;
          pieces[i][j] = load_vec_or<width>(offset < end - own, data + own + offset,
                                            identity<element>(op::max), space::global);
        }
      }
      if (const int next = first + Tiles * step + lane_id() * logits_at_once;
          also_read != nullptr && next < end)
        prefetch(also_read + next);
      WARPWISE_UNROLL
      for (int i = 0; i < Tiles && first + i * step < end; ++i) {
        const auto columns = reading.columns(first + i * step);
        Summary summary = fresh;
        summary.add(convert<float>(reinterpret<vec<element, logits_at_once>>(pieces[i])), columns,
                    reading.lanes);
        summary.finish(reading.lanes, reading.place() == 0 && columns[0] < end,
                       columns[0] >> least_drawn_shift);
      }
    }
  }

  template <class Summary>
  WARPWISE_DEVICE void summarise_any(const Summary& fresh) const {
    const segment_run run = storage.selection.run;
    const segments parts = storage.plan.parts;
    const int tile = tile_of(parts);
    WARPWISE_NO_UNROLL
    for (int first = (run.first << parts.shift) + (warp_id() - first_warp) * tile;
         first < run.end << parts.shift; first += (selecting_threads / warp_size - first_warp) * tile)
      summarise_tile(logits, parts, first, fresh);
  }
};

template <class Form>
WARPWISE_DEVICE void make_first_lean_pass(const job_of<Form>& job, sample_storage<Form>& storage,
                                          int position, int first_warp) {
  const auto ignore = [](const auto&...) {};
  auto& summaries = storage.selection.summaries[position & 1];
  const maximum_and_sum<decltype(ignore), std::remove_reference_t<decltype(summaries)>> fresh{
      &summaries, storage.plan.sums ? storage.plan.rule.scale : 0, ignore};
  const adjusted_row<Form> logits = unadjusted_row<Form>(job, position);
  const lean_pass<Form> pass{storage, logits, first_warp};
  constexpr int tiles = sizeof(typename Form::element) == 4 ? 2 : 4;
  job.is_in_vectors ? pass.template summarise_vectors<tiles>(fresh) : pass.summarise_any(fresh);
}

template <class Form>
WARPWISE_DEVICE void make_later_lean_pass(const sampled_row<Form>& row) {
  const verdict& told = row.storage.told;
  const lean_pass<Form> pass{row.storage, row.logits};
  if (!told.subtracts<Form>()) {
    const sum_of_better fresh{sum_for(row, told)};
    row.job.is_in_vectors ? pass.template summarise_vectors<1>(fresh) : pass.summarise_any(fresh);
  } else if (row.job.is_in_vectors) {
    pass.template summarise_vectors<1>(leftovers_for<true>(row, told), row.plan.draft_probabilities);
  } else {
    pass.summarise_any(leftovers_for(row, told));
  }
}

}  // namespace warpwise::kernels::detail
