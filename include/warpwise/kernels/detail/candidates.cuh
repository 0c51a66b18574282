// From the maxima of a row's segments to a short list that holds its best k logits.
//
// Each of the k segments with the best maxima has a logit that reaches the k-th of those, so the row's best k are all in them.
// Only they are read again, and of random logits little more than k reach that floor. Ties and sorted rows can bring too many,
// and then a selection over those segments raises it.
#pragma once

#include <warpwise/kernels/detail/segments.cuh>
#include <warpwise/select.cuh>

namespace warpwise::detail {

inline constexpr int most_selected = 2048;
inline constexpr int most_candidates = 2 * most_selected;

/// A few more segments than needed spare the selection its later rounds.
WARPWISE_HOST_DEVICE constexpr int most_segments_for(int k) { return k + k / 8 + 12; }

struct alignas(8) candidate_logit {
  float value;
  int column;
};

struct selection_storage {
  union {
    segment_summaries summaries;
    candidate_logit candidates[most_candidates];
  };
  union {
    struct {
      select_scratch scratch;
      std::uint16_t segments[most_segments_for(most_selected)];
    } choosing;
    top_k_scratch<selecting_block, selecting_threads> sorting_few;
    top_k_scratch<selecting_block, most_selected> sorting_many;
  };
  /// Each list has a length of its own, so that none has to be cleared between barriers.
  struct list_lengths {
    int segments, above_floor, admitted, written;
  } lengths;

  /// Before the first barrier.
  WARPWISE_DEVICE void prepare() {
    if (selecting_block::rank() == 0) lengths = {};
  }

  template <int K>
  WARPWISE_DEVICE auto& sorting() {
    if constexpr (K == most_selected) {
      return sorting_many;
    } else {
      return sorting_few;
    }
  }
};

/// Longer segments leave fewer maxima to select from, and more to read again. The two balance at the root of length / k.
WARPWISE_DEVICE int balanced_shift(int length, int k) { return (__clz(k) - __clz(length) + 1) / 2; }

/// Calls `put(place, i)` for each i below N that `passes`, with one atomic for the warp. Returns false, and puts nothing, if the
/// list would overflow.
template <int N, class Passes, class Put>
WARPWISE_DEVICE bool append(int& length, int capacity, Passes passes, Put put) {
  unsigned passed = 0;
  WARPWISE_UNROLL
  for (int i = 0; i < N; ++i) passed |= passes(i) ? 1U << i : 0;
  const int own = __popc(passed), through = inclusive_scan(warp{}, own, op::sum);
  int end = 0;
  if (lane_id() == warp_size - 1)
    end = fetch_add(&length, through, relaxed<scope::block>, space::shared) + through;
  const auto [start, all_end] = shuffle(warp{}, tuple{end - through, end}, warp_size - 1);
  if (all_end > capacity) return false;
  int place = start + through - own;
  WARPWISE_UNROLL
  for (int i = 0; i < N; ++i)
    if ((passed >> i & 1) != 0) put(place++, i);
  return true;
}

/// Some segments of a row, or with no `numbers` all of them.
template <class T>
struct chosen_segments {
  static constexpr int width = logit_row<T>::width;
  /// As many as leave registers for what is done with them.
  static constexpr int pieces = 16 / width;

  logit_row<T> row;
  segments parts;
  const std::uint16_t* numbers = nullptr;

  /// Whole warps call `visit(values, columns)` with what `logit_row::read` gives, until it returns false.
  template <class Visit>
  WARPWISE_DEVICE void for_batches(Visit visit) const {
    const int total = parts.count << parts.shift;
    WARPWISE_NO_UNROLL
    for (int first = warp_id() * warp_size * width; first < total;
         first += pieces * selecting_threads * width) {
      vec<int, pieces> columns;
      WARPWISE_UNROLL
      for (int i = 0; i < pieces; ++i) {
        const int at = first + (i * selecting_threads + lane_id()) * width, own = at >> parts.shift;
        const int number = load_or(numbers != nullptr && at < total, numbers + own, 0, space::shared);
        columns[i] = at >= total          ? row.length
                     : numbers != nullptr ? at + (number - own) * (1 << parts.shift)
                                          : at;
      }
      if (!visit(row.read(columns), columns)) return;
    }
  }

  /// A cutoff that admits their best `least` to `most` logits.
  WARPWISE_DEVICE cutoff<float> find_cutoff(int least, int most, select_scratch& scratch) const {
    const auto logits = items<float>([&](auto visit) {
      for_batches([&](const auto& values, const auto& columns) {
        WARPWISE_UNROLL
        for (int i = 0; i < values.size(); ++i) {
          if (const int column = columns[i / width] + i % width; column < row.length)
            visit(as_number(values[i]), column);
        }
        return true;
      });
    });
    return top_cutoff(selecting_block{}, logits, least, most, scratch);
  }

  /// Lists those of their logits that pass, and returns how many do, or at least more than fit.
  template <class Passes>
  WARPWISE_DEVICE int list(candidate_logit* candidates, int& length, Passes passes) const {
    for_batches([&](const auto& values, const auto& columns) {
      const auto column = [&](int i) { return columns[i / width] + i % width; };
      return append<pieces * width>(
          length, most_candidates, [&](int i) { return passes(values[i], column(i)); },
          [&](int place, int i) { candidates[place] = {values[i], column(i)}; });
    });
    sync(selecting_block{});
    return length;
  }
};

/// Calls `visit(i)` for the caller's share of the numbers below `count`.
template <class Visit>
WARPWISE_DEVICE void for_own_share(int count, Visit visit) {
  for (int i = selecting_block::rank(); i < count; i += selecting_threads) visit(i);
}

/// Appends those numbers below `count` that pass, N for each thread at a time.
template <int N, class Read, class Passes, class Put>
WARPWISE_DEVICE void append_from(int count, int& length, Read read, Passes passes, Put put) {
  WARPWISE_NO_UNROLL
  for (int first = warp_id() * warp_size; first < count; first += N * selecting_threads) {
    const auto number = [&](int i) { return first + i * selecting_threads + lane_id(); };
    decltype(read(0)) values[N];
    WARPWISE_UNROLL
    for (int i = 0; i < N; ++i) values[i] = read(min(number(i), count - 1));
    append<N>(
        length, count, [&](int i) { return (number(i) < count) & passes(values[i], number(i)); },
        [&](int place, int i) { put(place, values[i], number(i)); });
  }
}

/// Narrows `chosen` to the segments with the best k maxima, or a few more. Returns a floor that k logits reach.
template <class T>
WARPWISE_DEVICE float choose_segments(chosen_segments<T>& chosen, int k, selection_storage& storage) {
  const int count = chosen.parts.count;
  if (count <= most_segments_for(k)) return minus_infinity();
  const int* maxima = storage.summaries.maxima;
  const auto keys =
      items<int>([&](auto visit) { for_own_share(count, [&](int i) { visit(maxima[i], i); }); });
  const cutoff<int> found =
      top_cutoff(selecting_block{}, keys, k, most_segments_for(k), storage.choosing.scratch);
  append_from<8>(
      count, storage.lengths.segments, [&](int i) { return maxima[i]; },
      [&](int key, int i) { return found.admits(key, i); },
      [&](int place, int, int i) { storage.choosing.segments[place] = static_cast<std::uint16_t>(i); });
  sync(selecting_block{});
  chosen.numbers = storage.choosing.segments;
  chosen.parts.count = found.count;
  return from_ordered_key<float>(found.last.value);
}

/// The leader calls it after `summarise`. Returns the length of `storage.candidates`, which takes the place of the summaries.
template <class T>
WARPWISE_DEVICE int list_candidates(const logit_row<T>& row, segments parts, int k,
                                    selection_storage& storage) {
  chosen_segments<T> chosen{row, parts};
  // The fill past the row's end reaches a floor of -inf, and NaN does not.
  if (const float floor = choose_segments(chosen, k, storage); floor > minus_infinity()) {
    const int count = chosen.list(storage.candidates, storage.lengths.above_floor,
                                  [&](float x, int) { return x >= floor; });
    if (count <= most_candidates) return count;
  }
  const cutoff<float> found = chosen.find_cutoff(k, most_candidates, storage.choosing.scratch);
  return chosen.list(storage.candidates, storage.lengths.admitted, [&](float x, int column) {
    return (column < row.length) & found.admits(as_number(x), column);
  });
}

WARPWISE_DEVICE auto candidate_items(const selection_storage& storage, int count) {
  return items<float>([&storage, count](auto visit) {
    for_own_share(count, [&](int i) {
      const candidate_logit each = storage.candidates[i];
      visit(as_number(each.value), each.column);
    });
  });
}

}  // namespace warpwise::detail
