// Drawing a token when top-k keeps few enough to sort.
#pragma once

#include <warpwise/kernels/detail/candidates.cuh>
#include <warpwise/kernels/detail/draw_rule.cuh>

namespace warpwise::detail {

/// The leader calls it with a finite `maximum`, and one of its threads calls `emit(token)`.
template <int K, class Team, class Emit>
WARPWISE_DEVICE void draw_from_list(const Team& team, const draw_rule& rule, float maximum, int count,
                                    selection_storage& storage, Emit emit) {
  const uint64_t fraction = rule.random(0)[0];
  const auto best =
      top_k<K>(selecting_block{}, candidate_items(storage, count), rule.top_k, storage.sorting<K>());
  vec<weight, best.size()> weights;
  weight own = 0;
  WARPWISE_UNROLL
  for (int i = 0; i < best.size(); ++i) own += weights[i] = rule.weight_of(best[i].value, maximum);
  const scanned<weight> sums = exclusive_scan(team, own, op::sum, with_total);

  // Both filters keep a beginning of the list.
  const weight limit = rule.nucleus_limit(sums.total);
  const float least = rule.least_logit(maximum);
  weight kept = 0, before = sums.value;
  WARPWISE_UNROLL
  for (int i = 0; i < best.size(); ++i) {
    if (before < limit && best[i].value >= least) kept += weights[i];
    before += weights[i];
  }
  // It wraps round in the threads that come after the token.
  weight left = pick_below(reduce(team, kept, op::sum), fraction) - sums.value;
  WARPWISE_UNROLL
  for (int i = 0; i < best.size(); ++i) {
    if (left < weights[i]) emit(best[i]);
    left -= weights[i];
  }
}

}  // namespace warpwise::detail
