// A shorter way to the candidates when k is a large share of a row, and the row's blocks have little each to read.
//
// Maxima then rule out little, and the steps between them and the list take most of the time. Instead every block finds the same
// cutoff in the same small sample, one that a few more than k logits should pass, and lists what does in its part of the row. The
// count tells whether the best k are among them, so the result is exact either way.
#pragma once

#include <warpwise/kernels/detail/candidates.cuh>

namespace warpwise::kernels::detail {

inline constexpr int samples_per_thread = 8;
inline constexpr int sample_count = samples_per_thread * selecting_threads;
inline constexpr int least_estimated_length = 4 * sample_count;

WARPWISE_HOST_DEVICE constexpr bool suits_estimate(int length, int k, int blocks) {
  // With fewer of the best k in the sample, the count is too uncertain for the list.
  constexpr int least_in_sample = 48, most_per_thread = 48;
  return length >= least_estimated_length && length <= most_per_thread * selecting_threads * blocks &&
         k * sample_count >= least_in_sample * length;
}

/// The first columns of the caller's pieces.
template <class T>
WARPWISE_DEVICE auto sampled_pieces(int length) {
  constexpr int width = logit_row<T>::width, pieces = samples_per_thread / width;
  constexpr unsigned strata = pieces * selecting_threads;
  vec<int, pieces> firsts;
  WARPWISE_UNROLL
  for (int i = 0; i < pieces; ++i) {
    // One piece from each equal part of the row, at a scrambled place in it, so that no period of the row can fall in step.
    const unsigned stratum = i * selecting_threads + selecting_block::rank();
    const unsigned fraction = stratum * (~0U / strata) + stratum * 0x9e37'79b9U / strata;
    firsts[i] = static_cast<int>(__umulhi(fraction, length / width)) * width;
  }
  return firsts;
}

template <class T>
WARPWISE_DEVICE indexed<float> estimate_cutoff(const logit_row<T>& row, int k, select_scratch& scratch) {
  constexpr int width = logit_row<T>::width;
  const auto firsts = sampled_pieces<T>(row.length);
  auto values = row.read(firsts);
  vec<int, samples_per_thread> columns;
  WARPWISE_UNROLL
  for (int i = 0; i < samples_per_thread; ++i) {
    values[i] = as_number(values[i]);
    columns[i] = firsts[i / width] + i % width;
  }
  // Three deviations more than the sample should hold of the best k.
  const float expected = __fdividef(static_cast<float>(k * sample_count), static_cast<float>(row.length));
  const int least = static_cast<int>(expected + 3 * expected * rsqrtf(expected)) + 2;
  return top_cutoff(selecting_block{}, values, columns, least, least + least / 16 + 2, scratch).last;
}

/// All the row's blocks call, and get the number of the leader's candidates. If that is 0 they have to go by the maxima; if not, they
/// call `row_blocks::finish_leaving` before they end.
template <class T>
WARPWISE_DEVICE int list_by_estimate(const logit_row<T>& row, int k, selection_storage& own) {
  const indexed<float> last = estimate_cutoff(row, k, own.choosing.scratch);
  // Comparing floats would pass the fill at -inf, and under fast math take subnormals for 0.
  if (last.value == minus_infinity() || !(fabsf(last.value) >= FLT_MIN)) return 0;
  selection_storage& storage = *row_blocks::in_block(&own, row_blocks::leader());
  chosen_segments<T>{row, {0, row.length}}.template list<test_of::estimate, target::has_cluster>(
      storage.listing.candidates, &storage.lengths.estimated,
      [&](float x, int column) { return (x > last.value) | ((x == last.value) & (column <= last.index)); });
  row_blocks::sync();
  const int count = storage.lengths.estimated;
  row_blocks::begin_leaving();
  if (count >= k && count <= most_candidates) return count;
  row_blocks::finish_leaving();
  return 0;
}

}  // namespace warpwise::kernels::detail
