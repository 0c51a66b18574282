// Stages that one group of threads fills while another uses them. The handles keep the parities, byte counts and proxy
// fences to themselves.
#pragma once

#include <warpwise/async/bulk.cuh>
#include <warpwise/async/ring.cuh>

namespace warpwise {
namespace detail {

template <int Stages, scope Scope = scope::block>
struct stage_barriers {
  barrier<scope::block> full[Stages];
  barrier<Scope> empty[Stages];
};

/// One side's place in the ring.
template <int Stages>
struct ring_position {
  int stage = 0;
  phase round;

  /// Waits on the current stage's barrier, and returns that stage.
  template <class Barrier>
  WARPWISE_DEVICE int claim(Barrier* barriers) {
    const int claimed = stage;
    phase own = round;
    barriers[claimed].wait(own);
    stage = next_stage<Stages>(stage);
    if (stage == 0) round = own;
    return claimed;
  }
};

struct pipeline_access;

/// Defined in <warpwise/tile.cuh>.
template <class Map>
struct tile_mover;

struct immovable {
  immovable() = default;
  immovable(const immovable&) = delete;
  immovable& operator=(const immovable&) = delete;
};

}  // namespace detail

/// An empty stage. It goes to the consumers when this handle has ended in every producer thread, and its copies are
/// complete. Fill it through `get()`, `copy_async`, `load_bulk` or `load_tile`.
template <class Group, class Stage>
class producer_stage : detail::immovable {
 public:
  /// `acquire` makes it.
  WARPWISE_DEVICE producer_stage(const Group& group, Stage stage, barrier<scope::block>& full)
      : group_(group), stage_(stage), full_(full) {}
  WARPWISE_DEVICE ~producer_stage() { full_.arrive(); }

  /// The tile, or for a `dynamic_pipeline` a pointer to the stage.
  WARPWISE_DEVICE Stage get() const { return stage_; }

  /// The free functions of these names, for a destination inside the stage. All producer threads call them.
  template <class To, class From, class Size, class... Options>
  WARPWISE_DEVICE void copy_async(To* shared, From* global, Size size, Options... options) const {
    warpwise::copy_async(group_, shared, global, size, full_, options...);
  }

  /// The consumers have fenced the stage. Pass `already_fenced` if this kernel does not write the source.
  template <class To, class From, class Size, class... Options>
  WARPWISE_DEVICE void load_bulk(To* shared, From* global, Size size, Options... options) const {
    if constexpr (detail::bulk_options<Options...>::fences) fence_async_proxy(space::global);
    warpwise::load_bulk(group_, shared, global, size, full_, already_fenced, options...);
  }

  /// The same for a tile of a tensor.
  template <class Tile, class Map, class... Options>
  WARPWISE_DEVICE void load_tile(Tile& shared, const Map& map, typename Map::place at, Options...) const {
    if constexpr (detail::bulk_options<Options...>::fences) fence_async_proxy(space::global);
    detail::tile_mover<Map>::template load<false, Options...>(group_, shared, map, at, full_);
  }

 protected:
  Group group_;                  ///< The producer threads.
  Stage stage_;                  ///< What `get` gives.
  barrier<scope::block>& full_;  ///< What the consumers wait at.
};

/// A full stage. It goes back to the producers when this handle has ended in every consumer thread.
template <class Stage>
class consumer_stage : detail::immovable {
 public:
  /// `acquire` makes it.
  WARPWISE_DEVICE consumer_stage(Stage stage, barrier<scope::block>& empty) : stage_(stage), empty_(empty) {}
  WARPWISE_DEVICE ~consumer_stage() {
    fence_async_proxy(space::shared);
    empty_.arrive();
  }

  /// The tile, or for a `dynamic_pipeline` a pointer to the stage.
  WARPWISE_DEVICE Stage get() const { return stage_; }

 private:
  Stage stage_;
  barrier<scope::block>& empty_;
};

/// Each producer thread makes one, and keeps it for the pipeline's life.
template <class Group, class Ring, int Stages>
class pipeline_producer : detail::immovable {
 public:
  /// The pipeline's `producer` makes it.
  WARPWISE_DEVICE pipeline_producer(const Group& group, Ring ring, detail::stage_barriers<Stages>& barriers)
      : group_(group), ring_(ring), barriers_(barriers) {}

  /// Waits for the next empty stage.
  [[nodiscard]] WARPWISE_DEVICE producer_stage<Group, decltype(detail::declval<Ring>().stage(0))> acquire() {
    const int i = position_.claim(barriers_.empty);
    return {group_, ring_.stage(i), barriers_.full[i]};
  }

 private:
  Group group_;
  Ring ring_;
  detail::stage_barriers<Stages>& barriers_;
  detail::ring_position<Stages> position_{0, phase::before_first()};
};

/// Each consumer thread makes one, and acquires every stage that is produced.
template <class Ring, int Stages>
class pipeline_consumer : detail::immovable {
 public:
  /// The pipeline's `consumer` makes it.
  WARPWISE_DEVICE pipeline_consumer(Ring ring, detail::stage_barriers<Stages>& barriers)
      : ring_(ring), barriers_(barriers) {}

  /// Waits for the next full stage.
  [[nodiscard]] WARPWISE_DEVICE consumer_stage<decltype(detail::declval<Ring>().filled_stage(0))> acquire() {
    const int i = position_.claim(barriers_.full);
    return {ring_.filled_stage(i), barriers_.empty[i]};
  }

 private:
  Ring ring_;
  detail::stage_barriers<Stages>& barriers_;
  detail::ring_position<Stages> position_{};
};

/// Declare it `__shared__`, and `init` it.
template <class Tile, int Stages>
class pipeline {
 public:
  /// `group` is all the producer threads.
  template <class Group, detail::require<detail::is_group<Group>> = 0>
  WARPWISE_DEVICE auto producer(const Group& group) {
    return pipeline_producer<decltype(detail::adapt(group)), ring<Tile, Stages>&, Stages>(group, ring_,
                                                                                          barriers_);
  }
  /// Each consumer thread calls it once.
  WARPWISE_DEVICE auto consumer() { return pipeline_consumer<ring<Tile, Stages>&, Stages>(ring_, barriers_); }

 private:
  friend struct detail::pipeline_access;
  WARPWISE_DEVICE detail::stage_barriers<Stages>& barriers() { return barriers_; }

  ring<Tile, Stages> ring_;
  detail::stage_barriers<Stages> barriers_;
};

/// The same for stages whose size is known at run time. It refers to `bytes_for(stage_bytes)` of shared memory that is
/// aligned to 16.
template <class T, int Stages>
class dynamic_pipeline {
  using ring_type = dynamic_ring<T, Stages>;

 public:
  /// The shared memory that it needs, its barriers included.
  WARPWISE_HOST_DEVICE static constexpr int bytes_for(int stage_bytes) {
    return ring_type::bytes_for(stage_bytes) + sizeof(detail::stage_barriers<Stages>);
  }
  /// Every thread makes its own, with the same arguments.
  WARPWISE_DEVICE dynamic_pipeline(void* shared, int stage_bytes) : ring_(shared, stage_bytes) {}

  /// `group` is all the producer threads.
  template <class Group, detail::require<detail::is_group<Group>> = 0>
  WARPWISE_DEVICE auto producer(const Group& group) const {
    return pipeline_producer<decltype(detail::adapt(group)), ring_type, Stages>(group, ring_, barriers());
  }
  /// Each consumer thread calls it once.
  WARPWISE_DEVICE auto consumer() const { return pipeline_consumer<ring_type, Stages>(ring_, barriers()); }

 private:
  friend struct detail::pipeline_access;
  WARPWISE_DEVICE detail::stage_barriers<Stages>& barriers() const {
    return *reinterpret_cast<detail::stage_barriers<Stages>*>(ring_.stage(Stages));
  }

  ring_type ring_;
};

namespace detail {

template <class T>
inline constexpr bool is_pipeline = false;
template <class Tile, int Stages>
inline constexpr bool is_pipeline<pipeline<Tile, Stages>> = true;
template <class T, int Stages>
inline constexpr bool is_pipeline<dynamic_pipeline<T, Stages>> = true;

struct pipeline_access {
  template <class Pipeline>
  WARPWISE_DEVICE static auto& barriers(Pipeline& pipe) {
    return pipe.barriers();
  }
};

template <class Group, class Barriers>
WARPWISE_DEVICE void invalidate_stages(const Group& group, Barriers& barriers) {
  sync(group);
  if (keeps_barrier<true>(group)) {
    for (auto& each : barriers.full) each.invalidate();
    for (auto& each : barriers.empty) each.invalidate();
  }
  sync(group);
}

}  // namespace detail

/// Prepares a pipeline for that many producer and consumer threads, and syncs the group, which includes them all.
template <class Group, class Pipeline,
          detail::require<detail::is_group<Group> && detail::is_pipeline<detail::remove_cv<Pipeline>>> = 0>
WARPWISE_DEVICE void init(const Group& group, Pipeline& pipe, int producers, int consumers) {
  auto& barriers = detail::pipeline_access::barriers(pipe);
  if (detail::keeps_barrier<true>(group)) {
    for (auto& each : barriers.full) each.init(producers);
    for (auto& each : barriers.empty) each.init(consumers);
  }
  // The stages' bytes may have had another use.
  fence_async_proxy(space::shared);
  sync(group);
}

/// Waits until the group has finished with the pipeline, and frees its bytes for any use. Two syncs.
template <class Group, class Pipeline,
          detail::require<detail::is_group<Group> && detail::is_pipeline<detail::remove_cv<Pipeline>>> = 0>
WARPWISE_DEVICE void invalidate(const Group& group, Pipeline& pipe) {
  detail::invalidate_stages(group, detail::pipeline_access::barriers(pipe));
}

}  // namespace warpwise
