// A group that loads ahead of itself, through a ring of stages in shared memory.
#pragma once

#include <warpwise/async/copy_async.cuh>
#include <warpwise/collective/shuffle.cuh>

namespace warpwise {

/// Stages tiles, each aligned to at least 16 bytes. Declare it `__shared__`; it needs no initialising.
template <class Tile, int Stages>
class ring {
  static_assert(Stages >= 1, "warpwise: a ring or a pipeline needs at least one stage");

 public:
  /// How many stages it has.
  static constexpr int stages = Stages;
  /// A stage to fill.
  WARPWISE_DEVICE Tile& stage(int i) { return *reinterpret_cast<Tile*>(stages_[i].bytes); }
  /// A stage to read.
  WARPWISE_DEVICE const Tile& filled_stage(int i) { return stage(i); }

 private:
  struct alignas(detail::max(16, static_cast<int>(alignof(Tile)))) room {
    unsigned char bytes[sizeof(Tile)];
  };
  room stages_[Stages];
};

/// The same for stages whose size is known at run time. It refers to `bytes_for(stage_bytes)` of shared memory that is
/// aligned to 16, and a stage is a `T*`.
template <class T, int Stages>
class dynamic_ring {
  static_assert(Stages >= 1, "warpwise: a ring or a pipeline needs at least one stage");

 public:
  /// How many stages it has.
  static constexpr int stages = Stages;
  /// The shared memory that it needs.
  WARPWISE_HOST_DEVICE static constexpr int bytes_for(int stage_bytes) {
    return Stages * stride_for(stage_bytes);
  }

  /// Every thread makes its own, with the same arguments.
  WARPWISE_DEVICE dynamic_ring(void* shared, int stage_bytes)
      : start_(static_cast<char*>(shared)), stride_(stride_for(stage_bytes)) {
    detail::assert_accessible<detail::load_options<detail::option_of<detail::address_space::shared>>, 16>(
        true, shared);
  }

  /// A stage to fill.
  WARPWISE_DEVICE T* stage(int i) const { return reinterpret_cast<T*>(start_ + i * stride_); }
  /// A stage to read.
  WARPWISE_DEVICE const T* filled_stage(int i) const { return stage(i); }

 private:
  WARPWISE_HOST_DEVICE static constexpr int stride_for(int stage_bytes) {
    return (stage_bytes + 15) / 16 * 16;
  }

  char* start_;
  int stride_;
};

namespace detail {

template <int Stages>
WARPWISE_DEVICE int next_stage(int stage) {
  return is_power_of_two(Stages) ? (stage + 1) & (Stages - 1) : stage + 1 == Stages ? 0 : stage + 1;
}

template <int Stages, class Group, class Ring, class Load, class Use>
WARPWISE_DEVICE void run_ring(const Group& group, Ring& stages, int count, Load& load, Use& use) {
  constexpr int ahead = Stages - 1;
  // With a second sync for each item, the next load starts before the wait, so one more stage is in flight. Lanes sync for
  // almost nothing.
  constexpr bool loads_first = Stages == 1 || is_lane_group<Group>;
  // Unrolled, the loops lose more to cold instruction fetches than they gain.
  WARPWISE_NO_UNROLL
  for (int i = 0; i < ahead; ++i) {
    if (i < count) load(i, stages.stage(i));
    commit_async();
  }
  WARPWISE_NO_UNROLL
  for (int i = 0, used = 0, freed = ahead; i < count; ++i, freed = used, used = next_stage<Stages>(used)) {
    // This one sync both shows stage `used` to all, and proves that all have finished with the one before.
    if constexpr (!loads_first) wait_async<ahead - 1>(group);
    if (i < count - ahead) load(i + ahead, stages.stage(freed));
    commit_async();
    if constexpr (loads_first) wait_async<ahead>(group);
    use(i, stages.filled_stage(used));
    if constexpr (loads_first) warpwise::sync(adapt(group));
  }
  if constexpr (!loads_first) warpwise::sync(adapt(group));
}

}  // namespace detail

/// Calls `use(i, stage)` for each i below `count`, once `load(i, stage)` has filled the stage, with up to Stages - 1
/// later loads in flight. Every thread of the group runs both. `load` uses `copy_async` or plain stores, and neither
/// commits or waits. A block syncs once for each item; afterwards the ring is free.
template <class Group, class Ring, class Load, class Use,
          detail::require<detail::is_adaptable_group<Group>> = 0>
WARPWISE_DEVICE void pipelined(const Group& group, Ring&& stages, int count, Load load, Use use) {
  detail::run_ring<detail::remove_cv<detail::remove_reference<Ring>>::stages>(group, stages, count, load,
                                                                              use);
}

}  // namespace warpwise
