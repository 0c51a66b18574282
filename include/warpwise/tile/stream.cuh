// A block that reads a large array once: one warp streams the array through stages in shared memory, and others use them.
//
// Between two dependent kernels, memory would stand idle while the first ends and the second waits for its results. If a stream's
// source is promised constant, its stages fill during that time. So a stream is for kernels that call `dependency_trigger` at once,
// and of which an SM has room for two.
#pragma once

#include <warpwise/sync/dependency.cuh>
#include <warpwise/tile/copy_tile.cuh>

namespace warpwise {

/// A stream's share of the block's dynamic shared memory.
template <class Stage>
struct stream_room {
  /// At least 1.
  int stages;
  /// The most stages whose loads are under way at once, from 1 to `stages`. About 32 KiB on each SM keep memory busy. More only
  /// wait in a queue, in which they delay the small loads that the running kernel needs at once.
  int in_flight = stages;
  /// Where the first stage starts, in bytes. It is a multiple of 16 and of the stage's alignment.
  int offset = 0;
  /// While fewer than so many stages are loading or waiting to be taken, `in_flight` does not apply. The takers then have nothing
  /// to wait for but the stream. It is at most `stages`.
  int eager = 0;
  /// If `eager` is more than `in_flight`, a load that is not eager waits so much longer. Memory then answers other loads sooner.
  int rest_ns = 0;

  /// The offset just past the stream, which is a multiple of 16.
  WARPWISE_HOST_DEVICE constexpr int end() const {
    return offset + stages * (static_cast<int>(sizeof(Stage)) + 16);
  }

  /// As many stages as fit between those two offsets, which may be none.
  WARPWISE_HOST_DEVICE static constexpr stream_room between(int first, int last) {
    constexpr int busy_bytes = 32 << 10, size = sizeof(Stage),
                  alignment = detail::max<int>(alignof(Stage), 16);
    const int start = (first + alignment - 1) / alignment * alignment,
              count = detail::max(last - start, 0) / (size + 16);
    return {count, detail::min(detail::max(busy_bytes / size, 2), count), start};
  }
};

namespace detail {

/// A stage, and which of its uses is meant.
struct stream_place {
  int stage = 0;
  phase round;

  /// At most `stages` further on.
  WARPWISE_DEVICE stream_place after(int count, int stages) const {
    const bool wraps = stage + count >= stages;
    return {stage + count - (wraps ? stages : 0), wraps ? round.next() : round};
  }
};

template <class Stage>
struct stream_memory {
  static_assert(sizeof(Stage) % 16 == 0, "warpwise: a stream's stage is a multiple of 16 bytes");

  stream_room<Stage> room;

  WARPWISE_DEVICE Stage& stage(int i) const {
    return shared_at<Stage>(room.offset + i * static_cast<int>(sizeof(Stage)));
  }
  WARPWISE_DEVICE barrier<scope::block>& barrier_at(int i) const {
    return shared_at<barrier<scope::block>>(room.offset + room.stages * static_cast<int>(sizeof(Stage)) +
                                            i * 8);
  }
  WARPWISE_DEVICE barrier<scope::block>& full(int i) const { return barrier_at(2 * i); }
  WARPWISE_DEVICE barrier<scope::block>& empty(int i) const { return barrier_at(2 * i + 1); }
};

/// NVRTC would take a generic lambda for a host function.
template <class Use>
struct using_one_item {
  Use& use;

  template <class Item>
  WARPWISE_DEVICE void operator()(Item item) const {
    use(item(0));
  }
};

}  // namespace detail

/// Fills a stream's stages in turn. One whole warp makes every call. If several warps feed a stream, each makes all the calls, and
/// carries out those of its own turn.
template <class Stage, class Source, int Feeders = 1>
class stream_feeder : detail::immovable {
 public:
  /// `feed_from` makes it.
  WARPWISE_DEVICE stream_feeder(const stream_room<Stage>& room, const maybe_constant<Source>& source,
                                int turn = 0)
      : memory_{room}, source_(source.value), next_{turn, {}}, calls_to_skip_(turn) {
    // Each stage then has one feeder, which never looks at the barriers of another's.
    WARPWISE_DETAIL_ASSERT(turn >= 0 && turn < Feeders && room.stages % Feeders == 0 &&
                               room.in_flight % Feeders == 0 && room.eager % Feeders == 0,
                           "a turn is not below %d, or the room's counts of stages are not multiples of it",
                           Feeders);
    fence_async_proxy(space::shared);
    if (!source.is_constant) dependency_wait();
  }

  /// Waits for an empty stage, and starts loading it with a tile. The source is a pointer to a `tensor_map`.
  template <class Pointer = Source,
            class Map = detail::remove_reference<decltype(*detail::declval<Pointer>())>>
  WARPWISE_DEVICE void load(typename Map::place at) {
    // What is read once should not push out of L2 what the kernels pass on to each other.
    with_next_stage([&](Stage& stage, barrier<scope::block>& full) {
      load_tile(warp{}, stage, *source_, at, full, already_fenced, l2::evict_first);
    });
  }

  /// The same for `count` elements from `source[first]` on, at most a stage's bytes. Their address and size are multiples of 16.
  WARPWISE_DEVICE void load(detail::int64_t first, int count) {
    const int size = count * static_cast<int>(sizeof *source_);
    WARPWISE_DETAIL_ASSERT(size <= static_cast<int>(sizeof(Stage)),
                           "%d bytes do not fit into a stream's stage", size);
    with_next_stage([&](Stage& stage, barrier<scope::block>& full) {
      load_bulk(warp{}, &stage, source_ + first, size, full, already_fenced, l2::evict_first);
    });
  }

  /// The same by `start(stage, source, barrier)`, which starts any number of bulk or tile copies from the source's memory. They complete
  /// at that barrier, and may be `already_fenced`.
  template <class Start>
  WARPWISE_DEVICE void fill_in_bulk(Start start) {
    with_next_stage([&](Stage& stage, barrier<scope::block>& full) { start(stage, source_, full); });
  }

  /// The same by `fill(stage, source)`, which uses `copy_async` or plain stores, and reads no other memory than the source's.
  template <class Fill>
  WARPWISE_DEVICE void fill(Fill fill) {
    with_next_stage([&](Stage& stage, [[maybe_unused]] barrier<scope::block>& full) {
      fill(stage, source_);
      if constexpr (barrier<scope::block>::is_native) isa::tie_copies_to(full.native_handle());
    });
  }

  /// Whether the next stage of this feeder's has yet to be given back.
  WARPWISE_DEVICE bool is_full() const {
    phase before = next_.round.next();
    return !memory_.empty(next_.stage).try_wait(before);
  }

 private:
  template <class Start>
  WARPWISE_DEVICE void with_next_stage(Start start) {
    if constexpr (Feeders > 1) {
      if (calls_to_skip_-- != 0) return;
      calls_to_skip_ = Feeders - 1;
    }
    // The first loads are urgent, and nothing holds them back.
    if (is_starting_) is_starting_ = next_.stage < detail::max(memory_.room.in_flight, memory_.room.eager);
    if (!is_starting_) wait_for_turn();
    start(memory_.stage(next_.stage), memory_.full(next_.stage));
    sync(warp{});
    if (elect(warp{})) memory_.full(next_.stage).arrive();
    if (next_.stage + Feeders >= memory_.room.stages) is_starting_ = false;
    next_ = next_.after(Feeders, memory_.room.stages);
  }

  /// Waits until the next stage is empty, and few enough loads are under way.
  WARPWISE_DEVICE void wait_for_turn() const {
    const int stages = memory_.room.stages, in_flight = memory_.room.in_flight;
    // In the first round this passes at once.
    phase before = next_.round.next();
    memory_.empty(next_.stage).wait(before);
    fence_async_proxy(space::shared);
    const auto back = [&](int count) {
      return detail::stream_place{next_.stage, next_.round.next()}.after(stages - count, stages);
    };
    detail::stream_place landed = back(in_flight), taken = back(memory_.room.eager);
    if (memory_.room.eager <= in_flight) return memory_.full(landed.stage).wait(landed.round);
    while (!memory_.full(landed.stage).try_wait(landed.round) &&
           !memory_.empty(taken.stage).try_wait(taken.round))
      continue;
    if (memory_.room.rest_ns == 0) return;
    taken = back(memory_.room.eager);
    static_cast<void>(memory_.empty(taken.stage).wait(taken.round, timeout_ns(memory_.room.rest_ns)));
  }

  detail::stream_memory<Stage> memory_;
  Source source_;
  detail::stream_place next_;
  int calls_to_skip_;
  bool is_starting_ = true;
};

/// Each thread of the block makes one. One warp then calls `feed_from`, and each of the taking warps takes every item, in order.
/// Those warps call `dependency_wait` themselves, before they touch anything else.
template <class Stage>
class stream : detail::immovable {
 public:
  /// It syncs the block.
  template <int Size>
  WARPWISE_DEVICE stream(block<Size> all, const stream_room<Stage>& room, int taking_warps) : memory_{room} {
    WARPWISE_DETAIL_ASSERT(room.in_flight >= 1 && room.in_flight <= room.stages,
                           "a stream of %d stages has %d in flight", room.stages, room.in_flight);
    WARPWISE_NO_UNROLL
    for (int i = all.rank(); i < 2 * room.stages; i += all.size())
      memory_.barrier_at(i).init(i % 2 == 0 ? 1 : taking_warps);
    sync(all);
  }

  /// The feeder for a source. Unless the source is `constant`, this waits for the launches that the kernel depends on.
  ///
  /// A warp needs several hundred cycles for each item, and more if it copies the pieces itself. So several may take turns, which count from 0. The room's
  /// `stages`, `in_flight` and `eager` are then multiples of Feeders.
  template <int Feeders = 1, class Source>
  WARPWISE_DEVICE stream_feeder<Stage, Source, Feeders> feed_from(const maybe_constant<Source>& source,
                                                                  int turn = 0) const {
    return {memory_.room, source, turn};
  }

  /// The same for a source with no promise.
  template <int Feeders = 1, class Source>
  WARPWISE_DEVICE stream_feeder<Stage, Source, Feeders> feed_from(const Source& source, int turn = 0) const {
    return {memory_.room, source, turn};
  }

  /// Waits for the next item, calls `use(const Stage&)`, and gives the stage back. A whole warp calls.
  template <class Use>
  WARPWISE_DEVICE void take(Use use) {
    take(1, detail::using_one_item<Use>{use});
  }

  /// The same for the next `count` items at once, at most the stages and 32. It calls `use(item)`, in which `item(i)` is the stage of
  /// the i-th. Each lane may choose another i, and one past the last gives the last.
  template <class Use>
  WARPWISE_DEVICE void take(int count, Use use) {
    const int stages = memory_.room.stages;
    WARPWISE_DETAIL_ASSERT(count >= 1 && count <= detail::min(stages, warp_size),
                           "%d items are taken from a stream of %d stages", count, stages);
    const auto place_of = [&](int i) { return next_.after(detail::min(i, count - 1), stages); };
    detail::stream_place watched = place_of(lane_id());
    memory_.full(watched.stage).wait(watched.round);
    sync(warp{});
    use([&](int i) -> const Stage& { return memory_.stage(place_of(i).stage); });
    sync(warp{});
    if (lane_id() < count) memory_.empty(watched.stage).arrive();
    next_ = next_.after(count, stages);
  }

 private:
  detail::stream_memory<Stage> memory_;
  detail::stream_place next_;
};

}  // namespace warpwise
