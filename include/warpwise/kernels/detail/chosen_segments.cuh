// The leader reads some segments of its row again.
#pragma once

#include <warpwise/kernels/detail/segments.cuh>
#include <warpwise/select.cuh>

namespace warpwise::detail {

/// Calls `visit(i)` for the caller's share of the numbers below `count`.
template <class Visit>
WARPWISE_DEVICE void for_own_share(int count, Visit visit) {
  WARPWISE_NO_UNROLL
  for (int i = selecting_block::rank(); i < count; i += selecting_threads) visit(i);
}

/// A warp calls `put(place, bit)` for each bit that its lanes have set, with places that one atomic reserves in a list. Returns
/// false, and puts nothing, if the list would overflow.
template <class Put>
WARPWISE_DEVICE bool append(unsigned bits, int& length, int capacity, Put put) {
  const int through = inclusive_scan(warp{}, __popc(bits), op::sum);
  int start = 0;
  if (lane_id() == warp_size - 1) {
    start = fetch_add(&length, through, relaxed<scope::block>, space::shared);
    start = start + through > capacity ? -1 : start;
  }
  start = shuffle(warp{}, start, warp_size - 1);
  if (start < 0) return false;
  WARPWISE_NO_UNROLL
  for (int place = start + through; bits != 0;) {
    const unsigned bit = last_lane(bits);
    bits ^= 1U << bit;
    put(--place, bit);
  }
  return true;
}

template <class T>
struct chosen_segments {
  static constexpr int width = logit_row<T>::width;

  logit_row<T> row;
  /// Its count is that of `numbers`.
  segments parts;
  /// In shared memory, and followed by that of a segment past the row's end. Null chooses all.
  const std::uint16_t* numbers = nullptr;

  /// The column of a place in the segments, laid end to end.
  WARPWISE_DEVICE int column_at(int place) const {
    const int own = min(place >> parts.shift, parts.count);
    const int number = load_or(numbers != nullptr, numbers + own, 0, space::shared);
    return numbers != nullptr ? (number << parts.shift) | (place & ((1 << parts.shift) - 1)) : place;
  }

  /// Whole warps call `visit(values, columns, place)` with N values from `logit_row::read`, until it returns false. The first piece
  /// is at `place`, and the others follow a warp's pieces apart.
  template <int N, class Visit>
  WARPWISE_DEVICE void for_batches(Visit visit) const {
    WARPWISE_NO_UNROLL
    for (int first = own_warp() * N * warp_size; first < parts.count << parts.shift;
         first += N * selecting_threads) {
      const int place = first + lane_id() * width;
      vec<int, N / width> columns;
      WARPWISE_UNROLL
      for (int i = 0; i < columns.size(); ++i) columns[i] = column_at(place + i * warp_size * width);
      if (!visit(row.read(columns), columns, place)) return;
    }
  }

  /// A cutoff that admits their best `least` to `most` logits.
  WARPWISE_DEVICE cutoff<float> find_cutoff(int least, int most, select_scratch& scratch) const {
    const auto logits = items<float>([&](auto visit) {
      for_batches<8>([&](const auto& values, const auto& columns, int) {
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

  /// Lists the places of the logits that pass, and returns how many do, or at least more than fit.
  template <int N, int Capacity, class Passes>
  WARPWISE_DEVICE int list(int (&places)[Capacity], int& length, Passes passes) const {
    for_batches<N>([&](const auto& values, const auto& columns, int first) {
      unsigned passed = 0;
      WARPWISE_UNROLL
      for (int i = 0; i < N; ++i) passed |= passes(values[i], columns[i / width] + i % width) ? 1U << i : 0;
      return append(passed, length, Capacity, [&](int at, unsigned bit) {
        places[at] = first + static_cast<int>(bit / width * (warp_size * width) + bit % width);
      });
    });
    sync(selecting_block{});
    return length;
  }
};

}  // namespace warpwise::detail
