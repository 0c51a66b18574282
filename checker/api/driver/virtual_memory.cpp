#include <sys/mman.h>
#include <unistd.h>

#include "api/entry.hpp"
#include "device/processes/handles.hpp"

namespace checker::api::virtual_memory_calls {
namespace {

using machine::u64;

int device_at(process& p, const CUmemLocation& location) {
  require(location.type == CU_MEM_LOCATION_TYPE_DEVICE, error::not_supported);
  return p.valid_device(location.id);
}

void get_granularity(process& p, std::size_t* bytes, const CUmemAllocationProp* properties) {
  device_at(p, given(properties).location);
  given(bytes) = device::virtual_memory::granularity;
}

/// The address that the caller would like is only a hint.
void reserve(process& p, u64* address, std::size_t bytes, std::size_t alignment, u64, u64 flags) {
  require(address != nullptr && flags == 0);
  *address = p.mappings.reserve(bytes, alignment);
}

void unreserve(process& p, u64 address, std::size_t bytes) { p.mappings.unreserve(address, bytes); }

void create(process& p, CUmemGenericAllocationHandle* handle, std::size_t bytes,
            const CUmemAllocationProp* properties, u64 flags) {
  require(handle != nullptr && flags == 0 && given(properties).type == CU_MEM_ALLOCATION_TYPE_PINNED);
  require((properties->requestedHandleTypes & ~CU_MEM_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR) == 0,
          error::not_supported, "the simulated devices share memory only by file descriptors");
  const auto made = p.mappings.create(bytes, device_at(p, properties->location));
  made->handle_types = properties->requestedHandleTypes;
  *handle = p.physical_handles.add(made);
}

void export_file(process& p, int* file, CUmemGenericAllocationHandle handle, CUmemAllocationHandleType type,
                 u64 flags) {
  const std::shared_ptr<device::physical_memory> memory = p.physical_handles.at(handle);
  require(file != nullptr && flags == 0 && type == CU_MEM_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR &&
          (memory->handle_types & type) != 0);
  device::peer_group& peers = p.join_peers(memory->store->device());
  device::shared_store& store = p.mappings.share(*memory);
  // The file is a user too. Nothing tells when its last copy is closed, so the bytes stay until the run ends.
  ++store.users;
  const device::peer_handle contents =
      device::export_handle(peers, device::peer_handle::kinds::physical_memory, &store);
  *file = memfd_create("warpwise_shareable_handle", MFD_CLOEXEC);
  require(write(*file, &contents, sizeof contents) == sizeof contents, error::out_of_memory);
}

void import_file(process& p, CUmemGenericAllocationHandle* handle, std::intptr_t file,
                 CUmemAllocationHandleType type) {
  require(type == CU_MEM_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR, error::not_supported);
  device::peer_handle contents{};
  require(handle != nullptr &&
          pread(static_cast<int>(file), &contents, sizeof contents, 0) == sizeof contents);
  const int device = this_thread.context() != nullptr ? this_thread.context()->device : 0;
  void* const store =
      device::import_handle(p.join_peers(device), device::peer_handle::kinds::physical_memory, contents);
  const auto imported = p.mappings.import(*static_cast<device::shared_store*>(store), device);
  imported->handle_types = type;
  *handle = p.physical_handles.add(imported);
}

void release(process& p, CUmemGenericAllocationHandle handle) { p.physical_handles.remove(handle); }

void retain(process& p, CUmemGenericAllocationHandle* handle, u64 address) {
  given(handle) = p.physical_handles.add(p.mappings.mapped_at(address));
}

void describe(process& p, CUmemAllocationProp* properties, CUmemGenericAllocationHandle handle) {
  given(properties) = {};
  properties->type = CU_MEM_ALLOCATION_TYPE_PINNED;
  properties->requestedHandleTypes =
      static_cast<CUmemAllocationHandleType>(p.physical_handles.at(handle)->handle_types);
  properties->location = {CU_MEM_LOCATION_TYPE_DEVICE, p.physical_handles.at(handle)->store->device()};
}

void map(process& p, u64 address, std::size_t bytes, std::size_t offset, CUmemGenericAllocationHandle handle,
         u64 flags) {
  require(flags == 0);
  require(offset == 0, error::not_supported);
  p.mappings.map(address, bytes, p.physical_handles.at(handle));
}

void unmap(process& p, u64 address, std::size_t bytes) { p.mappings.unmap(address, bytes); }

void set_access(process& p, u64 address, std::size_t bytes, const CUmemAccessDesc* rights,
                std::size_t count) {
  for (const CUmemAccessDesc& each : std::span(&given(rights), count)) {
    p.mappings.set_access(address, bytes, device_at(p, each.location),
                          each.flags != CU_MEM_ACCESS_FLAGS_PROT_NONE,
                          each.flags == CU_MEM_ACCESS_FLAGS_PROT_READWRITE);
  }
}

void get_access(process& p, u64* flags, const CUmemLocation* location, u64 address) {
  const machine::access_rights rights = p.mappings.access_at(address);
  const int device = device_at(p, given(location));
  given(flags) = rights.writers[device]   ? CU_MEM_ACCESS_FLAGS_PROT_READWRITE
                 : rights.readers[device] ? CU_MEM_ACCESS_FLAGS_PROT_READ
                                          : CU_MEM_ACCESS_FLAGS_PROT_NONE;
}

}  // namespace

ENTRY("cuMemGetAllocationGranularity", get_granularity)
ENTRY("cuMemAddressReserve", reserve)
ENTRY("cuMemAddressFree", unreserve)
ENTRY("cuMemCreate", create)
ENTRY("cuMemExportToShareableHandle", export_file)
ENTRY("cuMemImportFromShareableHandle", import_file)
ENTRY("cuMemRelease", release)
ENTRY("cuMemRetainAllocationHandle", retain)
ENTRY("cuMemGetAllocationPropertiesFromHandle", describe)
ENTRY("cuMemMap", map)
ENTRY("cuMemUnmap", unmap)
ENTRY("cuMemSetAccess", set_access)
ENTRY("cuMemGetAccess", get_access)

}  // namespace checker::api::virtual_memory_calls
