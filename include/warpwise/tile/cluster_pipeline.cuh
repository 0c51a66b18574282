// A `pipeline` whose stages several blocks of a cluster fill together, so that they read a common tile only once (sm_90).
#pragma once

#include <warpwise/isa/ptx/remote.cuh>
#include <warpwise/tile/copy_tile.cuh>

namespace warpwise {
namespace detail {

template <class Stage, int Stages>
struct cluster_ring {
  ring<Stage, Stages> stages;
  stage_barriers<Stages, scope::cluster> barriers;
  /// A mask of ranks.
  unsigned partners;
};

}  // namespace detail

/// A `producer_stage` that is empty in all the block's partners too.
template <class Group, class Stage>
class cluster_producer_stage : public producer_stage<Group, Stage&> {
 public:
  /// `acquire` makes it.
  WARPWISE_DEVICE cluster_producer_stage(const Group& group, Stage& stage, barrier<scope::block>& full,
                                         unsigned partners)
      : producer_stage<Group, Stage&>(group, stage, full), partners_(partners) {}

  /// The free function of this name, among some of the partners, or by default all.
  template <class Tile, int Parts, class Map, class... Options>
  WARPWISE_DEVICE void multicast_tiles(Tile (&parts)[Parts], const Map& map, typename Map::place at,
                                       unsigned blocks, Options...) const {
    WARPWISE_DETAIL_ASSERT((blocks & ~partners_) == 0, "the blocks %#x are not all among the partners %#x",
                           blocks, partners_);
    if constexpr (detail::bulk_options<Options...>::fences) fence_async_proxy(space::global);
    detail::tile_mover<Map>::template multicast<false, Options...>(this->group_, parts, map, at, this->full_,
                                                                   blocks);
  }

  /// The same among all the partners.
  template <class Tile, int Parts, class Map, class... Options,
            detail::require<(__is_empty(Options) && ...)> = 0>
  WARPWISE_DEVICE void multicast_tiles(Tile (&parts)[Parts], const Map& map, typename Map::place at,
                                       Options... options) const {
    multicast_tiles(parts, map, at, partners_, options...);
  }

 private:
  unsigned partners_;
};

/// Each producer thread makes one. Its end waits until the partners' consumers have given back every stage, since they must not find
/// this block gone.
template <class Group, class Stage, int Stages>
class cluster_pipeline_producer : detail::immovable {
 public:
  /// The pipeline's `producer` makes it.
  WARPWISE_DEVICE cluster_pipeline_producer(const Group& group, detail::cluster_ring<Stage, Stages>& ring)
      : group_(group), ring_(ring), partners_(ring.partners) {}

  WARPWISE_DEVICE ~cluster_pipeline_producer() {
    WARPWISE_NO_UNROLL
    for (int i = 0; i < Stages; ++i) position_.claim(ring_.barriers.empty);
  }

  /// Waits for the next empty stage.
  [[nodiscard]] WARPWISE_DEVICE cluster_producer_stage<Group, Stage> acquire() {
    const int i = position_.claim(ring_.barriers.empty);
    return {group_, ring_.stages.stage(i), ring_.barriers.full[i], partners_};
  }

 private:
  Group group_;
  detail::cluster_ring<Stage, Stages>& ring_;
  unsigned partners_;
  detail::ring_position<Stages> position_{0, phase::before_first()};
};

/// Each consumer thread makes one, and whole warps call it together. They take every stage that is produced, and give each back.
template <class Stage, int Stages>
class cluster_pipeline_consumer : detail::immovable {
 public:
  /// A full stage, which is given back when this handle ends.
  class stage : detail::immovable {
   public:
    /// `acquire` makes it.
    WARPWISE_DEVICE explicit stage(cluster_pipeline_consumer& owner) : owner_(owner), stage_(owner.hold()) {}
    WARPWISE_DEVICE ~stage() { owner_.release(); }
    /// What the producers put there.
    WARPWISE_DEVICE const Stage& get() const { return stage_; }

   private:
    cluster_pipeline_consumer& owner_;
    const Stage& stage_;
  };

  /// The pipeline's `consumer` makes it.
  WARPWISE_DEVICE explicit cluster_pipeline_consumer(detail::cluster_ring<Stage, Stages>& ring)
      : ring_(ring), tells_partner_((ring.partners >> lane_id() & 1) != 0) {}

  WARPWISE_DEVICE ~cluster_pipeline_consumer() {
    WARPWISE_DETAIL_ASSERT(held_ == 0, "a consumer ends while it holds %d stages", held_);
  }

  /// Waits for the next full stage.
  [[nodiscard]] WARPWISE_DEVICE stage acquire() {
    WARPWISE_DETAIL_ASSERT(held_ == 0, "acquire comes while %d stages are held; use hold and release for all",
                           held_);
    return stage(*this);
  }

  /// The same with no handle, for work that is still reading one stage when it starts on the next.
  [[nodiscard]] WARPWISE_DEVICE const Stage& hold() {
    WARPWISE_DETAIL_ASSERT(held_ < Stages, "a consumer that holds all %d stages waits for another", Stages);
    ++held_;
    return ring_.stages.filled_stage(position_.claim(ring_.barriers.full));
  }

  /// Gives back the stage that has been held longest. Wait first for any tensor cores that read it.
  WARPWISE_DEVICE void release() {
    WARPWISE_DETAIL_ASSERT(held_ > 0, "a consumer releases a stage, but holds %d", held_);
    --held_;
    fence_async_proxy(space::shared);
    sync(warp{});
    if (tells_partner_)
      isa::arrive_after_shared<false>(isa::address_in_block(&ring_.barriers.empty[oldest_], lane_id()));
    oldest_ = detail::next_stage<Stages>(oldest_);
  }

 private:
  detail::cluster_ring<Stage, Stages>& ring_;
  bool tells_partner_;
  detail::ring_position<Stages> position_{};
  int oldest_ = 0;
  int held_ = 0;
};

/// Put it in shared memory, and `init` it. A block and its partners all produce as many stages, and each stage gets a multicast from
/// each partner. A launch without clusters has none.
template <class Stage, int Stages>
class cluster_pipeline {
 public:
  /// `group` is all the block's producer threads.
  template <class Group, detail::require<detail::is_group<Group>> = 0>
  WARPWISE_DEVICE cluster_pipeline_producer<Group, Stage, Stages> producer(const Group& group) {
    return {group, ring_};
  }
  /// Each consumer thread calls it once.
  WARPWISE_DEVICE auto consumer() { return cluster_pipeline_consumer<Stage, Stages>(ring_); }

 private:
  friend struct detail::pipeline_access;
  WARPWISE_DEVICE auto& barriers() { return ring_; }

  detail::cluster_ring<Stage, Stages> ring_;
};

/// Prepares a pipeline for that many producer and consumer threads in each block, and syncs the cluster. `partners` is a mask of the
/// ranks with which this block shares multicasts, its own included; by default all.
template <class Stage, int Stages>
WARPWISE_DEVICE void init(const cluster& group, cluster_pipeline<Stage, Stages>& pipe, int producers,
                          int consumers, unsigned partners = ~0U) {
  auto& ring = detail::pipeline_access::barriers(pipe);
  partners &= (1U << cluster::block_count<Stage>()) - 1;
  WARPWISE_DETAIL_ASSERT(consumers % warp_size == 0, "%d consumers are not whole warps", consumers);
  WARPWISE_DETAIL_ASSERT((partners >> cluster::block_rank<Stage>() & 1) != 0,
                         "the partners %#x lack the block itself", partners);
  if (detail::keeps_barrier<true>(group)) {
    ring.partners = partners;
    for (auto& each : ring.barriers.full) each.init(producers);
    for (auto& each : ring.barriers.empty) each.init(consumers / warp_size * __popc(partners));
  }
  // The stages' bytes may have had another use.
  fence_async_proxy(space::shared);
  sync(group);
}

/// Once the producers have ended: waits for the block, and frees the pipeline's bytes for any use. Two syncs.
template <int Size, class Stage, int Stages>
WARPWISE_DEVICE void invalidate(const block<Size>& group, cluster_pipeline<Stage, Stages>& pipe) {
  detail::invalidate_stages(group, detail::pipeline_access::barriers(pipe).barriers);
}

}  // namespace warpwise
