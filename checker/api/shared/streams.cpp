// Streams and host functions.
#include "api/entry.hpp"

namespace checker::api::stream_calls {
namespace {

constexpr int highest_priority = -5;

void create_with_priority(process& p, CUstream* handle, unsigned flags, int priority) {
  require(handle != nullptr && (flags & ~CU_STREAM_NON_BLOCKING) == 0);
  *handle = p.stream_handles.add(
      p.streams.create(p.current_context(), flags == 0, std::clamp(priority, highest_priority, 0)));
}

void create_with_flags(process& p, CUstream* handle, unsigned flags) {
  create_with_priority(p, handle, flags, 0);
}
void create(process& p, CUstream* handle) { create_with_priority(p, handle, 0, 0); }
void destroy(process& p, CUstream handle) { p.stream_handles.remove(handle); }

void get_priority_range(process&, int* lowest, int* highest) {
  offer(lowest, 0);
  offer(highest, highest_priority);
}

void get_flags(process& p, CUstream on, unsigned* flags) {
  given(flags) = p.stream_of(on)->is_blocking ? 0 : CU_STREAM_NON_BLOCKING;
}

void get_priority(process& p, CUstream on, int* priority) { given(priority) = p.stream_of(on)->priority; }
void get_id(process& p, CUstream on, unsigned long long* id) { given(id) = p.stream_of(on)->id; }
void get_device(process& p, CUstream on, int* device) { given(device) = p.stream_of(on)->device(); }
void get_context(process& p, CUstream on, CUcontext* owner) {
  given(owner) = handle_of(p.stream_of(on)->owner);
}

void get_contexts(process& p, CUstream on, CUcontext* owner, CUgreenCtx* green) {
  offer(owner, handle_of(p.stream_of(on)->owner));
  offer(green, nullptr);
}

void synchronise(process& p, CUstream on) { p.synchronise(p.streams.end_of(*p.stream_of(on))); }

error query(process& p, CUstream on) {
  return p.query(p.streams.end_of(*p.stream_of(on))) ? error::none : error::not_ready;
}

void launch_host_function(process& p, CUstream handle, void (*function)(void*), void* data) {
  require(function != nullptr);
  const device::stream_ptr on = p.stream_of(handle);
  p.submit(*on, {on->device(), device::host_call{[=](error status) {
                                                   if (status == error::none) function(data);
                                                 },
                                                 std::bit_cast<std::uintptr_t>(function)}});
}

void add_callback(process& p, CUstream handle, void (*function)(CUstream, int, void*), void* data) {
  require(function != nullptr);
  const device::stream_ptr on = p.stream_of(handle);
  device::stream_set::forbid_capture(on->capturing);
  p.submit(*on, {on->device(), device::host_call{[=, is_driver = this_thread.style.is_driver](error status) {
                                                   function(handle, code_of(status, is_driver), data);
                                                 },
                                                 std::bit_cast<std::uintptr_t>(function)}});
}

}  // namespace

ENTRY("cudaStreamCreate", create)
ENTRY("cudaStreamCreateWithFlags", create_with_flags)
ENTRY("cudaStreamCreateWithPriority", create_with_priority)
ENTRY("cudaStreamDestroy", destroy)
ENTRY("cudaDeviceGetStreamPriorityRange", get_priority_range)
STREAM_ENTRY("cudaStreamGetFlags", get_flags)
STREAM_ENTRY("cudaStreamGetPriority", get_priority)
STREAM_ENTRY("cudaStreamGetId", get_id)
STREAM_ENTRY("cudaStreamGetDevice", get_device)
STREAM_ENTRY("cudaStreamSetAttribute", accept_hint)
STREAM_ENTRY("cudaStreamCopyAttributes", accept_hint)
STREAM_ENTRY("cudaStreamSynchronize", synchronise)
STREAM_ENTRY("cudaStreamQuery", query)
STREAM_ENTRY("cudaLaunchHostFunc", launch_host_function)
STREAM_ENTRY("cudaStreamAddCallback", add_callback)

ENTRY("cuStreamCreate", create_with_flags)
ENTRY("cuStreamCreateWithPriority", create_with_priority)
ENTRY("cuStreamDestroy_v2", destroy)
ENTRY("cuCtxGetStreamPriorityRange", get_priority_range)
STREAM_ENTRY("cuStreamGetFlags", get_flags)
STREAM_ENTRY("cuStreamGetPriority", get_priority)
STREAM_ENTRY("cuStreamGetId", get_id)
STREAM_ENTRY("cuStreamGetDevice", get_device)
STREAM_ENTRY("cuStreamGetCtx", get_context)
STREAM_ENTRY("cuStreamGetCtx_v2", get_contexts)
STREAM_ENTRY("cuStreamSetAttribute", accept_hint)
STREAM_ENTRY("cuStreamCopyAttributes", accept_hint)
STREAM_ENTRY("cuStreamSynchronize", synchronise)
STREAM_ENTRY("cuStreamQuery", query)
STREAM_ENTRY("cuLaunchHostFunc", launch_host_function)
STREAM_ENTRY("cuStreamAddCallback", add_callback)

}  // namespace checker::api::stream_calls
