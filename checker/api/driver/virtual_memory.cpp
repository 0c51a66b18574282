#include "api/entry.hpp"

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
  *handle = p.physical_handles.add(p.mappings.create(bytes, device_at(p, properties->location)));
}

void release(process& p, CUmemGenericAllocationHandle handle) { p.physical_handles.remove(handle); }

void retain(process& p, CUmemGenericAllocationHandle* handle, u64 address) {
  given(handle) = p.physical_handles.add(p.mappings.mapped_at(address));
}

void describe(process& p, CUmemAllocationProp* properties, CUmemGenericAllocationHandle handle) {
  given(properties) = {};
  properties->type = CU_MEM_ALLOCATION_TYPE_PINNED;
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
ENTRY("cuMemRelease", release)
ENTRY("cuMemRetainAllocationHandle", retain)
ENTRY("cuMemGetAllocationPropertiesFromHandle", describe)
ENTRY("cuMemMap", map)
ENTRY("cuMemUnmap", unmap)
ENTRY("cuMemSetAccess", set_access)
ENTRY("cuMemGetAccess", get_access)

}  // namespace checker::api::virtual_memory_calls
