// Allocating and freeing every kind of memory at once.
#include "api/entry.hpp"

namespace checker::api::allocation_calls {
namespace {

using machine::memory_kind;

template <memory_kind Kind>
void allocate(process& p, void** pointer, std::size_t bytes) {
  p.streams.forbid_strict_capture(this_thread.capture_mode);
  device::context& owner = p.current_context();
  given(pointer) = nullptr;
  require(bytes != 0 || !this_thread.style.is_driver || Kind == memory_kind::pinned);
  *pointer = device::allocate(p, owner, bytes, Kind);
}

void allocate_pitched(process& p, void** pointer, std::size_t* pitch, std::size_t width, std::size_t height) {
  std::size_t bytes = 0;
  std::tie(given(pitch), bytes) = device::pitch_and_size(width, height);
  allocate<memory_kind::device>(p, pointer, bytes);
}

void allocate_box(process& p, cudaPitchedPtr* made, cudaExtent size) {
  std::size_t rows = 0;
  require(!__builtin_mul_overflow(size.height, size.depth, &rows), error::out_of_memory);
  given(made) = {nullptr, 0, size.width, size.height};
  allocate_pitched(p, &made->ptr, &made->pitch, size.width, rows);
}

template <error IfUnknown, memory_kind... Kinds>
void release(process& p, void* pointer) {
  p.current_context();
  if (pointer == nullptr) return;
  p.streams.forbid_strict_capture(this_thread.capture_mode);
  device::free_when_idle(p, pointer, {Kinds...}, IfUnknown);
}

void free_device(process& p, void* pointer) {
  release<error::invalid_value, memory_kind::device, memory_kind::managed>(p, pointer);
}

void register_host(process& p, void* pointer, std::size_t bytes) {
  device::register_host_memory(p, p.current_context(), pointer, bytes);
}

void get_device_pointer(process& p, void** on_device, void* on_host) {
  require(given(p.memory.find(std::bit_cast<machine::u64>(on_host))).is_host_visible());
  given(on_device) = on_host;
}

void get_room(process& p, std::size_t* free_bytes, std::size_t* total_bytes) {
  const machine::u64 total = p.model.memory_bytes();
  offer(free_bytes, total - p.memory.bytes_on(p.current_device()));
  offer(total_bytes, total);
}

}  // namespace

ENTRY("cudaMalloc", allocate<memory_kind::device>)
ENTRY("cudaMallocManaged", allocate<memory_kind::managed>)
ENTRY("cudaMallocHost", allocate<memory_kind::pinned>)
ENTRY("cudaHostAlloc", allocate<memory_kind::pinned>)
ENTRY("cudaMallocPitch", allocate_pitched)
ENTRY("cudaMalloc3D", allocate_box)
ENTRY("cudaFree", free_device)
ENTRY("cudaFreeHost", release<error::invalid_value, memory_kind::pinned>)
ENTRY("cudaHostRegister", register_host)
ENTRY("cudaHostUnregister", release<error::not_registered, memory_kind::registered>)
ENTRY("cudaHostGetDevicePointer", get_device_pointer)
ENTRY("cudaMemGetInfo", get_room)
ENTRY("cudaMemAdvise", accept_hint)
ENTRY("cudaMemAdvise_v2", accept_hint)
STREAM_ENTRY("cudaMemPrefetchAsync", accept_hint)
STREAM_ENTRY("cudaMemPrefetchAsync_v2", accept_hint)
STREAM_ENTRY("cudaStreamAttachMemAsync", accept_hint)

ENTRY("cuMemAlloc_v2", allocate<memory_kind::device>)
ENTRY("cuMemAllocManaged", allocate<memory_kind::managed>)
ENTRY("cuMemAllocHost_v2", allocate<memory_kind::pinned>)
ENTRY("cuMemHostAlloc", allocate<memory_kind::pinned>)
ENTRY("cuMemAllocPitch_v2", allocate_pitched)
ENTRY("cuMemFree_v2", free_device)
ENTRY("cuMemFreeHost", release<error::invalid_value, memory_kind::pinned>)
ENTRY("cuMemHostRegister_v2", register_host)
ENTRY("cuMemHostUnregister", release<error::not_registered, memory_kind::registered>)
ENTRY("cuMemHostGetDevicePointer_v2", get_device_pointer)
ENTRY("cuMemGetInfo_v2", get_room)
ENTRY("cuMemAdvise", accept_hint)
ENTRY("cuMemAdvise_v2", accept_hint)
STREAM_ENTRY("cuMemPrefetchAsync", accept_hint)
STREAM_ENTRY("cuMemPrefetchAsync_v2", accept_hint)
STREAM_ENTRY("cuStreamAttachMemAsync", accept_hint)

}  // namespace checker::api::allocation_calls
