// What the runtime's and the driver's interfaces share in one process: handles, and each thread's context.
#pragma once

#include <cuda.h>
#include <driver_types.h>

#include "api/handles.hpp"
#include "device/allocation.hpp"
#include "device/platform.hpp"

namespace checker::api {

using device::error;
using device::require;

/// What both interfaces say that they are.
inline constexpr int cuda_version = 13000;

/// What the name of an entry point says of it.
struct call_style {
  bool is_driver = false;
  /// Stream 0 is the calling thread's own.
  bool per_thread = false;
};

struct thread_state {
  /// Of the call under way.
  call_style style;
  /// The last is the current one.
  std::array<device::context*, 64> contexts{};
  std::size_t depth = 0;
  int last_runtime_error = 0;
  /// The launch that comes next was written with <<<>>>.
  bool is_in_chevrons = false;
  /// Numbers its failed launches since it last asked for an error, or is 0 if there are none.
  machine::u64 unread_launches = 0;
  device::capture_mode capture_mode = device::capture_mode::global;
  /// Its key in context::thread_streams; 0 until it uses one.
  int number = 0;

  device::context* context() const { return depth != 0 ? contexts[depth - 1] : nullptr; }
  void push(device::context& which);
  void replace(device::context& which);
};

/// Plain data, because calls still come after a thread's destructors have run.
inline thread_local constinit thread_state this_thread;

struct gathered_link {
  std::vector<std::string> modules;
  std::string cubin;
};

class process : public device::platform {
 public:
  /// Never destroyed: kernels still run while the program exits.
  static process& instance();

  explicit process(report::run_folder& run);

  report::run_folder& folder;
  const report::settings settings = folder.read_settings();
  bool is_initialised = false;
  /// The first call reads CUDA_VISIBLE_DEVICES, and the rank that a launcher has given the process. Throws `failure` if no device is visible.
  void expect_devices();

  /// What the folder has been told already.
  std::set<std::string> failed_calls;
  std::set<int> ptx_targets;
  machine::u64 runs_of_unread_launches = 0;

  handle_table<CUstream, device::stream> stream_handles{error::invalid_handle};
  handle_table<CUevent, device::event> events{error::invalid_handle};
  handle_table<CUgraph, device::graph> graphs;
  handle_table<CUgraphExec, device::graph_instance> graph_instances;
  handle_table<CUmemoryPool, device::memory_pool> pools;
  handle_table<CUmemGenericAllocationHandle, device::physical_memory> physical_handles;
  handle_table<CUlinkState, gathered_link> links{error::invalid_handle};
  /// The graphs of captures under way, by the capture's id.
  std::map<unsigned long long, CUgraph> partial_graphs;

  struct device_state {
    CUmemoryPool default_pool;
    CUmemoryPool current_pool;
    int primary_users = 0;
    /// The runtime counts as one user.
    bool is_used_by_runtime = false;
  };
  bool has_failed_device();
  device_state& state_of(int device) { return devices_[valid_device(device)]; }

  /// The calling thread's, even if its device has failed. The runtime starts the primary one where it must.
  device::context& bound_context();
  device::context& start_primary_for_runtime(int device);

  /// These also throw the error of a device whose kernel has stopped itself.
  device::context& current_context();
  int current_device() { return current_context().device; }
  device::stream_ptr stream_of(CUstream handle);

  /// Null stands for the current one.
  device::context& context_of(CUcontext handle);

 private:
  std::vector<device_state> devices_;
  int threads_numbered_ = 0;
  bool has_read_environment_ = false;
};

inline CUcontext handle_of(device::context* which) { return reinterpret_cast<CUcontext>(which); }

/// An argument that must not be null.
template <class T>
T& given(T* pointer) {
  if (pointer == nullptr) throw device::failure{error::invalid_value};
  return *pointer;
}

/// For a result that the caller may not want.
template <class T, class Value>
void offer(T* pointer, Value value) {
  if (pointer != nullptr) *pointer = value;
}

}  // namespace checker::api
