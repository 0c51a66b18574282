// The runtime of one process, and the frame round each of its entry points.
#pragma once

#include <mutex>
#include <type_traits>

#include <vector_types.h>

#include "runtime/driver.hpp"
#include "runtime/registry.hpp"
#include "runtime/streams.hpp"

namespace checker::runtime {

struct thread_state {
  int device = 0;
  cudaError_t last_error = cudaSuccess;
  /// The current call came through a name that ends in _ptsz or _ptds.
  bool per_thread_default = false;
  cudaStreamCaptureMode capture_mode = cudaStreamCaptureModeGlobal;
  /// Where its default streams are in state::thread_streams; 0 until it uses one.
  int number = 0;
};

/// Plain data, because the runtime is still called after a thread's destructors have run.
inline thread_local constinit thread_state this_thread;

struct device_settings {
  unsigned flags = 0;
  cudaFuncCache cache = cudaFuncCachePreferNone;
  std::map<cudaLimit, std::size_t> limits;
};

struct state {
  /// Never destroyed: kernels still run while the program exits.
  static state& instance();

  explicit state(const char* folder_path);

  report::run_folder folder;
  runtime::driver driver;
  machine::context& context = driver.context;
  machine::address_space& memory = context.memory;
  const machine::device_model& model = context.model;
  registry code{context};
  stream_set streams{driver.work, model.devices};
  std::map<int, device_settings> devices;

  handle_table<cudaStream_t, stream> stream_handles{cudaErrorInvalidResourceHandle};
  handle_table<cudaEvent_t, event> events{cudaErrorInvalidResourceHandle};
  handle_table<cudaGraph_t, graph> graphs{cudaErrorInvalidValue};
  handle_table<cudaGraphExec_t, graph_instance> graph_instances{cudaErrorInvalidValue};
  /// By thread and device.
  std::map<std::pair<int, int>, stream_ptr> thread_streams;
  int threads_numbered = 0;

  /// These throw the error of a device whose kernel has stopped itself.
  int current_device();
  int healthy(int device);
  stream_ptr stream_of(cudaStream_t handle);

  int valid_device(int device) const;
  /// Before work is submitted.
  void make_room();
  operation_ptr submit(stream& s, task work);
  void synchronise(const operation_ptr& op);
  void synchronise_device(int device);

  /// Runs all that is pending, so that no kernel goes unchecked.
  void finish_at_exit();

 private:
  /// The process that has submitted work. A fork inherits that work, but must not run it.
  int submitting_process_ = 0;
};

/// Runs `body(state)` as an entry point. It fails by throwing, or may return a code that is no failure.
template <class Body>
cudaError_t api_call(Body body) noexcept {
  state& s = state::instance();
  const std::scoped_lock held(s.driver.lock);
  cudaError_t result = cudaSuccess;
  try {
    if constexpr (std::is_void_v<decltype(body(s))>) {
      body(s);
    } else {
      result = body(s);
    }
  } catch (const api_error& error) {
    result = this_thread.last_error = error.code;
  } catch (const std::exception& error) {
    s.driver.refuse(error.what());
  }
  s.driver.leave_call();
  return result;
}

/// For a call that only tunes a GPU.
inline cudaError_t accept_hint() {
  return api_call([](state& s) { s.current_device(); });
}

template <auto Function>
struct with_per_thread_default;

template <class... Arguments, cudaError_t (*Function)(Arguments...)>
struct with_per_thread_default<Function> {
  static cudaError_t call(Arguments... arguments) {
    this_thread.per_thread_default = true;
    const cudaError_t result = Function(arguments...);
    this_thread.per_thread_default = false;
    return result;
  }
};

}  // namespace checker::runtime

#define RUNTIME_ENTRY extern "C" [[gnu::visibility("default")]]

/// Exports `function` under another name.
// NOLINTBEGIN(bugprone-macro-parentheses): `name` is being declared
#define RUNTIME_ALIAS(name, function)                                                   \
  extern "C" {                                                                          \
  [[gnu::used]] static auto* resolve_##name() { return &(function); }                   \
  [[gnu::visibility("default"), gnu::ifunc("resolve_" #name)]] decltype(function) name; \
  }

// NOLINTEND(bugprone-macro-parentheses)

/// Exports the form of an entry point in which stream 0 is the calling thread's own.
#define RUNTIME_PER_THREAD_FORM(name, suffix) \
  RUNTIME_ALIAS(name##suffix, checker::runtime::with_per_thread_default<name>::call)
