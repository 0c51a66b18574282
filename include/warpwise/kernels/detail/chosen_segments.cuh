// Reading some segments of a row again.
#pragma once

#include <warpwise/kernels/detail/selection_storage.cuh>

namespace warpwise::kernels::detail {

/// A warp reserves `own` places in a list for each of its lanes, with one atomic. Returns the caller's first, or -1 if the list
/// would overflow. With InCluster, the list may be in another block.
template <bool InCluster = false>
WARPWISE_DEVICE int reserve(int* length, int capacity, int own) {
  const int through = inclusive_scan(warp{}, own, op::sum);
  int start = 0;
  if (lane_id() == warp_size - 1) {
    if constexpr (InCluster) {
      start = fetch_add(length, through, relaxed<scope::cluster>);
    } else {
      start = fetch_add(length, through, relaxed<scope::block>, space::shared);
    }
    start = start + through > capacity ? -1 : start;
  }
  start = shuffle(warp{}, start, warp_size - 1);
  return start < 0 ? -1 : start + through - own;
}

/// What decides whether a logit is listed. Only a cutoff can pass NaN.
enum class test_of { floor, cutoff };

template <class Row>
struct chosen_segments {
  static constexpr int width = Row::width;

  const Row& row;
  /// Its count is that of `numbers`.
  segments parts;
  /// In shared memory, and followed by that of a segment past the row's end. Null chooses all.
  const std::uint16_t* numbers = nullptr;

  /// Whole warps call `visit(values, columns)` with N values from `logit_row::read`, until it returns false. With InCluster, all the
  /// row's blocks share the work.
  template <int N, bool InCluster = false, class Visit>
  WARPWISE_DEVICE void for_batches(Visit visit) const {
    const int blocks = InCluster ? row_blocks::count() : 1, rank = InCluster ? row_blocks::rank() : 0;
    WARPWISE_NO_UNROLL
    for (int first = (own_warp() * blocks + rank) * N * warp_size; first < parts.count << parts.shift;
         first += blocks * N * selecting_threads) {
      vec<int, N / width> columns;
      WARPWISE_UNROLL
      for (int i = 0; i < columns.size(); ++i) columns[i] = first + (i * warp_size + lane_id()) * width;
      if (numbers != nullptr) {
        WARPWISE_UNROLL
        for (int& column : columns)
          column = numbers[min(column >> parts.shift, parts.count)] << parts.shift |
                   (column & ((1 << parts.shift) - 1));
      }
      if (!visit(row.read(columns), columns)) return;
    }
  }

  /// A cutoff that admits their best `least` to `most` logits.
  WARPWISE_DEVICE cutoff<float> find_cutoff(int least, int most, select_scratch& scratch) const {
    const auto logits = items<float>([&](auto visit) {
      for_batches<8>([&](const auto& values, const auto& columns) {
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

  /// Lists the logits that pass. After a barrier `length` says how many do, or else is more than fit.
  template <test_of Test, bool InCluster = false, class Passes>
  WARPWISE_DEVICE void list(candidate* candidates, int* length, Passes passes) const {
    // A cutoff needs the registers, and so does widening 16-bit logits.
    constexpr int at_once = Test == test_of::cutoff || width > 4 ? 8 : 16;
    for_batches<at_once, InCluster>([&](const auto& values, const auto& columns) {
      const auto column = [&](int i) { return columns[i / width] + i % width; };
      unsigned passed = 0;
      WARPWISE_UNROLL
      for (int i = 0; i < at_once; ++i) passed |= passes(values[i], column(i)) ? 1U << i : 0;
      // A batch that passes whole shows that the floor is too low, and storing it would be slow.
      const bool gives_up = Test == test_of::floor && parts.count << parts.shift > most_candidates &&
                            all(warp{}, passed == (1U << at_once) - 1);
      const int first =
          reserve<InCluster>(length, most_candidates, gives_up ? most_candidates : __popc(passed));
      if (first < 0) return false;
      candidate* to = candidates + first;
      WARPWISE_UNROLL
      for (int i = 0; i < at_once; ++i) {
        if ((passed >> i & 1) != 0)
          *to++ = {Test == test_of::cutoff ? as_number(values[i]) : op::sum(values[i], 0.0F), column(i)};
      }
      return true;
    });
  }
};

}  // namespace warpwise::kernels::detail
