// The simulated devices, as one process uses them.
#pragma once

#include <list>

#include "device/context.hpp"
#include "device/engine.hpp"
#include "device/processes/ipc_memory.hpp"
#include "device/registry.hpp"
#include "device/streams.hpp"
#include "device/virtual_memory.hpp"

namespace checker::device {

struct memory_usage {
  machine::u64 now = 0;
  machine::u64 highest = 0;
};

/// An allocation that a graph makes. It keeps its address from launch to launch, and so lasts as long as a copy of its nodes.
struct graph_memory {
  std::weak_ptr<void> nodes;
  /// As of the launches that have been submitted.
  bool is_allocated = false;
};

/// Every member is called with the engine's lock held, and fails by throwing `failure` or `refusal`.
class platform {
 public:
  platform(const report::run_folder& folder, const report::settings& chosen);

  device::engine engine;
  machine::address_space& memory = engine.world.memory;
  const machine::device_model& model = engine.world.model;
  std::set<std::pair<int, int>>& peers = engine.world.peers;
  ptx::kept_ptx kept_ptx;
  registry code{engine.world, kept_ptx};
  stream_set streams{engine.work};
  virtual_memory mappings{engine};
  ipc_memory ipc{*this};
  std::map<machine::u64, graph_memory> graph_allocations;

  int valid_device(int device) const;
  /// Among all devices of the run, of which a process may see only some.
  int number_of(int device) const { return engine.world.number_of(valid_device(device)); }
  /// Throws the error of a device whose kernel has stopped itself.
  int healthy(int device);

  context& primary_context(int device) { return *primaries_[valid_device(device)]; }
  context& create_context(int device);
  /// Null if there has never been a context at that address.
  context* find_context(const void* address);
  /// Lets its work finish, and frees what it owns.
  void end_context(context& which);

  /// The allocation at that address ends with the context, and until then counts towards `usage`.
  void set_owner(machine::u64 address, context& owner, std::shared_ptr<memory_usage> usage = nullptr);
  /// The primary context of its device, for what has no owner.
  context& owner_of(const machine::allocation& which);
  bool is_of_pool(machine::u64 address) const;
  /// Frees the allocation at that address, if it still has an owner.
  void release(machine::u64 address);

  /// See `engine::join_peers`.
  peer_group& join_peers(int device);
  /// Holds the calling thread until `is_over()`. The name and the words are for the report of a hang.
  void wait_for_peers(int device, std::string name, std::function<bool()> is_over,
                      std::function<std::string()> describe_wait);

  /// Before work is submitted.
  void make_room();
  operation_ptr submit(stream& s, submitted_work work);

  void synchronise(const operation_ptr& op);
  void synchronise(context& which);
  /// Waits without a promise that it does, so that it orders nothing.
  void wait_unobserved(const operation_ptr& op);
  /// An operation that follows all the work so far of the device's contexts.
  operation_ptr after_all_on(int device, memory_call then = {[] {}});
  /// The same for all devices.
  operation_ptr after_all(int device, memory_call then);
  /// Synchronises with the operation if it is done soon.
  bool is_done_soon(const operation_ptr& op);
  /// The same for a program that asks, though its first answer may be no.
  bool query(const operation_ptr& op);

 private:
  /// Runs all that is pending, so that no kernel goes unchecked.
  void finish_at_exit();

  struct ownership {
    context* owner;
    std::shared_ptr<memory_usage> usage;
  };

  std::map<machine::u64, ownership> owners_;
  std::list<context> contexts_;
  std::vector<context*> primaries_;
  /// The process that has submitted work. A fork inherits that work, but must not run it.
  int submitting_process_ = 0;
};

}  // namespace checker::device
