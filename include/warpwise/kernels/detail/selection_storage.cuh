// The shared memory in which a row's blocks find its best logits.
#pragma once

#include <warpwise/exchange/cluster_messages.cuh>
#include <warpwise/kernels/detail/segments.cuh>
#include <warpwise/select.cuh>

namespace warpwise::kernels::detail {

inline constexpr int most_selected = 2048;
inline constexpr int most_candidates = 4096;
static_assert(most_candidates >= 2 * most_selected, "a row of random logits should not overflow the list");

/// A few more than needed spare a selection its later rounds.
WARPWISE_HOST_DEVICE constexpr int with_slack(int count) { return count + count / 8 + 12; }

struct alignas(8) candidate {
  /// It is never NaN.
  float value;
  int column;
};

/// What a block tells the leader about its part of the shortlist.
struct alignas(8) shortlist_header {
  /// More than its part holds if it has overflowed.
  int count;
  /// It has listed all its logits that are above this.
  float floor;
};

inline constexpr int floor_bins = selecting_threads / 2, ranking_bins = 2 * selecting_threads;
/// The candidates of one bin are compared with each other, which is slow for more than this.
inline constexpr int most_in_bin = 128;

struct alignas(8) row_floor {
  float value;
  /// About how far the samples are from each other.
  float spread;
};

/// Where the best k need no order, there may be so many in the last bin.
inline constexpr int most_tied = 256;

/// How the best k are dealt out where they need no order.
struct alignas(16) unsorted_shares {
  /// The bin of the k-th best candidate.
  int last_bin;
  /// For those before that bin, and those in it: how many the earlier blocks have, and how many all have.
  vec<int, 2> before, total;
};

struct selection_storage {
  static constexpr int most_shortlisted = 2 * most_candidates;
  /// An sm_75 has shared memory only for a shortlist that is no longer than the other list.
  static constexpr int shortlist_room = target::has_mbarrier ? most_shortlisted : most_candidates;

  /// Each list has a length of its own, so that none has to be cleared between barriers.
  struct list_lengths {
    int shortlisted, segments, above_floor, fewer_segments, guessed, admitted, written, tied, better;
  } lengths;
  /// The bin that has the k-th best candidate, or -1, and the number of candidates up to its end.
  vec<int, 2> last_bin;
  scratch<vec<int, 2>, selecting_threads / warp_size> ranges;
  scratch<int, selecting_threads / warp_size> bin_sums;
  shortlist_header headers[max_cluster_blocks];
  /// The leader's answer to the shortlist.
  int is_enough;
  row_floor floors[max_cluster_blocks];
  unsorted_shares shares;
  /// Each has one phase.
  struct mail_barriers {
    barrier<scope::cluster> lists, floors, counts, ties;
  } mail;

  union {
    struct {
      /// Bin i is element i + 2, so that there is a 0 before the first. After the last, each lane has one for what does not count.
      alignas(8) int bins[2 + ranking_bins + warp_size];
      union {
        struct {
          alignas(16) int of_samples[2 * floor_bins];
          alignas(16) int of_own_list[floor_bins];
          /// For each block, how many of its candidates are in each bin or an earlier one. A lane takes one element.
          vec<std::uint16_t, floor_bins / warp_size> through[max_cluster_blocks][warp_size];
          std::int64_t ties[most_tied];
        } early;
        /// The larger number ranks first.
        std::int64_t by_bin[most_selected + most_tied];
      };
    } counting;
    struct {
      select_scratch scratch;
      cutoff<int> found;
      /// Those of the chosen segments.
      int maxima[with_slack(most_selected)];
      std::uint16_t numbers[with_slack(most_selected) + 1];
    } choosing;
    top_k_scratch<selecting_block, most_selected> sorting;
    weighted_select_scratch weighing;
  };
  /// It comes last, since a launch for sm_75 leaves out its end.
  union {
    segment_summaries summaries;
    struct {
      candidate candidates[most_candidates];
      /// They are the segments that k logits would fill, and a segment has at least four.
      std::uint16_t fewer_numbers[with_slack(most_selected / 4 + 3)];
    } listing;
    alignas(16) candidate shortlist[most_shortlisted];
  };

  /// What code for sm_75 never touches.
  static constexpr std::size_t spare_bytes = sizeof shortlist - std::max(sizeof summaries, sizeof listing);

  /// The whole block calls it before each row. The row's blocks then sync.
  template <class Barrier = barrier<scope::cluster>>
  WARPWISE_DEVICE void prepare(bool has_been_used = false) {
    const int own = selecting_block::rank();
    store(counting.bins + 2 + 2 * own, vec<int, 2>{}, space::shared);
    counting.early.of_samples[own] = 0;
    if (own < floor_bins) counting.early.of_own_list[own] = 0;
    if (own < warp_size) counting.bins[2 + ranking_bins + own] = 0;
    if (own != 0) return;
    lengths = {};
    counting.bins[1] = 0;
    last_bin = {-1, 0};
    if constexpr (target::has_cluster) {
      const auto start = [&](Barrier& each, int arrivals) {
        if (has_been_used) each.invalidate();
        each.init(arrivals);
      };
      const int blocks = row_blocks::count();
      // The leader gets a header from every block, and a list from each of the others. They get its answer.
      start(mail.lists, row_blocks::is_leader() ? 2 * blocks - 1 : 1);
      start(mail.floors, blocks);
      start(mail.counts, blocks);
      start(mail.ties, max(blocks - 1, 1));
      fence_barrier_init<Barrier>();
    }
  }
};

}  // namespace warpwise::kernels::detail
