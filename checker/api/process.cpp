#include "api/process.hpp"

#include <charconv>
#include <cstring>

#include <unistd.h>

#include "api/visible_devices.hpp"
#include "ptx/errors.hpp"
#include "report/problems.hpp"
#include "report/run_files.hpp"

// Here, since the names in our static libraries are not exported.
constinit checker::host::system_hooks warpwise_system_hooks = nullptr;

namespace checker::api {
namespace {

process* create_process() try {
  const char* folder = std::getenv(report::folder_variable);
  if (folder == nullptr)
    throw std::runtime_error(std::string(report::folder_variable) +
                             " is not set; pass it on to child processes");
  static auto* const run = new report::run_folder(std::filesystem::path(folder));
  if (const char* test = std::getenv(report::test_folder_variable)) run->copy_results_to(test);
  return new process(*run);
} catch (const std::exception& problem) {
  std::fprintf(stderr, "warpwise-check: %s\n", report::message_of(problem).c_str());
  _exit(report::exit_refused);
}

}  // namespace

void thread_state::push(device::context& which) {
  if (depth == contexts.size())
    throw refusal("a thread has pushed more than 64 contexts. Pop each after use");
  contexts[depth++] = &which;
}

void thread_state::replace(device::context& which) {
  depth = std::max<std::size_t>(depth, 1);
  contexts[depth - 1] = &which;
}

process& process::instance() {
  static process* const only = create_process();
  return *only;
}

process::process(report::run_folder& run) : platform(run, run.read_settings()), folder(run) {
  code.assembler = device::assembler(settings);
  for (int device = 0; device < model.devices; ++device) {
    CUmemoryPool pool = pools.add(std::make_shared<device::memory_pool>(device::memory_pool{device}));
    devices_.push_back({pool, pool});
  }
}

void process::expect_devices() {
  if (!std::exchange(has_read_environment_, true)) {
    machine::world& world = engine.world;
    if (const char* list = std::getenv("CUDA_VISIBLE_DEVICES")) {
      world.device_numbers = visible_devices(list, settings.devices);
      world.model.devices = static_cast<int>(world.device_numbers.size());
      world.model.hidden_devices = settings.devices - world.model.devices;
    }
    // Those of torchrun, Open MPI and MPICH.
    for (const char* variable : {"RANK", "OMPI_COMM_WORLD_RANK", "PMI_RANK"}) {
      const char* text = std::getenv(variable);
      if (int rank = 0;
          text != nullptr && std::from_chars(text, text + std::strlen(text), rank).ec == std::errc())
        engine.set_rank(rank);
    }
  }
  require(model.devices != 0, error::no_device,
          "CUDA_VISIBLE_DEVICES names none of the simulated devices, which --devices counts");
}

bool process::has_failed_device() {
  for (int device = 0; device < model.devices; ++device) {
    if (engine.work.sticky_error(device) != error::none) return true;
  }
  return false;
}

device::context& process::start_primary_for_runtime(int device) {
  device_state& state = state_of(device);
  if (!std::exchange(state.is_used_by_runtime, true)) ++state.primary_users;
  primary_context(device).is_active = true;
  return primary_context(device);
}

device::context& process::bound_context() {
  if (!this_thread.style.is_driver) {
    const device::context* bound = this_thread.context();
    if (bound == nullptr || bound->is_primary)
      this_thread.replace(start_primary_for_runtime(bound != nullptr ? bound->device : 0));
  }
  device::context* bound = this_thread.context();
  if (bound == nullptr) throw device::failure{error::invalid_context};
  require(bound->is_active, error::context_destroyed);
  return *bound;
}

device::context& process::current_context() {
  device::context& bound = bound_context();
  healthy(bound.device);
  return bound;
}

device::context& process::context_of(CUcontext handle) {
  if (handle == nullptr) return bound_context();
  device::context* found = find_context(handle);
  if (found == nullptr) throw device::failure{error::invalid_context};
  return *found;
}

device::stream_ptr process::stream_of(CUstream handle) {
  if (handle == nullptr) handle = this_thread.style.per_thread ? CU_STREAM_PER_THREAD : CU_STREAM_LEGACY;
  if (handle == CU_STREAM_LEGACY) return current_context().legacy_stream;
  if (handle != CU_STREAM_PER_THREAD) {
    if (!this_thread.style.is_driver) current_context();
    const device::stream_ptr& named = stream_handles.at(handle);
    require(named->owner->is_active, error::context_destroyed);
    if (this_thread.style.is_driver) healthy(named->device());
    return named;
  }

  device::context& owner = current_context();
  if (this_thread.number == 0) this_thread.number = ++threads_numbered_;
  device::stream_ptr& own = owner.thread_streams[this_thread.number];
  if (!own) own = streams.create(owner);
  return own;
}

}  // namespace checker::api
