// Allocations that pass between processes by CUDA IPC. They still end when their owner frees them, or exits.
#pragma once

#include <map>

#include "device/context.hpp"
#include "device/processes/handles.hpp"
#include "device/processes/shared_store.hpp"
#include "host/call_stack.hpp"

namespace checker::device {

class platform;

class ipc_memory {
 public:
  explicit ipc_memory(platform& owner) : platform_(owner) {}

  /// For the whole allocation that holds the address.
  peer_handle export_at(machine::u64 address);
  /// `allows_peer` says that it may lie on another device than the context's.
  machine::u64 open(context& by, const peer_handle& handle, bool allows_peer);
  void close(machine::u64 address);
  void close_all_of(const context& ending);

  /// Does nothing unless the allocation at that address has been exported.
  void before_free(machine::u64 address);
  void before_exit();
  /// A pool frees a piece at that address.
  void before_free_in_pool(machine::u64 address);

 private:
  struct opened {
    shared_store* store;
    const context* by;
    int count;
  };

  /// Returns the store, which its owner has yet to release.
  shared_store& end_export(machine::u64 address, const char* name, const host::call_stack& called_from);
  void unmap(machine::u64 address);

  platform& platform_;
  /// Both by address.
  std::map<machine::u64, shared_store*> exported_;
  std::map<machine::u64, opened> opened_;
};

}  // namespace checker::device
