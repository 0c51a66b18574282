// What a thread knows to have happened, as entries of the form "these threads, up to this time".
#pragma once

#include <vector>

#include "analysis/order/clock.hpp"

namespace checker::analysis {

/// The things that a thread does, of which another may know some and not others.
enum class strand : u8 {
  /// Its ordinary accesses. Knowing of these implies `progress` and `barrier_inits`.
  accesses,
  /// That it got that far, which orders no memory.
  progress,
  barrier_inits,
  small_copies,
  bulk_reads,
  bulk_writes,
  /// Its tensor copies' reads of their maps.
  map_reads,
  /// Its reads of shared memory, as far as the async proxy may overwrite what they read.
  fenced_reads,
  /// Its groups of bulk copies, as far as they are over for the async proxy.
  async_groups,
  /// A warpgroup's, under its first warp: what wgmma reads from shared memory.
  products,
  /// Not a thread's: the rounds of the block's named barriers, with the id for a warp.
  barrier_rounds,

  /// Those of tcgen05 have neighbouring keys: see `tensor_part_of`. First its mma, cp and shift, which are over.
  tensor_work = 12,
  /// A warp's, which are over.
  tensor_loads,
  tensor_stores,
  /// That it ran tcgen05.fence::before_thread_sync.
  tensor_fences,
};

/// An actor is a block, a copy by the host, or the copies that one block ties to one mbarrier. Each has its own time.
namespace key {
inline constexpr int unit_bits = 11;
inline constexpr int actor_shift = unit_bits + 4;

constexpr u64 of_strand(u32 actor, strand which) {
  return u64{actor} << actor_shift | static_cast<u64>(which) << unit_bits;
}
constexpr u64 of_thread(u32 actor, strand which, int warp, int lane) {
  return of_strand(actor, which) + warp * machine::warp_size + lane;
}
constexpr u64 of_warp(u32 actor, strand which, int warp) { return of_strand(actor, which) + 1024 + warp; }
constexpr u64 of_actor(u32 actor, strand which) { return of_strand(actor, which) + 2047; }

/// Its time counts the tasks that have finished on it.
constexpr u64 of_timeline(u32 timeline) { return u64{1} << 63 | timeline; }
}  // namespace key

/// Those of the lanes that the clock does not know up to the time.
inline lane_mask unknown_lanes(const clock& known, u32 actor, strand which, int warp, lane_mask lanes,
                               u32 time) {
  if (!known.has_any(key::of_strand(actor, which), key::unit_bits)) return lanes;
  if (known.time_of(key::of_actor(actor, which)) >= time ||
      known.time_of(key::of_warp(actor, which, warp)) >= time)
    return 0;
  machine::for_each_lane(lanes, [&](int lane) {
    if (known.time_of(key::of_thread(actor, which, warp, lane)) >= time) lanes &= ~machine::lane_bit(lane);
  });
  return lanes;
}

/// The state spaces in which accesses can race.
enum class memory_space : u8 { shared, global };
inline constexpr std::array all_spaces{memory_space::shared, memory_space::global};

/// A value for each of those.
template <class Value>
struct by_space : std::array<Value, all_spaces.size()> {
  Value& operator[](memory_space space) { return this->data()[static_cast<int>(space)]; }
  const Value& operator[](memory_space space) const { return this->data()[static_cast<int>(space)]; }
};

struct view {
  clock order;
  /// The part of it that a fence of the async proxy has followed.
  by_space<clock> proxied = {};
  /// The part that has been released for tensor maps.
  clock for_maps = {};
  /// What it knows only thanks to the order that `fence.sc`s had in this run. They might have had another, so this orders no race.
  clock by_fences = {};

  void join(const view& other) {
    order.join(other.order);
    for (const memory_space each : all_spaces) proxied[each].join(other.proxied[each]);
    for_maps.join(other.for_maps);
    by_fences.join(other.by_fences);
  }
  bool operator==(const view&) const = default;
};

/// A value for each lane of a warp. Lanes mostly agree, so each value is kept once.
template <class Value>
class lane_values {
 public:
  const Value& of(int lane) const { return part_of(lane).value; }

  /// Calls `visit(lanes, value)` for each value that some of the lanes have.
  template <class Visit>
  void for_each(lane_mask lanes, Visit visit) const {
    if ((first_.lanes & lanes) != 0) visit(first_.lanes & lanes, first_.value);
    for (const part& each : others_) {
      if ((each.lanes & lanes) != 0) visit(each.lanes & lanes, each.value);
    }
  }

  void assign(lane_mask lanes, Value value) {
    first_.lanes &= ~lanes;
    for (part& each : others_) each.lanes &= ~lanes;
    std::erase_if(others_, [](const part& each) { return each.lanes == 0; });
    if (first_.lanes == 0 || first_.value == value) {
      first_ = {first_.lanes | lanes, std::move(value)};
    } else if (!others_.empty() && others_.back().value == value) {
      others_.back().lanes |= lanes;
    } else {
      others_.push_back({lanes, std::move(value)});
    }
  }

  bool operator==(const lane_values&) const = default;

  /// Calls `change(value)` on a copy of each value that some of the lanes have, and gives them that.
  template <class Change>
  void update(lane_mask lanes, Change change) {
    while (lanes != 0) {
      const part& old = part_of(machine::first_lane(lanes));
      const lane_mask alike = old.lanes & lanes;
      Value value = old.value;
      change(value);
      if (!(value == old.value)) assign(alike, std::move(value));
      lanes &= ~alike;
    }
  }

 private:
  struct part {
    lane_mask lanes;
    Value value;
    bool operator==(const part&) const = default;
  };

  const part& part_of(int lane) const {
    for (const part& each : others_) {
      if (machine::has_lane(each.lanes, lane)) return each;
    }
    return first_;
  }

  part first_{machine::all_lanes, {}};
  std::vector<part> others_;
};

}  // namespace checker::analysis
