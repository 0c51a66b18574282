// A one-shot all-reduce with a residual and an RMS norm. Each rank sends its whole input to every other, and computes every row itself.
//
// A block takes a row at a time, and waits only for the same row of the other ranks. It takes its rows in rising order, and all blocks
// of the grid are resident. So the lowest unfinished row can always go on, even if the ranks' grids differ in size.
#pragma once

#include <warpwise/kernels/detail/all_reduce_exchange.cuh>
#include <warpwise/kernels/detail/block_rows.cuh>
#include <warpwise/kernels/norm_weights.cuh>

namespace warpwise::kernels::detail {

inline constexpr int all_reduce_most_threads = 512;

template <class Output, class Residual, class T, class Weight>
struct all_reduce_plan {
  static constexpr int width = all_reduce_layout::piece_bytes / sizeof(T);
  using piece_of_row = row_piece<width>;

  Output out;
  matrix<Residual> residual;
  matrix<const T> in;
  offset_weights<Weight> weights;
  float epsilon;
  exchange_plan exchange;
  /// Row r goes through place `r % places`, which has `pieces` slots.
  int places;
  int pieces;

  /// Adds the row of all ranks to the residual, and returns the thread's part of the sum of the squares that it has stored.
  template <class Block>
  WARPWISE_DEVICE float add_to_residual(Block& block, row_exchange& peers, std::int64_t row,
                                        int place) const {
    const std::int64_t first_slot = std::int64_t{place} * pieces;
    for_own_pieces<width>(columns(), [&](piece_of_row piece) {
      if (piece.count > 0) peers.send(first_slot + piece.index, piece.load(in.row(row)));
    });
    peers.meet(block, place);
    float squares = 0;
    for_own_pieces<width>(columns(), [&](piece_of_row piece) {
      if (piece.count <= 0) return;
      const auto before = piece.load(residual.row(row));
      auto sums = peers.receive_sum(first_slot + piece.index, piece.load(in.row(row)));
      accumulate(sums, before);
      const auto stored = convert<Residual>(sums);
      piece.store(residual.row(row), stored);
      WARPWISE_UNROLL
      for (const float each : convert<float>(stored)) squares = fmaf(each, each, squares);
    });
    return squares;
  }

  /// The row is read back from the residual, so that it may have any length.
  template <class Block>
  WARPWISE_DEVICE void normalise(Block& block, std::int64_t row, float own_squares) const {
    const float scale = rsqrtf(reduce(block, own_squares, op::sum) / static_cast<float>(columns()) + epsilon);
    out.template store<width>(block, row, [&](piece_of_row piece) {
      auto results = convert<float>(piece.load(residual.row(row)));
      const auto stored_weights =
          weights.exist ? convert<float>(piece.load(weights.data)) : repeat<width>(0.0F);
      WARPWISE_UNROLL
      for (int i = 0; i < width; ++i) results[i] = results[i] * scale * (weights.offset + stored_weights[i]);
      return results;
    });
  }

  WARPWISE_DEVICE int columns() const { return static_cast<int>(in.columns); }
};

template <class Plan>
__global__ void __launch_bounds__(all_reduce_most_threads, 1)
    all_reduce_kernel(const __grid_constant__ Plan plan) {
  __shared__ scratch<float> storage;
  auto team = with_scratch(block<>{}, storage);
  dependency_wait();
  row_exchange peers(plan.exchange);
  for (std::int64_t first = 0; first < plan.in.rows; first += plan.places) {
    const auto places = static_cast<int>(min<std::int64_t>(plan.places, plan.in.rows - first));
    for (int place = static_cast<int>(blockIdx.x); place < places; place += static_cast<int>(gridDim.x))
      plan.normalise(team, first + place, plan.add_to_residual(team, peers, first + place, place));
  }
  // There is no `dependency_trigger`: the blocks of an early kernel could take the room that a rank on the same GPU is waiting for.
  peers.record_faults();
}

}  // namespace warpwise::kernels::detail
