// The passes over a row that follow the first, where top-k leaves too many tokens to sort. All the row's blocks make them.
#pragma once

#include <warpwise/kernels/detail/sampled_row.cuh>

namespace warpwise::kernels::detail {

/// A segment's maximum either counts or leaves it empty, so the maxima stay, and the sums are relative to the row's.
struct segment_sum {
  float* sums;
  ranking_bound bound;
  float maximum;
  float scale;
  float sum = 0;

  WARPWISE_DEVICE void finish(int lanes, bool writes, int segment) const {
    store_if(writes, sums + segment, reduce_runs(sum, lanes, op::sum));
  }
};

struct sum_of_better : segment_sum {
  template <int N, int Pieces>
  WARPWISE_DEVICE void add(const vec<float, N>& values, const vec<int, Pieces>& columns, int) {
    constexpr int width = N / Pieces;
    const auto add_where = [&](auto counts) {
      WARPWISE_UNROLL
      for (int i = 0; i < N; ++i) {
        const float term = softmax_term(values[i], maximum, scale);
        if (counts(values[i], columns[i / width] + i % width)) sum += term;
      }
    };
    // Only one batch of a row has columns on both sides of the bound.
    if (columns[0] >= bound.column) {
      add_where([&](float x, int) { return x > bound.value; });
    } else if (columns[Pieces - 1] + width <= bound.column) {
      add_where([&](float x, int) { return x >= bound.value; });
    } else {
      add_where([&](float x, int column) { return bound.counts(x, column); });
    }
  }
};

/// With IsInVectors, the probabilities are whole, aligned quads.
template <bool IsInVectors>
struct sum_of_leftovers : segment_sum {
  const float* draft_probabilities;
  int length;
  float kept_sum;

  template <int N, int Pieces>
  WARPWISE_DEVICE vec<float, N> leftovers(vec<float, N> values, const vec<int, Pieces>& columns,
                                          const vec<float, N>& probabilities) const {
    constexpr int width = N / Pieces;
    if (bound.value > minus_infinity()) {
      WARPWISE_UNROLL
      for (int i = 0; i < N; ++i)
        values[i] = bound.counts(values[i], columns[i / width] + i % width) ? values[i] : minus_infinity();
    }
    WARPWISE_UNROLL
    for (int i = 0; i < N; ++i)
      values[i] = leftover_of(softmax_term(values[i], maximum, scale), probabilities[i], kept_sum);
    return values;
  }

  template <int N, int Pieces>
  WARPWISE_DEVICE void add(const vec<float, N>& values, const vec<int, Pieces>& columns, int) {
    WARPWISE_UNROLL
    for (const float each : leftovers(values, columns, load_probabilities<N>(columns))) sum += each;
  }

  template <int N, int Pieces>
  WARPWISE_DEVICE vec<float, N> load_probabilities(const vec<int, Pieces>& columns) const {
    constexpr int width = N / Pieces;
    vec<vec<float, 4>, N / 4> quads;
    WARPWISE_UNROLL
    for (int i = 0; i < N; i += 4) {
      const int first = columns[i / width] + i % width;
      quads[i / 4] = IsInVectors
                         ? load_vec_or<4>(first < length, draft_probabilities + first, 0.0F, space::global)
                         : load_quad(draft_probabilities, first, length);
    }
    return reinterpret<vec<float, N>>(quads);
  }
};

template <class Form>
WARPWISE_DEVICE segment_sum sum_for(const sampled_row<Form>& row, const verdict& told) {
  // The lean kernel's blocks keep their own summaries.
  return {!Form::is_lean ? row_blocks::in_block(row.summaries.sums(), row_blocks::leader())
                         : row.summaries.sums(),
          told.bound, told.maximum, row.rule.scale};
}

template <bool IsInVectors = false, class Form>
WARPWISE_DEVICE sum_of_leftovers<IsInVectors> leftovers_for(const sampled_row<Form>& row,
                                                            const verdict& told) {
  return {sum_for(row, told), row.plan.draft_probabilities, row.logits.length, told.number};
}

/// The bound after the token at which the weights reach `limit`. Logits below `least` are not looked at. It takes about five passes.
template <class Form, class Weigh,
          class Group = std::conditional_t<target::has_cluster, cluster, selecting_block>>
WARPWISE_DEVICE ranking_bound find_bound(const sampled_row<Form>& row, float least, weight limit,
                                         Weigh weigh) {
  constexpr int width = adjusted_row<Form>::width;
  const auto logits = items<float>([&](auto visit) {
    chosen_segments<adjusted_row<Form>>{row.logits, row.parts}
        .template for_batches<width, target::has_cluster>([&](const auto& values, const auto& columns) {
          WARPWISE_UNROLL
          for (int i = 0; i < width; ++i)
            if (values[i] >= least) visit(as_number(values[i]), columns[0] + i, weigh(values[i]));
          return true;
        });
  });
  const indexed<float> last = kth_largest_by_weight(Group{}, logits, limit, row.storage.selection.weighing);
  return ranking_bound::after(last.value, last.index);
}

/// Makes the pass that the leader has asked for. The blocks are in step afterwards.
template <class Form>
WARPWISE_DEVICE void make_later_pass(const sampled_row<Form>& row) {
  using next_step = verdict::next_step;
  verdict& told = row.storage.told;
  if (Form::is_general && told.next == next_step::search) {
    ranking_bound bound = told.bound.tighter(find_bound(
        row, told.number, told.limit, [&](float x) { return row.rule.weight_of(x, told.maximum); }));
    // The draw added in f32, so it may have kept a token at the very edge that these exact sums drop.
    if (const int token = row.plan.step.token; row.plan.is(step_kind::measure)) {
      const float logit = row.logits.at(token);
      if (!bound.counts(logit, token)) bound = ranking_bound::after(logit, token);
    }
    sync(selecting_block{});
    if (selecting_block::rank() == 0) {
      told.next = next_step::keep;
      told.bound = bound;
    }
    sync(selecting_block{});
  }
  if (told.subtracts<Form>()) {
    for_own_segments(row.logits, row.parts, leftovers_for(row, told));
  } else {
    for_own_segments(row.logits, row.parts, sum_of_better{sum_for(row, told)});
  }
}

}  // namespace warpwise::kernels::detail
