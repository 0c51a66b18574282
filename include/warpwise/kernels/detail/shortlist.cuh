// The quick way to a row's best logits. Each block lists what is above a floor that it has guessed.
//
// All logits above the highest of the floors are then in the lists. If those are at least k, they include the best k. Where their
// order matters, the lists go to the leader.
#pragma once

#include <warpwise/kernels/detail/ranking.cuh>

namespace warpwise::kernels::detail {

template <int First, int Count, int N>
WARPWISE_DEVICE vec<float, Count> part_of(const vec<float, N>& values) {
  vec<float, Count> part;
  WARPWISE_UNROLL
  for (int i = 0; i < Count; ++i) part[i] = values[First + i];
  return part;
}

/// A block's part of a row, and of the shortlist. The blocks take turns at lines of eight pieces, so that they get equal shares
/// of the best logits even where those lie close together. A thread holds a batch of so many pieces at a time.
template <class Row, int Pieces>
class part_lister {
  static constexpr int line = 8, width = Row::width, held = Pieces * width;

 public:
  WARPWISE_DEVICE part_lister(const Row& row, selection_storage& storage) : row_(row), storage_(storage) {}

  template <class Tell>
  WARPWISE_DEVICE row_floor list(const floor_plan& plan, Tell tell) {
    vec<float, held> values;
    vec<float, width> sampled{};
    if constexpr (Pieces < held_pieces<Row>) {
      // It is all one read, or the one would wait for the other.
      auto columns = batch_columns<Pieces + 1>();
      columns[Pieces] = plan.sample_size == 0 ? first_ : sampled_pieces<1, Row>(row_.length)[0];
      const auto both = row_.read(columns);
      values = part_of<0, held>(both);
      sampled = part_of<held, width>(both);
    } else {
      // The batch arrives while the floor is found.
      if (plan.sample_size > width) {
        sampled =
            repeat<width>(maximum_of(row_.read(sampled_pieces<most_in_sample / width, Row>(row_.length))));
      } else if (plan.sample_size != 0) {
        sampled = row_.read(sampled_pieces<1, Row>(row_.length));
      }
      // A batch of 16-bit logits leaves registers for only one more value.
      if constexpr (width > 4) sampled = repeat<width>(maximum_of(sampled, plan.sample_size));
      values = row_.read(batch_columns<Pieces>());
    }
    const float sample = plan.sample_size == 0 ? maximum_of(values) : maximum_of(sampled, plan.sample_size);
    const row_floor floor = find_floor(sample, plan.samples_above, storage_);
    tell(floor);
    if constexpr (Pieces < held_pieces<Row>) {
      append_above(floor.value, values, plan.is_dense);
    } else if (floor.value < INFINITY) {
      WARPWISE_NO_UNROLL
      for (;;) {
        const bool fits = append_above(floor.value, values, plan.is_dense);
        first_ += Pieces * step();
        if (any(warp{}, !fits || first_ - lane_offset() >= row_.length)) break;
        values = row_.read(batch_columns<Pieces>());
      }
    }
    return floor;
  }

 private:
  WARPWISE_DEVICE static int step() { return selecting_threads * width << row_blocks::count_shift(); }
  WARPWISE_DEVICE static int offset_of(unsigned thread) {
    return static_cast<int>(((thread / line << row_blocks::count_shift()) * line + thread % line) * width);
  }
  WARPWISE_DEVICE static int lane_offset() { return offset_of(lane_id()); }

  template <int Count>
  WARPWISE_DEVICE vec<int, Count> batch_columns() const {
    vec<int, Count> columns;
    WARPWISE_UNROLL
    for (int i = 0; i < Count; ++i) columns[i] = first_ + i * step();
    return columns;
  }

  WARPWISE_DEVICE int column_of(unsigned i) const {
    return static_cast<int>(first_ + i / width * step() + i % width);
  }

  /// It is false if they do not fit.
  WARPWISE_DEVICE bool append_above(float floor, const vec<float, held>& values, bool is_dense) const {
    // Signs of differences take fewer instructions than comparisons do. A NaN has none.
    unsigned passed = 0;
    WARPWISE_UNROLL
    for (int i = held - 1; i >= 0; --i)
      passed = __funnelshift_l(__float_as_uint(floor - values[i]), passed, 1);
    if (passed == 0) return true;
    const int room = selection_storage::shortlist_room >> row_blocks::count_shift(), count = __popc(passed);
    const int place = fetch_add(&storage_.lengths.shortlisted, count, relaxed<scope::block>, space::shared);
    if (place + count > room) return false;
    candidate* to = storage_.shortlist + row_blocks::rank() * room + place;
    // A batch of 16-bit logits leaves no registers for the columns of all its values.
    if ((is_dense && width == 4) || Pieces < held_pieces<Row>) {
      const auto columns = batch_columns<Pieces>();
      WARPWISE_UNROLL
      for (int i = 0; i < held; ++i) {
        const bool passes = (passed >> i & 1) != 0;
        store_if(passes, &to->value, values[i], space::shared, relaxed<scope::block>);
        store_if(passes, &to->column, columns[i / width] + i % width, space::shared, relaxed<scope::block>);
        to += passes ? 1 : 0;
      }
    } else {
      while (passed != 0) {
        const int i = last_lane(passed);
        passed ^= 1U << i;
        *to++ = {pick<width>(values, i), column_of(i)};
      }
    }
    return true;
  }

  const Row& row_;
  selection_storage& storage_;
  /// The first column of the caller's batch.
  int first_ = offset_of(selecting_block::rank()) + row_blocks::rank() * line * width;
};

/// The whole block calls it. It lists the logits that are above the floor that it returns, and calls `tell(floor)` before it starts to.
template <class Row, class Tell>
WARPWISE_DEVICE row_floor list_own_part(const Row& row, const floor_plan& plan, selection_storage& storage,
                                        Tell tell) {
  // Time goes into the pieces that a thread holds, even past the row's end, so short parts have code of their own.
  constexpr int few = 8;
  const row_floor floor =
      row.length <= few * selecting_threads * row_blocks::count() && plan.sample_size <= Row::width
          ? part_lister<Row, few / Row::width>(row, storage).list(plan, tell)
          : part_lister<Row, held_pieces<Row>>(row, storage).list(plan, tell);
  sync(selecting_block{});
  return floor;
}

/// The blocks' lists go to the same places in the leader, which waits for them.
template <class Barrier>
WARPWISE_DEVICE void send_own_part(const shortlist_header& header, selection_storage& storage,
                                   Barrier& has_mail) {
  const int rank = row_blocks::rank(), room = selection_storage::shortlist_room >> row_blocks::count_shift();
  if (selecting_block::rank() == selecting_threads - 1 - warp_size)
    send_to_block(row_blocks::leader(), storage.headers + rank, header, has_mail, relaxed<scope::cluster>);
  if (!row_blocks::is_leader()) {
    auto* pairs = reinterpret_cast<candidate_pair*>(storage.shortlist + rank * room);
    send_to_block(selecting_block{}, row_blocks::leader(), pairs, pairs,
                  header.count > room ? 0 : (header.count + 1) / 2, has_mail);
  }
  phase first;
  has_mail.wait(first);
}

/// All the row's blocks call it after `list_own_part`, and learn whether the leader has the best k. If so, the leader's `found` describes its lists. If not,
/// they sync before they use the storage again.
template <class Barrier = barrier<scope::cluster>>
WARPWISE_DEVICE bool gather_lists(const row_floor& floor, int k, bool is_sorted, candidate_lists& found,
                                  selection_storage& storage) {
  shortlist_header header{storage.lengths.shortlisted, floor.value};
  const int shift = row_blocks::count_shift(), room = selection_storage::shortlist_room >> shift;
  bool fits = header.count <= room;
  if constexpr (target::has_cluster) {
    if (shift > 0) {
      send_own_part<Barrier>(header, storage, storage.mail.lists);
      if (!row_blocks::is_leader()) return storage.is_enough != 0;
      const shortlist_header each = storage.headers[lane_id() & (row_blocks::count() - 1)];
      fits = all(warp{}, each.count <= room);
      header = {storage.headers[own_warp() & (row_blocks::count() - 1)].count,
                reduce(warp{}, each.floor, op::max)};
    }
  }
  found = {shift, fits ? header.count : 0, {header.floor, floor.spread}};
  const bool is_enough = count_in_bins(found, k, is_sorted, storage);
  if constexpr (target::has_cluster) {
    Barrier& has_mail = storage.mail.lists;
    if (const int other = selecting_threads - 1 - selecting_block::rank();
        other < row_blocks::count() && other != row_blocks::rank())
      send_to_block(other, &storage.is_enough, is_enough ? 1 : 0, has_mail, relaxed<scope::cluster>);
  }
  return is_enough;
}

}  // namespace warpwise::kernels::detail
