// Choosing and resetting the runtime's device.
#include "api/entry.hpp"

namespace checker::api::runtime_device_calls {
namespace {

/// Starts no context, as PyTorch asks in order to avoid that.
void get_device(process&, int* device) {
  given(device) = this_thread.context() != nullptr ? this_thread.context()->device : 0;
}

void set_device(process& p, int device) { this_thread.replace(p.start_primary_for_runtime(device)); }
void start_device(process& p, int device) { p.start_primary_for_runtime(device); }
void reset(process& p) { p.end_context(p.primary_context(p.bound_context().device)); }
void set_flags(process& p, unsigned flags) { p.current_context().settings.flags = flags; }
void get_flags(process& p, unsigned* flags) {
  given(flags) = p.current_context().settings.flags | cudaDeviceMapHost;
}

}  // namespace

ENTRY("cudaGetDevice", get_device)
ENTRY("cudaSetDevice", set_device)
ENTRY("cudaInitDevice", start_device)
ENTRY("cudaDeviceReset", reset)
ENTRY("cudaSetDeviceFlags", set_flags)
ENTRY("cudaGetDeviceFlags", get_flags)

}  // namespace checker::api::runtime_device_calls
