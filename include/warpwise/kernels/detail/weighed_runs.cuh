// How the lean kernel draws from its blocks' runs of segments. The first warp of each block weighs the block's run, and the warps tell
// each other one number at a time. Weights are integers, so all come to the verdict that a leader with all the segments would.
#pragma once

#include <warpwise/kernels/detail/lean_passes.cuh>

namespace warpwise::kernels::detail {

/// It is a template so that only code for clusters compiles the messages.
template <class Form, class Barrier = barrier<scope::cluster>>
class run_exchange {
 public:
  /// One thread of each of the row's blocks calls it before `row_blocks::start`.
  WARPWISE_DEVICE static void prepare(lean_storage& storage) {
    storage.rounds = 0;
    if constexpr (target::has_cluster) {
      for (Barrier& each : storage.has_numbers) each.init(row_blocks::count());
      fence_barrier_init<Barrier>();
    }
  }

  WARPWISE_DEVICE explicit run_exchange(lean_storage& storage) : storage_(storage), rounds_(storage.rounds) {}

  /// Stores the number of rounds for the next `run_exchange`. One lane calls it, after the warp has synced.
  WARPWISE_DEVICE void save_rounds() const { storage_.rounds = rounds_; }

  /// The first warp of each of the row's blocks calls it. Lane i gets the number of block i, or 0 if there is no such block.
  WARPWISE_DEVICE weight gather(weight own) {
    const bool has_block = lane_id() < row_blocks::count();
    if constexpr (target::has_cluster) {
      if (row_blocks::count() > 1) {
        weight* numbers = storage_.numbers[rounds_ % 2];
        Barrier& has_numbers = storage_.has_numbers[rounds_ % 2];
        sync(warp{});
        if (has_block) send_to_block(lane_id(), numbers + row_blocks::rank(), own, has_numbers);
        phase round = rounds_++ / 2 % 2 == 0 ? phase() : phase().next();
        wait_for_messages(has_numbers, round);
        return load_or(has_block, numbers + lane_id(), 0, space::shared);
      }
    }
    return has_block ? own : 0;
  }

  /// Records whether the caller's block is the one that has just set `drawn`.
  WARPWISE_DEVICE void note_token_holder(bool is_here) {
    sync(warp{});
    if (row_blocks::count() > 1) holder_ = is_here ? holder::here : holder::elsewhere;
  }

  /// Afterwards every block has the token.
  WARPWISE_DEVICE void share_token(candidate& drawn) {
    if (holder_ == holder::all) return;
    const weight bits =
        reduce(warp{}, gather(holder_ == holder::here ? reinterpret<weight>(drawn) : 0), op::sum);
    if (lane_id() == 0) drawn = reinterpret<candidate>(bits);
    sync(warp{});
    holder_ = holder::all;
  }

  /// It is true in one block, which has the token.
  WARPWISE_DEVICE bool writes_token() const {
    return holder_ == holder::all ? row_blocks::is_leader() : holder_ == holder::here;
  }

 private:
  lean_storage& storage_;
  unsigned rounds_;
  enum class holder { all, here, elsewhere } holder_ = holder::all;
};

/// A lane's segments, which are adjacent quads of its block's run.
struct lane_segments {
  int first;
  int end;
  /// The number of segments for each lane, which is a multiple of 4.
  int size;

  WARPWISE_DEVICE explicit lane_segments(const segment_run& run)
      : size(static_cast<int>((run.end - run.first + 4U * warp_size - 1) / (4 * warp_size) * 4)) {
    first = run.first + lane_id() * size;
    end = min(first + size, run.end);
  }

  /// Calls `visit(first)` for each quad. The last ones may be past the end.
  template <class Visit>
  WARPWISE_DEVICE void for_quads(Visit visit) const {
    visit(first);
    WARPWISE_NO_UNROLL
    for (int done = 4; done < size; done += 12) {
      WARPWISE_UNROLL
      for (int i = 0; i < 12; i += 4) visit(first + done + i);
    }
  }
};

struct row_maximum {
  float value;
  /// Whether the caller's block is the first that has it.
  bool is_own;
};

template <class Form>
WARPWISE_DEVICE row_maximum find_maximum(const sampled_row<Form>& row, run_exchange<Form>& exchange) {
  const lane_segments own{row.storage.selection.run};
  int key = identity<int>(op::max);
  own.for_quads([&](int first) {
    const auto keys = load_vec<4>(row.summaries.maxima + first);
    const auto at = [&](int i) { return i < own.end - first ? keys[i] : identity<int>(op::max); };
    key = max(key, max(max(at(0), at(1)), max(at(2), at(3))));
  });
  // Flipping the sign bit makes the keys compare as unsigned. A lane with no block gets 0, which is below every key.
  constexpr unsigned sign = 1U << 31;
  const auto of_block = static_cast<unsigned>(exchange.gather(reduce(warp{}, key, op::max) ^ sign));
  const unsigned best = reduce(warp{}, of_block, op::max);
  return {from_ordered_key<float>(static_cast<int>(best ^ sign)),
          first_lane(ballot(warp{}, of_block == best)) == row_blocks::rank()};
}

/// A warp calls it. It gives 0 if the mask allows no token.
template <class Form>
WARPWISE_DEVICE int first_allowed(const adjusted_row<Form>& logits) {
  if (logits.allowed == nullptr) return 0;
  int token = logits.length;
  WARPWISE_NO_UNROLL
  for (int start = 0; start < token; start += 32 * warp_size) {
    const int first = start + 32 * lane_id();
    const std::uint32_t bits =
        load_or(first < logits.length, logits.allowed + (first >> 5), 0, space::global);
    token = reduce(warp{}, bits != 0 ? min(first + first_lane(bits), token) : token, op::min);
  }
  return token < logits.length ? token : 0;
}

/// A warp calls it, with a maximum above -inf that its block's run has.
template <class Form>
WARPWISE_DEVICE int first_with(const sampled_row<Form>& row, float maximum) {
  const segment_run run = row.storage.selection.run;
  int segment = INT_MAX, token = row.logits.length;
  WARPWISE_NO_UNROLL
  for (int i = run.first + lane_id(); i < run.end; i += warp_size)
    segment = row.summaries.maxima[i] == ordered_key(maximum) ? min(segment, i) : segment;
  WARPWISE_NO_UNROLL
  for (int start = reduce(warp{}, segment, op::min) << row.parts.shift; start < token;
       start += 4 * warp_size) {
    const int first = start + 4 * lane_id();
    const auto values = row.logits.read_quad(first);
    WARPWISE_UNROLL
    for (int i = 3; i >= 0; --i) token = values[i] == maximum ? first + i : token;
    token = reduce(warp{}, token, op::min);
  }
  return token;
}

/// Draws the first allowed token that has the row's maximum. That serves a greedy row, and one that has no odds.
template <class Form>
WARPWISE_DEVICE void draw_best(const sampled_row<Form>& row, const row_maximum& maximum,
                               run_exchange<Form>& exchange) {
  if (maximum.is_own) {
    const int token =
        maximum.value > minus_infinity() ? first_with(row, maximum.value) : first_allowed(row.logits);
    if (lane_id() == 0) row.storage.drawn = {maximum.value, token};
  }
  exchange.note_token_holder(maximum.is_own);
}

/// The runs' weights after a pass, as `judge_pass` needs them.
template <class Form>
class weighed_runs {
 public:
  WARPWISE_DEVICE weighed_runs(const sampled_row<Form>& row, run_exchange<Form>& exchange)
      : row_(row), segments_(row.storage.selection.run), exchange_(exchange) {}

  WARPWISE_DEVICE void weigh(const verdict& told) {
    segments_.for_quads(
        [&](int first) { of_lane_ += sum_of(weigh_segments(row_, told, first, segments_.end)); });
    of_block_ = exchange_.gather(reduce(warp{}, of_lane_, op::sum));
    total_ = reduce(warp{}, of_block_, op::sum);
  }

  WARPWISE_DEVICE weight total() const { return total_; }

  /// One block sets `drawn`.
  WARPWISE_DEVICE void draw(const verdict& told) const {
    // This is the pick less the weight of all earlier blocks and lanes. It wraps round after the chosen lane, so only that lane owns it.
    weight left = pick_below(total_, row_.storage.fractions[0]) -
                  reduce(warp{}, lane_id() < row_blocks::rank() ? of_block_ : 0, op::sum) -
                  exclusive_scan(warp{}, of_lane_, op::sum);
    const lane_mask owner = ballot(warp{}, left < of_lane_);
    if (owner != 0) {
      int segment = segments_.first;
      WARPWISE_NO_UNROLL
      for (bool is_found = left >= of_lane_; !is_found;) {
        const auto weights = weigh_segments(row_, told, segment, segments_.end);
        const int place = place_among(weights, {0, sum_of(weights)}, left);
        is_found = place >= 0;
        segment += is_found ? place : 4;
      }
      draw_in_segment(row_, shuffle(warp{}, segment, last_lane(owner)), told);
    }
    exchange_.note_token_holder(owner != 0);
  }

  WARPWISE_DEVICE candidate drawn() const {
    exchange_.share_token(row_.storage.drawn);
    return row_.storage.drawn;
  }

  WARPWISE_DEVICE weight of_rivals(const candidate& token, const verdict& told) const {
    weight rivals = 0;
    segments_.for_quads([&](int first) { rivals += weigh_rivals(row_, told, first, segments_.end, token); });
    return reduce(warp{}, exchange_.gather(reduce(warp{}, rivals, op::sum)), op::sum);
  }

 private:
  const sampled_row<Form>& row_;
  lane_segments segments_;
  run_exchange<Form>& exchange_;
  weight of_lane_ = 0;
  /// Lane i has the weight of block i.
  weight of_block_ = 0;
  weight total_ = 0;
};

}  // namespace warpwise::kernels::detail
