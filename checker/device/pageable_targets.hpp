// Pageable memory that cudaMemcpyAsync has written. Here the data is in place when the call returns, but nothing
// promises that, so the memory is watched until the host has waited for the copy.
#pragma once

#include <deque>
#include <map>

#include "device/work_graph.hpp"
#include "host/lifetime.hpp"

namespace checker::device {

class engine;

class pageable_targets {
 public:
  explicit pageable_targets(engine& owner) : engine_(owner) {}

  void add(host::byte_span bytes, const operation_ptr& copy, const host::call_stack& called_from);
  /// Stops watching the targets that overlap these bytes.
  void remove(host::byte_span bytes);
  void remove_those_waited_for();
  bool overlaps(host::byte_span bytes) { return find(bytes) != nullptr; }

  /// Returns whether the access is to a target. If so it is reported, unless the host has waited, and the watch ends.
  bool on_access(host::byte_span bytes, bool writes, const host::call_stack& at);

 private:
  struct target {
    target(host::byte_span watched, operation_ptr by, host::call_stack at);

    host::byte_span bytes;
    operation_ptr copy;
    host::call_stack called_from;
    host::heap_lifetime lifetime;
  };

  /// Null if there is none. It forgets those that have been freed.
  const target* find(host::byte_span bytes);

  engine& engine_;
  /// By where they end.
  std::map<machine::u64, target> targets_;
  std::deque<machine::u64> in_order_;
};

}  // namespace checker::device
