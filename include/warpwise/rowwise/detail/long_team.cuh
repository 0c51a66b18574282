// How the threads that share a long row get the summary of all its tiles.
//
// The launcher gives a long row more blocks and threads when there are few rows, and the result must not depend on that. So the
// order of combining is fixed by the tiles' numbers alone. Tile t belongs to section t % 16. Each thread leaves the summary of
// its part of a tile in shared memory. One warp combines all those of a section, and then the 16 sections are merged.
// Block b of a row's B blocks takes the tiles with t % B == b, so a section never leaves its block.
#pragma once

#include <warpwise/rowwise/detail/folds.cuh>
#include <warpwise/rowwise/detail/team.cuh>

namespace warpwise::detail {

inline constexpr int section_shift = 4, row_sections = 1 << section_shift;
static_assert(row_sections == merged_summaries && row_sections >= max_cluster_blocks);

/// An entry holds the summaries of one tile's lanes.
inline constexpr int entry_bytes = 8 * warp_size;

/// The most entries of a section. Later tiles are joined to them in turn. Only on a device that has no clusters of 8 blocks is a row
/// long enough to reach the lower limits, so no row has one limit in one batch and another in the next.
constexpr int most_section_entries(int blocks) { return min(32, 4 * blocks); }

/// A reduction takes two barriers of the block, and in a cluster one message from each section to each block. `reduce` would take two
/// barriers of the cluster, whose fences wait for the stores of every block on the SM.
template <class Layout>
class long_team {
 public:
  WARPWISE_DEVICE explicit long_team(const row_plan& plan) : plan_(plan) {
    if constexpr (target::has_cluster) {
      if (shift() == 0) return;
      if (threadIdx.x == 0) {
        for (inbox& each : inboxes()) isa::init_mbarrier(&each.barrier, 1);
        isa::fence_mbarrier_init();
      }
      cluster::arrive<Layout>(relaxed<scope::cluster>);
    }
  }

  /// The first column of the caller's tile in that batch.
  WARPWISE_DEVICE int tile_start(int batch) const {
    return ((own_tile(batch) << shift()) + own_block()) * Layout::tile_columns;
  }

  /// Notes the summary of the caller's values. The launcher sees to it that tiles which share an entry have the same warp.
  template <class Reduction, class Summary>
  WARPWISE_DEVICE void add(const Reduction& reduction, int batch, Summary own) const {
    if constexpr (lanes_in_entry<Summary> < warp_size) own = with_lane_at<warp_size / 2>(own, reduction.op);
    const int tile = own_tile(batch), turn = tile >> (section_shift - shift());
    const bool is_later = turn >= plan_.section_entries, writes = lane_id() < lanes_in_entry<Summary>;
    auto* place = entries<Summary>(tile & (sections() - 1)) +
                  (is_later ? turn & (plan_.section_entries - 1) : turn) * lanes_in_entry<Summary>;
    if (is_later && writes) own = reduction.join(place->summary, own);
    store_if(writes, place, lane_entry<Summary>{own}, space::shared);
  }

  /// The summary of the row, once all its tiles have been added.
  template <class Reduction>
  WARPWISE_DEVICE auto combine(const Reduction& reduction) {
    using summary = decltype(reduction.nothing());
    inbox& turn = inboxes()[rounds_ % 2];
    sync(block<>{});
    open(turn);
    WARPWISE_NO_UNROLL
    for (int i = own_warp(); i < sections(); i += warps()) {
      const int section = (i << shift()) + own_block();
      const int count =
          min((plan_.tiles + row_sections - 1 - section) >> section_shift, plan_.section_entries);
      send(turn, section, of_section(reduction, entries<summary>(i), count));
    }
    sync(block<>{});
    wait_for_sections(turn);
    ++rounds_;
    return reduction.merge(get<summary, 16>(turn.of_sections + lane_id() % row_sections));
  }

 private:
  struct inbox {
    summary_slot of_sections[row_sections];
    uint64_t barrier;
  };

  /// Large summaries fit once the warp's halves have been combined.
  template <class Summary>
  static constexpr int lanes_in_entry =
      sizeof(Summary) * warp_size <= entry_bytes ? warp_size : warp_size / 2;

  template <class Summary>
  struct alignas(entry_bytes / lanes_in_entry<Summary>) lane_entry {
    Summary summary;
  };

  /// The caller's place in the first entry of one of the block's sections.
  template <class Summary>
  WARPWISE_DEVICE lane_entry<Summary>* entries(int own_section) const {
    return &shared_at<lane_entry<Summary>>(plan_.entries_offset +
                                           own_section * plan_.section_entries * entry_bytes) +
           lane_id() % lanes_in_entry<Summary>;
  }

  template <class Reduction, class Summary>
  WARPWISE_DEVICE static Summary of_section(const Reduction& reduction, const lane_entry<Summary>* first,
                                            int count) {
    constexpr int at_once = sizeof(Summary) <= 8 ? 4 : 2, lanes = lanes_in_entry<Summary>;
    Summary total = reduction.nothing();
    WARPWISE_NO_UNROLL
    for (; count > 0; count -= at_once, first += at_once * lanes) {
      vec<Summary, at_once> some;
      WARPWISE_UNROLL
      for (int k = 0; k < at_once; ++k)
        some[k] = load_or(k < count, first + k * lanes, {reduction.nothing()}, space::shared).summary;
      total = reduction.extend(total, some);
    }
    return reduction.of_lanes(lanes, total);
  }

  /// The two take turns, so that a round need not wait for the readers of the one before.
  WARPWISE_DEVICE static auto& inboxes() {
    __shared__ inbox both[2];
    return both;
  }

  WARPWISE_DEVICE int shift() const { return target::has_cluster ? plan_.cluster_shift : 0; }
  WARPWISE_DEVICE int sections() const { return row_sections >> shift(); }
  WARPWISE_DEVICE int own_block() const { return static_cast<int>(blockIdx.x) & ((1 << shift()) - 1); }
  WARPWISE_DEVICE static int warps() { return static_cast<int>(blockDim.x / warp_size); }
  WARPWISE_DEVICE static int own_warp() { return static_cast<int>(threadIdx.x / warp_size); }

  /// Among the block's own tiles.
  WARPWISE_DEVICE static int own_tile(int batch) { return batch * warps() + own_warp(); }

  WARPWISE_DEVICE void open([[maybe_unused]] inbox& own) const {
    if constexpr (target::has_cluster) {
      if (shift() == 0) return;
      if (rounds_ == 0) cluster::wait<Layout>();
      // A message says nothing of what its sender has read.
      if (rounds_ != 0 && rounds_ % 2 == 0) cluster::sync<Layout>();
      if (threadIdx.x == 0) isa::arrive_expecting<false>(&own.barrier, sizeof own.of_sections);
    }
  }

  /// A warp gives a section's summary to every block of the row.
  template <class Summary>
  WARPWISE_DEVICE void send(inbox& own, int section, const Summary& summary) const {
    if constexpr (target::has_cluster) {
      if (shift() != 0) {
        vec<uint32_t, 4> words{};
        insert_bytes<0>(words, summary);
        if (lane_id() >> shift() == 0)
          isa::store_in_block(own.of_sections + section, &own.barrier, lane_id(), words.values);
        return;
      }
    }
    if (lane_id() == 0) put(reinterpret_cast<Summary*>(own.of_sections + section), summary);
  }

  /// A block waits for all that is sent to it, so it may leave when it likes.
  WARPWISE_DEVICE void wait_for_sections([[maybe_unused]] inbox& own) const {
    if constexpr (target::has_cluster) {
      if (shift() == 0) return;
      while (!isa::is_phase_over<true, true>(&own.barrier, rounds_ / 2 % 2)) {
      }
    }
  }

  const row_plan& plan_;
  unsigned rounds_ = 0;
};

}  // namespace warpwise::detail
