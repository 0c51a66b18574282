// The eight bytes of a barrier: the hardware's mbarrier, or a word that atomics keep in the same way.
#pragma once

#include <warpwise/memory/atomic.cuh>

namespace warpwise::detail {

template <scope Scope>
struct hardware_barrier {
  static constexpr bool spans_cluster = Scope == scope::cluster;

  WARPWISE_DEVICE static void init(uint64_t* word, int count) { isa::init_mbarrier(word, count); }
  WARPWISE_DEVICE static void invalidate(uint64_t* word) { isa::invalidate_mbarrier(word); }

  template <bool Drop, class Complete>
  WARPWISE_DEVICE static uint64_t arrive(uint64_t* word, int count, Complete) {
    return isa::arrive<spans_cluster, Drop>(word, count);
  }

  template <bool MaySleep, class Name>
  WARPWISE_DEVICE static bool is_over(uint64_t* word, Name phase) {
    return isa::is_phase_over<spans_cluster, MaySleep>(word, phase);
  }
};

/// From the top: the phase's parity, the arrivals that a phase expects, and those that this one lacks.
template <scope Scope, address_space Space>
struct software_barrier {
  static constexpr int expected_shift = 32;
  static constexpr int parity_shift = 63;

  WARPWISE_HOST_DEVICE static void init(uint64_t* word, int count) { *word = fresh_phase(0, count); }
  WARPWISE_HOST_DEVICE static void invalidate(uint64_t*) {}

  WARPWISE_CALLS_EITHER_SIDE
  template <bool Drop, class Complete>
  WARPWISE_HOST_DEVICE static uint64_t arrive(uint64_t* word, int count, Complete complete) {
    const uint64_t taken = static_cast<uint64_t>(count) + (Drop ? uint64_t{1} << expected_shift : 0);
    const uint64_t now = add(word, 0 - taken) - taken;
    if (static_cast<uint32_t>(now) == 0) {
      complete();
      // Nobody may arrive until the parity flips, so a store will do.
      publish(word, fresh_phase((now >> parity_shift) ^ 1, now << 1 >> 1 >> expected_shift));
    }
    return now;
  }

  /// A token is a word of that phase.
  template <bool, class Name>
  WARPWISE_HOST_DEVICE static bool is_over(uint64_t* word, Name phase) {
    return look(word) >> parity_shift != (sizeof(Name) == 8 ? uint64_t{phase} >> parity_shift : phase);
  }

  WARPWISE_HOST_DEVICE static uint32_t lacking(uint64_t* word) { return static_cast<uint32_t>(look(word)); }

 private:
  WARPWISE_HOST_DEVICE static constexpr uint64_t fresh_phase(uint64_t parity, uint64_t count) {
    return parity << parity_shift | count << expected_shift | count;
  }

#if WARPWISE_DEVICE_PASS
  // One thread needs no atomics, and its barrier may be in local memory, which has none.
  WARPWISE_DEVICE static uint64_t add(uint64_t* word, uint64_t term) {
    if constexpr (Scope == scope::thread) return (*word += term) - term;
    return fetch_add(word, term, acq_rel<Scope>, option_of<Space>{});
  }
  WARPWISE_DEVICE static void publish(uint64_t* word, uint64_t value) {
    Scope == scope::thread ? void(*word = value) : store(word, value, release<Scope>, option_of<Space>{});
  }
  WARPWISE_DEVICE static uint64_t look(uint64_t* word) {
    return Scope == scope::thread ? *word : load(word, acquire<Scope>, option_of<Space>{});
  }
#else
  WARPWISE_HOST_DEVICE static uint64_t add(uint64_t* word, uint64_t term) {
    return isa::host::fetch_add(word, term);
  }
  WARPWISE_HOST_DEVICE static void publish(uint64_t* word, uint64_t value) {
    isa::host::store_release(word, value);
  }
  WARPWISE_HOST_DEVICE static uint64_t look(uint64_t* word) { return isa::host::load_acquire(word); }
#endif
};

}  // namespace warpwise::detail
