// The best k of a cluster's lists, in any order. For a k in the hundreds or more, this is faster than sending the lists to the leader.
//
// Each block counts its own candidates in the same bins, and sends the counts to all. Then each knows the bin of the k-th best, and where its own
// candidates from the earlier bins go. Only the few in that last bin go to the leader, which compares them with each other.
#pragma once

#include <warpwise/kernels/detail/ranking.cuh>

namespace warpwise::kernels::detail {

/// All the row's blocks make one. It is a template so that only code for clusters compiles it.
template <class Barrier = barrier<scope::cluster>>
class unsorted_chooser {
 public:
  WARPWISE_DEVICE static bool suits(int k) { return k > 256 && row_blocks::count() >= 2; }

  WARPWISE_DEVICE explicit unsorted_chooser(selection_storage& storage) : storage_(storage) {}

  /// It travels while the block lists its candidates.
  WARPWISE_DEVICE void share_floor(const row_floor& floor) const {
    Barrier& mail = storage_.mail.floors;
    if (const int other = selecting_threads - 1 - selecting_block::rank(); other < row_blocks::count())
      send_to_block(other, storage_.floors + row_blocks::rank(), floor, mail, relaxed<scope::cluster>);
  }

  /// Some block calls `visit(place, candidate)` for each of the best k. Or else all return false, and the lists are as they were.
  template <class Visit>
  WARPWISE_DEVICE bool visit_best(int k, Visit visit) const {
    wait_for(storage_.mail.floors);
    const row_floor floor{
        reduce(warp{}, storage_.floors[lane_id() & (row_blocks::count() - 1)].value, op::max),
        storage_.floors[0].spread};
    for_own(floor, [&](const candidate&, int bin) {
      update(storage_.counting.early.of_own_list + bin, 1, op::sum, relaxed<scope::block>, space::shared);
    });
    sync(selecting_block{});
    if (const int own = warp_id(); own == senders) {
      deal_out(k);
    } else if (own < senders) {
      share_counts();
    }
    sync(selecting_block{});
    const unsorted_shares shares = storage_.shares;
    if (shares.last_bin == floor_bins || shares.total[1] > most_tied) return false;

    std::int64_t* ties = storage_.counting.early.ties;
    for_own(floor, [&](const candidate& each, int bin) {
      if (bin == shares.last_bin) ties[shares.before[1] + next_of(storage_.lengths.tied)] = as_integer(each);
    });
    sync(selecting_block{});
    Barrier& mail = storage_.mail.ties;
    if (!row_blocks::is_leader())
      send_to_block(selecting_block{}, row_blocks::leader(), ties + shares.before[1], ties + shares.before[1],
                    storage_.lengths.tied, mail);
    for_own(floor, [&](const candidate& each, int bin) {
      if (bin < shares.last_bin) visit(shares.before[0] + next_of(storage_.lengths.written), each);
    });
    if (!row_blocks::is_leader()) return true;
    wait_for(mail);
    visit_last_bin(ties, shares.total[1], shares.total[0], k, visit);
    return true;
  }

 private:
  using lane_counts = vec<std::uint16_t, lane_bins::size()>;
  /// So many warps send the counts, one for each of the SM's schedulers.
  static constexpr int senders = 4;

  WARPWISE_DEVICE static int room() { return selection_storage::shortlist_room >> row_blocks::count_shift(); }
  WARPWISE_DEVICE static int next_of(int& length) {
    return fetch_add(&length, 1, relaxed<scope::block>, space::shared);
  }

  WARPWISE_DEVICE static void wait_for(Barrier& mail) {
    phase first;
    mail.wait(first);
  }

  /// Calls `visit(candidate, bin)` for the caller's share of the block's candidates that are above the floor.
  template <class Visit>
  WARPWISE_DEVICE void for_own(const row_floor& floor, Visit visit) const {
    // Only the bins near the k-th best matter, and it is close to the floor.
    const widening_bins<floor_bins, 5, 2> bins(floor.value, floor.spread);
    const candidate* list = storage_.shortlist + row_blocks::rank() * room();
    const int length = storage_.lengths.shortlisted;
    for_own_share(length > room() ? 0 : length, [&](int i) {
      if (const candidate each = list[i]; each.value > floor.value) visit(each, bins.of(each.value));
    });
  }

  WARPWISE_DEVICE void share_counts() const {
    const lane_bins running = running_counts(storage_.counting.early.of_own_list);
    // A list that has overflowed passes for one with a crowded first bin, which makes all the blocks give up.
    const int extra = storage_.lengths.shortlisted > room() ? most_selected + most_tied : 0;
    lane_counts counts;
    WARPWISE_UNROLL
    for (int i = 0; i < counts.size(); ++i) counts[i] = static_cast<std::uint16_t>(running[i] + extra);
    Barrier& mail = storage_.mail.counts;
    // Each block starts with another, so that no one block is sent everything at once.
    WARPWISE_NO_UNROLL
    for (int i = own_warp() % senders; i < row_blocks::count(); i += senders)
      send_to_block(warp{}, i ^ row_blocks::rank(),
                    &storage_.counting.early.through[row_blocks::rank()][lane_id()], counts, mail,
                    relaxed<scope::cluster>);
  }

  /// One warp calls it.
  WARPWISE_DEVICE void deal_out(int k) const {
    const auto& through = storage_.counting.early.through;
    wait_for(storage_.mail.counts);
    // No sum reaches 2^16, so they are added two at a time.
    using pairs = vec<std::uint32_t, lane_counts::size() / 2>;
    pairs sums{};
    WARPWISE_NO_UNROLL
    for (int first = 0; first < row_blocks::count(); first += 8) {
      WARPWISE_UNROLL
      for (int i = 0; i < 8; ++i)
        sums = op::sum(sums, load_or(i < row_blocks::count(),
                                     reinterpret_cast<const pairs*>(&through[first + i][lane_id()]), pairs{},
                                     space::shared));
    }
    const auto narrow = reinterpret<lane_counts>(sums);
    lane_bins running;
    WARPWISE_UNROLL
    for (int i = 0; i < running.size(); ++i) running[i] = narrow[i];
    const int last_bin = bin_reaching(running, k);

    const bool has_block = lane_id() < row_blocks::count() && last_bin < floor_bins;
    const std::uint16_t* of_block = through[has_block ? lane_id() : 0][0].data();
    const int earlier = load_or(has_block && last_bin > 0, of_block + last_bin - 1, 0, space::shared);
    const vec<int, 2> own{earlier, load_or(has_block, of_block + last_bin, 0, space::shared) - earlier};
    const unsorted_shares shares{
        last_bin, reduce(warp{}, lane_id() < row_blocks::rank() ? own : vec<int, 2>{}, op::sum),
        reduce(warp{}, own, op::sum)};
    if (lane_id() == 0) storage_.shares = shares;
  }

  selection_storage& storage_;
};

}  // namespace warpwise::kernels::detail
