// Allocating and freeing memory, at once or in a stream's order.
#pragma once

#include <initializer_list>

#include "device/platform.hpp"

namespace checker::device {

/// Null for no bytes.
void* allocate(platform& p, context& owner, std::size_t bytes, machine::memory_kind kind);

/// The pitch of rows of `width` bytes, and the size of `height` of them.
std::pair<std::size_t, std::size_t> pitch_and_size(std::size_t width, std::size_t height);

/// Lets kernels reach the host's own memory.
void register_host_memory(platform& p, context& owner, void* start, std::size_t bytes);

/// First waits for every device that can reach it, unless it is of a pool.
void free_when_idle(platform& p, const void* start, std::initializer_list<machine::memory_kind> kinds,
                    error if_unknown = error::invalid_value);

/// A pool keeps nothing for reuse, so that a use after a free is seen.
struct memory_pool {
  int device = 0;
  std::shared_ptr<memory_usage> usage = std::make_shared<memory_usage>();
  /// Kept for the program to read back.
  std::map<int, machine::u64> settings = {};

  void* allocate(platform& p, stream& on, std::size_t bytes) const;
};

void free_in_order(platform& p, stream& on, const void* start);

/// Before a graph is launched, which fails if what it allocates is still allocated. Its kernels get the present pieces of pools.
void renew_memory(platform& p, graph_instance& instance);

}  // namespace checker::device
