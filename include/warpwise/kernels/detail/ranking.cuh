// From the leader's candidates to the best k of them.
//
// A counting sort puts the candidates in the order of their bins. Each then finds its place by comparing itself with the others of its bin.
// If the order does not matter, only those in the last bin do so. Where a bin is crowded, as by many ties, the general primitives take over.
#pragma once

#include <warpwise/kernels/detail/row_floor.cuh>

namespace warpwise::kernels::detail {

/// The value and the column of two candidates.
using candidate_pair = vec<int, 4>;

/// The candidates are in `1 << shift` lists, which share the shortlist's room equally. The warps are dealt to the lists in turn.
struct candidate_lists {
  int shift = 0;
  /// The length of the list of the caller's warp.
  int length = 0;
  row_floor floor{};
  /// Whether `count_in_bins` has counted them, and found no bin crowded.
  bool is_counted = false;

  WARPWISE_DEVICE widening_bins<ranking_bins, 6> bins() const { return {floor.value, floor.spread}; }

  /// Calls `visit(candidates, bins)` for the caller's share of the candidates, N at a time. Those that do not count, or are past `last_bin`, have
  /// the lane's spare bin, which spares a branch for each.
  template <int N, class Visit>
  WARPWISE_DEVICE void for_own(int last_bin, const selection_storage& storage, Visit visit) const {
    const int room = selection_storage::shortlist_room >> shift, step = selecting_threads >> shift;
    const auto* pairs =
        reinterpret_cast<const candidate_pair*>(storage.shortlist + (own_warp() & ((1 << shift) - 1)) * room);
    const auto all_bins = bins();
    WARPWISE_NO_UNROLL
    for (int first = (own_warp() >> shift) * warp_size + lane_id(); 2 * first < length;
         first += N / 2 * step) {
      vec<candidate, N> own;
      vec<int, N> own_bins;
      WARPWISE_UNROLL
      for (int i = 0; i < N; i += 2) {
        const int place = first + i / 2 * step;
        const candidate_pair pair = load(pairs + (2 * place < length ? place : first), space::shared);
        WARPWISE_UNROLL
        for (int j = 0; j < 2; ++j) {
          own[i + j] = {__int_as_float(pair[2 * j]), pair[2 * j + 1]};
          const int bin = all_bins.of(own[i + j].value);
          const bool counts = (2 * place + j < length) & (own[i + j].value > floor.value) & (bin <= last_bin);
          own_bins[i + j] = counts ? bin : ranking_bins + lane_id();
        }
      }
      visit(own, own_bins);
    }
  }

  /// The same with as many at a time as suit the length.
  template <class Visit>
  WARPWISE_DEVICE void for_own(int last_bin, const selection_storage& storage, Visit visit) const {
    length <= 2 * selecting_threads >> shift ? for_own<2>(last_bin, storage, visit)
                                             : for_own<4>(last_bin, storage, visit);
  }

  /// The lists take turns with 32 items each. Those that have ended give items that rank last.
  WARPWISE_DEVICE auto as_items(const selection_storage& storage) const {
    int count = length;
    if (shift != 0)
      count =
          (reduce(warp{}, storage.headers[lane_id() & ((1 << shift) - 1)].count, op::max) + warp_size - 1 &
           -warp_size)
          << shift;
    return items(selecting_block{}, count, [&storage, shift = shift, lowest = floor.value](int i) {
      const int list = i >> 5 & ((1 << shift) - 1), place = (i >> shift & -warp_size) | (i & (warp_size - 1));
      if (shift != 0 && place >= storage.headers[list].count) return indexed<float>{lowest, INT_MAX};
      const candidate each = storage.shortlist[list * (selection_storage::shortlist_room >> shift) + place];
      return indexed<float>{as_number(each.value), each.column};
    });
  }
};

/// Leaves in each bin the number of candidates before it, and says whether at least k are above the floor.
WARPWISE_DEVICE bool count_in_bins(candidate_lists& lists, int k, bool is_sorted,
                                   selection_storage& storage) {
  int* counts = storage.counting.bins + 2;
  lists.for_own(ranking_bins - 1, storage, [&](const auto&, const auto& bins) {
    WARPWISE_UNROLL
    for (const int bin : bins) update(counts + bin, 1, op::sum, relaxed<scope::block>, space::shared);
  });
  sync(selecting_block{});

  const int first = 2 * selecting_block::rank();
  const auto own = load_vec<2>(counts + first, space::shared);
  const int end = inclusive_scan(with_scratch(selecting_block{}, storage.bin_sums), own[0] + own[1], op::sum);
  const int middle = end - own[1], start = middle - own[0];
  store(counts + first, vec<int, 2>{start, middle}, space::shared);
  const bool ends_in_first = middle >= k;
  store_if(start < k && end >= k, &storage.last_bin,
           vec<int, 2>{ends_in_first ? first : first + 1, ends_in_first ? middle : end}, space::shared);
  const int compared = max((start < k) & (is_sorted | ends_in_first) ? own[0] : 0,
                           !ends_in_first & (is_sorted | (end >= k)) ? own[1] : 0);
  lists.is_counted = !any(selecting_block{}, compared > (is_sorted ? most_in_bin : most_tied));
  return storage.last_bin[0] >= 0;
}

/// The larger number ranks first.
WARPWISE_DEVICE std::int64_t as_integer(const candidate& each) {
  return reinterpret<std::int64_t>(vec<int, 2>{~each.column, ordered_key(op::sum(each.value, 0.0F))});
}

WARPWISE_DEVICE candidate as_candidate(std::int64_t number) {
  const auto halves = reinterpret<vec<int, 2>>(number);
  return {from_ordered_key<float>(halves[1]), ~halves[0]};
}

/// Puts the candidates in the order of their bins, up to the last. Each bin then holds its end.
WARPWISE_DEVICE void sort_by_bins(const candidate_lists& lists, int last_bin, selection_storage& storage) {
  lists.for_own(last_bin, storage, [&](const auto& own, const auto& bins) {
    auto places = bins;
    WARPWISE_UNROLL
    for (int& each : places)
      each = fetch_add(storage.counting.bins + 2 + each, 1, relaxed<scope::block>, space::shared);
    WARPWISE_UNROLL
    for (int i = 0; i < own.size(); ++i)
      store_if(bins[i] < ranking_bins, storage.counting.by_bin + places[i], as_integer(own[i]),
               space::shared);
  });
  sync(selecting_block{});
}

/// The whole block calls it with the candidates of the last bin, which has the places from `first_place` on. Eight lanes compare each.
template <class Visit>
WARPWISE_DEVICE void visit_last_bin(const std::int64_t* ties, int count, int first_place, int k,
                                    Visit visit) {
  constexpr int helpers = 8;
  WARPWISE_NO_UNROLL
  for (int first = own_warp() * (warp_size / helpers); first < count; first += selecting_threads / helpers) {
    const int own = first + lane_id() / helpers;
    const std::int64_t number = ties[min(own, count - 1)];
    int better = 0;
    WARPWISE_NO_UNROLL
    for (int other = lane_id() % helpers; other < count; other += 4 * helpers) {
      WARPWISE_UNROLL
      for (int i = 0; i < 4; ++i)
        better +=
            load_or(other + i * helpers < count, ties + other + i * helpers, number, space::shared) > number
                ? 1
                : 0;
    }
    const int place = first_place + reduce(lanes<helpers>{whole_warp}, better, op::sum);
    if (lane_id() % helpers == 0 && own < count && place < k) visit(place, as_candidate(number));
  }
}

template <class Visit>
WARPWISE_DEVICE void visit_by_bins(const candidate_lists& lists, int k, bool is_sorted,
                                   selection_storage& storage, Visit visit) {
  const int* ends = storage.counting.bins + 2;
  const std::int64_t* by_bin = storage.counting.by_bin;
  const vec<int, 2> last = storage.last_bin;
  sort_by_bins(lists, last[0], storage);
  if (!is_sorted) {
    const int certain = ends[last[0] - 1];
    vec<std::int64_t, most_selected / selecting_threads> own;
    WARPWISE_UNROLL
    for (int i = 0; i < own.size(); ++i) {
      const int place = i * selecting_threads + selecting_block::rank();
      own[i] = load_or(place < certain, by_bin + place, 0, space::shared);
    }
    WARPWISE_UNROLL
    for (int i = 0; i < own.size(); ++i)
      if (const int place = i * selecting_threads + selecting_block::rank(); place < certain)
        visit(place, as_candidate(own[i]));
    visit_last_bin(by_bin + certain, last[1] - certain, certain, k, visit);
    return;
  }
  for_own_share(last[1], [&](int own) {
    const std::int64_t number = by_bin[own];
    const int bin = lists.bins().of(as_candidate(number).value), end = ends[bin];
    int place = ends[bin - 1];
#pragma unroll 4
    for (int other = place; other < end; ++other) place += by_bin[other] > number ? 1 : 0;
    if (place < k) visit(place, as_candidate(number));
  });
}

/// The leader calls `visit(place, candidate)` once for each of the best k. The candidates' room is free by then, if they are sorted.
template <class Visit>
WARPWISE_DEVICE void visit_best(const candidate_lists& lists, int k, bool is_sorted,
                                selection_storage& storage, Visit visit) {
  if (lists.is_counted) return visit_by_bins(lists, k, is_sorted, storage, visit);
  const auto candidates = lists.as_items(storage);
  if (is_sorted) {
    const auto best = top_k<most_selected>(selecting_block{}, candidates, k, storage.sorting);
    WARPWISE_UNROLL
    for (int i = 0; i < best.size(); ++i)
      if (const int place = selecting_block::rank() * best.size() + i; place < k)
        visit(place, candidate{best[i].value, best[i].index});
  } else {
    const cutoff<float> found = top_cutoff(selecting_block{}, candidates, k, k, storage.choosing.scratch);
    candidates.each([&](float value, int column) {
      if (found.admits(value, column))
        visit(fetch_add(&storage.lengths.written, 1, relaxed<scope::block>, space::shared),
              candidate{value, column});
    });
  }
}

}  // namespace warpwise::kernels::detail
