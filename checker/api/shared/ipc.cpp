// CUDA IPC, for allocations and events.
#include <cstring>

#include "api/entry.hpp"
#include "device/processes/ipc_events.hpp"

namespace checker::api::ipc_calls {
namespace {

using machine::u64;

/// Both kinds of handle, in both interfaces, are such bytes.
using handle_bytes = CUipcMemHandle;

handle_bytes bytes_of(const device::peer_handle& handle) {
  handle_bytes bytes{};
  std::memcpy(&bytes, &handle, sizeof handle);
  return bytes;
}

device::peer_handle handle_in(const handle_bytes& bytes) {
  device::peer_handle handle{};
  std::memcpy(&handle, &bytes, sizeof handle);
  return handle;
}

void export_memory(process& p, handle_bytes* handle, u64 address) {
  p.current_context();
  given(handle) = bytes_of(p.ipc.export_at(address));
}

void open_memory(process& p, u64* address, handle_bytes handle, unsigned flags) {
  require(address != nullptr && (flags & ~CU_IPC_MEM_LAZY_ENABLE_PEER_ACCESS) == 0);
  *address = p.ipc.open(p.current_context(), handle_in(handle), flags != 0);
}

void close_memory(process& p, u64 address) { p.ipc.close(address); }

void export_event(process& p, handle_bytes* handle, CUevent which) {
  given(handle) = bytes_of(device::export_event(p, *p.events.at(which)));
}

void open_event(process& p, CUevent* opened, handle_bytes handle) {
  given(opened) = p.events.add(device::open_event(p, p.current_device(), handle_in(handle)));
}

}  // namespace

ENTRY("cudaIpcGetMemHandle", export_memory)
ENTRY("cudaIpcOpenMemHandle", open_memory)
ENTRY("cudaIpcCloseMemHandle", close_memory)
ENTRY("cudaIpcGetEventHandle", export_event)
ENTRY("cudaIpcOpenEventHandle", open_event)

ENTRY("cuIpcGetMemHandle", export_memory)
ENTRY("cuIpcOpenMemHandle", open_memory)
ENTRY("cuIpcOpenMemHandle_v2", open_memory)
ENTRY("cuIpcCloseMemHandle", close_memory)
ENTRY("cuIpcGetEventHandle", export_event)
ENTRY("cuIpcOpenEventHandle", open_event)

}  // namespace checker::api::ipc_calls
