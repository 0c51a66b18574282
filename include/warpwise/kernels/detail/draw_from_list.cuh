// Drawing a token when top-k keeps few enough to sort.
#pragma once

#include <warpwise/kernels/detail/sampled_row.cuh>

namespace warpwise::kernels::detail {

/// The leader calls it with the number of candidates.
template <int K, class T>
WARPWISE_DEVICE void draw_from_list(const sampling_team& team, const sampled_row<T>& row, int count) {
  const draw_rule& rule = row.rule;
  const auto best =
      top_k<K>(team, candidate_items(row.storage, count), rule.top_k, row.storage.template sorting<K>());
  constexpr int places = decltype(best)::size();
  const float maximum = broadcast(team, best[0].value, 0);
  if (row.emit_if_infinite(team, maximum)) return;

  vec<weight, places> weights;
  weight own = 0;
  WARPWISE_UNROLL
  for (int i = 0; i < places; ++i) own += weights[i] = rule.weight_of(best[i].value, maximum);
  const scanned<weight> sums = exclusive_scan(team, own, op::sum, with_total);

  // Both filters keep a beginning of the list.
  const weight limit = rule.nucleus_limit(sums.total);
  const float least = rule.least_logit(maximum);
  weight kept = 0, before = sums.value;
  WARPWISE_UNROLL
  for (int i = 0; i < places; ++i) {
    if (before < limit && best[i].value >= least) kept += weights[i];
    before += weights[i];
  }
  // It wraps round after the token.
  weight left = pick_below(reduce(team, kept, op::sum), row.storage.fractions[0]) - sums.value;
  WARPWISE_UNROLL
  for (int i = 0; i < places; ++i) {
    if (left < weights[i]) row.emit(best[i]);
    left -= weights[i];
  }
}

}  // namespace warpwise::kernels::detail
