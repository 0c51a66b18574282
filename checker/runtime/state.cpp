#include "runtime/state.hpp"

#include <unistd.h>

#include "report/run_files.hpp"

namespace checker::runtime {
namespace {

/// A GPU's queues hold the host back too.
constexpr std::size_t most_pending_tasks = 4096;

state* create_state() try {
  const char* folder = std::getenv(report::folder_variable);
  if (folder == nullptr)
    throw std::runtime_error(std::string(report::folder_variable) +
                             " is not set; pass it on to child processes");
  return new state(folder);
} catch (const std::exception& error) {
  std::fprintf(stderr, "warpwise-check: %s\n", error.what());
  _exit(report::exit_refused);
}

}  // namespace

state& state::instance() {
  static state* const only = create_state();
  return *only;
}

state::state(const char* folder_path)
    : folder(std::filesystem::path(folder_path)), driver(folder, folder.read_settings()) {}

int state::healthy(int device) {
  const cudaError_t error = driver.work.sticky_error(device);
  require(error == cudaSuccess, error);
  return device;
}

int state::current_device() { return healthy(this_thread.device); }

int state::valid_device(int device) const {
  require(device >= 0 && device < model.devices, cudaErrorInvalidDevice);
  return device;
}

stream_ptr state::stream_of(cudaStream_t handle) {
  const int device = current_device();
  if (handle == nullptr) handle = this_thread.per_thread_default ? cudaStreamPerThread : cudaStreamLegacy;
  if (handle == cudaStreamLegacy) return streams.legacy(device);
  if (handle != cudaStreamPerThread) return stream_handles.at(handle);

  if (this_thread.number == 0) this_thread.number = ++threads_numbered;
  stream_ptr& own = thread_streams[{this_thread.number, device}];
  if (!own) own = streams.create(device, 0, 0);
  return own;
}

void state::make_room() {
  // Again after it has run, since a later handler may launch kernels too.
  if (submitting_process_ == 0) {
    submitting_process_ = getpid();
    std::atexit([] { instance().finish_at_exit(); });
  }
  driver.wait([&] { return driver.work.pending() < most_pending_tasks; });
}

operation_ptr state::submit(stream& s, task work) {
  make_room();
  return streams.submit(s, std::move(work));
}

void state::synchronise(const operation_ptr& op) {
  if (!op) return;
  driver.wait([op] { return op->done; });
  driver.work.tell_host(*op);
  healthy(op->work.device);
}

void state::synchronise_device(int device) {
  synchronise(driver.work.submit({device}, nullptr, streams.last_operations(device)));
}

void state::finish_at_exit() {
  if (submitting_process_ != getpid()) return;
  api_call([](state& s) {
    s.driver.work.skip_host_calls();
    s.driver.wait([&] { return !s.driver.work.has_kernels(); });
    s.submitting_process_ = 0;
  });
}

}  // namespace checker::runtime
