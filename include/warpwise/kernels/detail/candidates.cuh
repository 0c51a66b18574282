// From the maxima of a row's segments to a short list that holds its best k logits. It is slower than a shortlist, but serves any row.
//
// Each of the k segments with the best maxima has a logit that reaches the k-th of those, so the row's best k are all in them.
// Only they are read again, and of most rows little more than k logits reach that floor. If too many do, the best may lie side by
// side, as in a sorted or flat row, so that far fewer segments hold them; the count of what passes then tells whether they do.
// Failing that, a selection goes through the segments.
#pragma once

#include <warpwise/kernels/detail/chosen_segments.cuh>

namespace warpwise::kernels::detail {

/// Longer segments leave fewer maxima to select from, and more to read again. The two balance at the root of length / k.
WARPWISE_DEVICE int balanced_shift(int length, int k) { return (__clz(k) - __clz(length) + 1) / 2; }

/// Lists the segments with the best k maxima, or a few more.
WARPWISE_DEVICE void choose_segments(int count, int k, selection_storage& storage) {
  int* maxima = storage.summaries.maxima;
  auto& chosen = storage.choosing;
  // They are read four at a time.
  if (selecting_block::rank() < (-count & 3))
    maxima[count + selecting_block::rank()] = identity<int>(op::max);
  const auto keys = items(selecting_block{}, count, [&](int i) { return indexed<int>{maxima[i], i}; });
  const cutoff<int> found = top_cutoff(selecting_block{}, keys, k, with_slack(k), chosen.scratch);

  constexpr int step = 4 * selecting_threads;
  static_assert(segment_summaries::most <= 8 * step, "a thread has a bit for each of its segments");
  const int own = 4 * selecting_block::rank();
  unsigned admitted = 0;
  WARPWISE_NO_UNROLL
  for (int first = own, bit = 0; first < count; first += step, bit += 4) {
    const auto quad = load_vec<4>(maxima + first);
    unsigned four = 0;
    WARPWISE_UNROLL
    for (int i = 0; i < 4; ++i) four |= found.admits(quad[i], first + i) ? 1U << i : 0;
    admitted |= four << bit;
  }
  WARPWISE_NO_UNROLL
  for (int place = reserve(&storage.lengths.segments, found.count, __popc(admitted)); admitted != 0;
       ++place) {
    const unsigned bit = last_lane(admitted), number = own + bit / 4 * step + bit % 4;
    admitted ^= 1U << bit;
    chosen.numbers[place] = static_cast<std::uint16_t>(number);
    chosen.maxima[place] = maxima[number];
  }
  if (own == 0) {
    chosen.numbers[found.count] = static_cast<std::uint16_t>(count);
    chosen.found = found;
  }
}

/// After `choose_segments` in the leader, lists the logits that reach its floor, unless that is -inf: the fill past the row's end
/// would reach it, and NaN would not. With InCluster, all the row's blocks call.
template <bool InCluster, class Row>
WARPWISE_DEVICE void list_above_floor(const Row& row, int shift, selection_storage& own) {
  const auto sync_callers = [] { InCluster ? row_blocks::sync() : selecting_block::sync(); };
  selection_storage& storage = InCluster ? *row_blocks::in_block(&own, row_blocks::leader()) : own;
  sync_callers();
  const cutoff<int> found = storage.choosing.found;
  if (const auto floor = from_ordered_key<float>(found.last.value); floor > minus_infinity()) {
    const chosen_segments<Row> chosen{row, {shift, found.count}, storage.choosing.numbers};
    chosen.template list<test_of::floor, InCluster>(storage.listing.candidates, &storage.lengths.above_floor,
                                                    [&](float x, int) { return x >= floor; });
  }
  sync_callers();
}

/// Narrows the chosen segments to the best `least`, or a few more, but not all. No logit of another segment passes the cutoff
/// that it returns.
template <class Row>
WARPWISE_DEVICE cutoff<float> choose_fewer_segments(chosen_segments<Row>& part, int least,
                                                    selection_storage& storage) {
  auto& chosen = storage.choosing;
  int& length = storage.lengths.fewer_segments;
  const int count = part.parts.count;
  const auto keys = items(selecting_block{}, count,
                          [&](int i) { return indexed<int>{chosen.maxima[i], chosen.numbers[i]}; });
  const cutoff<int> found =
      top_cutoff(selecting_block{}, keys, least, min(least + least / 8 + 1, count - 1), chosen.scratch);
  keys.each([&](int key, int number) {
    if (found.admits(key, number))
      storage.listing.fewer_numbers[fetch_add(&length, 1, relaxed<scope::block>, space::shared)] =
          static_cast<std::uint16_t>(number);
  });
  const int past_the_end = chosen.numbers[count];
  if (selecting_block::rank() == 0)
    storage.listing.fewer_numbers[found.count] = static_cast<std::uint16_t>(past_the_end);
  sync(selecting_block{});
  part.numbers = storage.listing.fewer_numbers;
  part.parts.count = found.count;
  return {{from_ordered_key<float>(found.last.value),
           ((min(found.last.index, past_the_end) + 1) << part.parts.shift) - 1},
          0};
}

/// The leader lists what a cutoff admits, and gets the count.
template <class Row>
WARPWISE_DEVICE int list_admitted(const chosen_segments<Row>& chosen, const cutoff<float>& found, int& length,
                                  selection_storage& storage) {
  chosen.template list<test_of::cutoff>(storage.listing.candidates, &length, [&](float x, int column) {
    return column < chosen.row.length && found.admits(as_number(x), column);
  });
  sync(selecting_block{});
  return length;
}

/// All the row's blocks call it after `summarise`. The leader gets the number of candidates, which take the place of the
/// summaries, and the others 0.
template <class Row>
WARPWISE_DEVICE int list_candidates(const Row& row, segments parts, int k, selection_storage& storage) {
  chosen_segments<Row> chosen{row, parts};
  if (parts.count > with_slack(k)) {
    if (row_blocks::is_leader()) choose_segments(parts.count, k, storage);
    // The cluster's two barriers take about as long as the leader alone does for this many logits.
    constexpr int few_logits = 16384;
    if (target::has_cluster && row_blocks::count() > 1 && k > few_logits >> parts.shift) {
      list_above_floor<target::has_cluster>(row, parts.shift, storage);
    } else if (row_blocks::is_leader()) {
      list_above_floor<false>(row, parts.shift, storage);
    }
    if (!row_blocks::is_leader()) return 0;
    int count = storage.lengths.above_floor;
    if (count >= k && count <= most_candidates) return count;

    chosen.parts.count = storage.choosing.found.count;
    chosen.numbers = storage.choosing.numbers;
    // Perhaps they are full, but for the row's last and the one at the floor.
    if (const int wanted = (k >> parts.shift) + 3; count != 0 && wanted < chosen.parts.count) {
      chosen_segments<Row> fewer = chosen;
      const cutoff<float> found = choose_fewer_segments(fewer, wanted, storage);
      count = list_admitted(fewer, found, storage.lengths.guessed, storage);
      if (count >= k && count <= most_candidates) return count;
    }
  }
  if (!row_blocks::is_leader()) return 0;
  return list_admitted(chosen, chosen.find_cutoff(k, most_candidates, storage.choosing.scratch),
                       storage.lengths.admitted, storage);
}

}  // namespace warpwise::kernels::detail
