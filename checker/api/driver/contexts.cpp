// Making, choosing and ending contexts.
#include "api/entry.hpp"
#include "ptx/errors.hpp"

namespace checker::api::context_calls {
namespace {

void initialise(process& p, unsigned flags) {
  require(flags == 0);
  p.is_initialised = true;
}

void get_device_numbered(process& p, CUdevice* device, int number) { given(device) = p.valid_device(number); }

void create(process& p, CUcontext* handle, unsigned flags, CUdevice device) {
  require(handle != nullptr && (flags & ~CU_CTX_FLAGS_MASK) == 0);
  device::context& made = p.create_context(device);
  made.settings.flags = flags;
  this_thread.push(made);
  *handle = handle_of(&made);
}

void create_with_affinity(process& p, CUcontext* handle, const void*, int affinities, unsigned flags,
                          CUdevice device) {
  if (affinities != 0) throw refusal("a context on a part of a device is not simulated. Use --sms instead");
  create(p, handle, flags, device);
}

/// How CUctxCreateParams begins, which the headers of CUDA 12.4 lack.
struct context_parameters {
  const void* affinities;
  int affinity_count;
};

void create_with_parameters(process& p, CUcontext* handle, const context_parameters* parameters,
                            unsigned flags, CUdevice device) {
  create_with_affinity(p, handle, nullptr, parameters != nullptr ? parameters->affinity_count : 0, flags,
                       device);
}

void destroy(process& p, CUcontext handle) {
  require(handle != nullptr);
  device::context& which = p.context_of(handle);
  require(!which.is_primary && which.is_active, error::invalid_context);
  p.end_context(which);
  if (this_thread.context() == &which) --this_thread.depth;
}

void push(process& p, CUcontext handle) {
  require(handle != nullptr);
  this_thread.push(p.context_of(handle));
}

void pop(process&, CUcontext* handle) {
  require(this_thread.depth != 0, error::invalid_context);
  offer(handle, handle_of(this_thread.context()));
  --this_thread.depth;
}

void set_current(process& p, CUcontext handle) {
  if (handle != nullptr) return this_thread.replace(p.context_of(handle));
  if (this_thread.depth != 0) --this_thread.depth;
}

void get_current(process&, CUcontext* handle) { given(handle) = handle_of(this_thread.context()); }
void get_device_of(process& p, CUdevice* device, CUcontext handle) {
  given(device) = p.context_of(handle).device;
}
void get_device(process& p, CUdevice* device) { get_device_of(p, device, nullptr); }
void get_id(process& p, CUcontext handle, unsigned long long* id) { given(id) = p.context_of(handle).id; }
void get_flags(process& p, unsigned* flags) { given(flags) = p.current_context().settings.flags; }
void set_flags(process& p, unsigned flags) { p.current_context().settings.flags = flags; }

/// The version that last changed what a context is.
void get_version(process& p, CUcontext handle, unsigned* version) {
  p.context_of(handle);
  given(version) = 3020;
}

void retain_primary(process& p, CUcontext* handle, CUdevice device) {
  given(handle) = handle_of(&p.primary_context(device));
  ++p.state_of(device).primary_users;
  p.primary_context(device).is_active = true;
}

void reset_primary(process& p, CUdevice device) { p.end_context(p.primary_context(device)); }

void release_primary(process& p, CUdevice device) {
  process::device_state& state = p.state_of(device);
  require(state.primary_users != 0, error::invalid_context);
  if (--state.primary_users != 0) return;
  state.is_used_by_runtime = false;
  reset_primary(p, device);
}

void set_primary_flags(process& p, CUdevice device, unsigned flags) {
  p.primary_context(device).settings.flags = flags;
}

void get_primary_state(process& p, CUdevice device, unsigned* flags, int* is_active) {
  given(flags) = p.primary_context(device).settings.flags;
  given(is_active) = p.primary_context(device).is_active ? 1 : 0;
}

}  // namespace

ENTRY("cuInit", initialise)
ENTRY("cuDeviceGet", get_device_numbered)
ENTRY("cuCtxCreate_v2", create)
ENTRY("cuCtxCreate_v3", create_with_affinity)
ENTRY("cuCtxCreate_v4", create_with_parameters)
ENTRY("cuCtxDestroy_v2", destroy)
ENTRY("cuCtxPushCurrent_v2", push)
ENTRY("cuCtxPopCurrent_v2", pop)
ENTRY("cuCtxSetCurrent", set_current)
ENTRY("cuCtxGetCurrent", get_current)
ENTRY("cuCtxGetDevice", get_device)
ENTRY("cuCtxGetDevice_v2", get_device_of)
ENTRY("cuCtxGetId", get_id)
ENTRY("cuCtxGetFlags", get_flags)
ENTRY("cuCtxSetFlags", set_flags)
ENTRY("cuCtxGetApiVersion", get_version)
ENTRY("cuDevicePrimaryCtxRetain", retain_primary)
ENTRY("cuDevicePrimaryCtxRelease", release_primary)
ENTRY("cuDevicePrimaryCtxRelease_v2", release_primary)
ENTRY("cuDevicePrimaryCtxReset", reset_primary)
ENTRY("cuDevicePrimaryCtxReset_v2", reset_primary)
ENTRY("cuDevicePrimaryCtxSetFlags", set_primary_flags)
ENTRY("cuDevicePrimaryCtxSetFlags_v2", set_primary_flags)
ENTRY("cuDevicePrimaryCtxGetState", get_primary_state)

}  // namespace checker::api::context_calls
