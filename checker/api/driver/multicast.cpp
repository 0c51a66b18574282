#include <algorithm>

#include <fmt/core.h>

#include "api/entry.hpp"

namespace checker::api::multicast_calls {
namespace {

using device::virtual_memory;
using machine::u64;

device::multicast_team& team_of(process& p, CUmemGenericAllocationHandle handle) {
  device::shared_store* object = p.physical_handles.at(handle)->shared;
  if (object == nullptr || !object->team) throw device::failure{error::invalid_value};
  return *object->team;
}

void get_granularity(process& p, std::size_t* bytes, const CUmulticastObjectProp*) {
  require(p.model.has_multicast(), error::not_supported);
  given(bytes) = virtual_memory::granularity;
}

void create(process& p, CUmemGenericAllocationHandle* handle, const CUmulticastObjectProp* properties) {
  require(p.model.has_multicast(), error::not_supported);
  require(handle != nullptr && given(properties).numDevices >= 1 && properties->flags == 0);
  const int device = this_thread.context() != nullptr ? this_thread.context()->device : 0;
  const auto object = p.mappings.create(properties->size, device);
  object->handle_types = properties->handleTypes;
  p.join_peers(device);
  p.mappings.share(*object).team = {properties->numDevices};
  *handle = p.physical_handles.add(object);
}

void add_device(process& p, CUmemGenericAllocationHandle handle, int device) {
  device::multicast_team& team = team_of(p, handle);
  require(team.bindings.size() < team.size && team.bindings.try_emplace(p.number_of(device)).second);
}

void bind(process& p, CUmemGenericAllocationHandle handle, u64 offset,
          const std::shared_ptr<device::physical_memory>& memory, u64 memory_offset, u64 bytes) {
  device::multicast_team& team = team_of(p, handle);
  p.wait_for_peers(
      memory->store->device(), "cuMulticastBindMem", [&team] { return team.bindings.size() == team.size; },
      [&team] {
        return fmt::format("waits for {} more devices to be added", team.size - team.bindings.size());
      });
  device::shared_store& store = p.mappings.share(*memory);
  const auto own = team.bindings.find(store.device_number);
  require(own != team.bindings.end() && !store.team && bytes != 0 &&
          (offset | memory_offset | bytes) % virtual_memory::granularity == 0 &&
          p.physical_handles.at(handle)->store->holds(offset, bytes) &&
          memory->store->holds(memory_offset, bytes));
  require(std::ranges::none_of(own->second, [&](const auto& each) {
    return each.offset < offset + bytes && offset < each.offset + each.bytes;
  }));
  // Other processes may reach it through the object at any time, so its bytes stay until the run ends.
  ++store.users;
  own->second.push_back({offset, bytes, &store, memory_offset});
}

void bind_memory(process& p, CUmemGenericAllocationHandle handle, u64 offset,
                 CUmemGenericAllocationHandle memory, u64 memory_offset, u64 bytes) {
  bind(p, handle, offset, p.physical_handles.at(memory), memory_offset, bytes);
}

void bind_address(process& p, CUmemGenericAllocationHandle handle, u64 offset, u64 address, u64 bytes) {
  const auto& memory = p.mappings.mapped_at(address);
  bind(p, handle, offset, memory, p.mappings.offset_in_mapping(address), bytes);
}

// From CUDA 13.1 on, the caller names the device, which must be the memory's.

void bind_memory_of(process& p, CUmemGenericAllocationHandle handle, int device, u64 offset,
                    CUmemGenericAllocationHandle memory, u64 memory_offset, u64 bytes) {
  require(p.physical_handles.at(memory)->store->device() == p.valid_device(device));
  bind_memory(p, handle, offset, memory, memory_offset, bytes);
}

void bind_address_of(process& p, CUmemGenericAllocationHandle handle, int device, u64 offset, u64 address,
                     u64 bytes) {
  require(p.mappings.mapped_at(address)->store->device() == p.valid_device(device));
  bind_address(p, handle, offset, address, bytes);
}

void unbind(process& p, CUmemGenericAllocationHandle handle, int device, u64 offset, u64 bytes) {
  device::multicast_team& team = team_of(p, handle);
  const auto own = team.bindings.find(p.number_of(device));
  require(own != team.bindings.end() && std::erase_if(own->second, [&](const auto& each) {
                                          return each.offset == offset && each.bytes == bytes;
                                        }) != 0);
}

}  // namespace

ENTRY("cuMulticastGetGranularity", get_granularity)
ENTRY("cuMulticastCreate", create)
ENTRY("cuMulticastAddDevice", add_device)
ENTRY("cuMulticastBindMem", bind_memory)
ENTRY("cuMulticastBindAddr", bind_address)
ENTRY("cuMulticastBindMem_v2", bind_memory_of)
ENTRY("cuMulticastBindAddr_v2", bind_address_of)
ENTRY("cuMulticastUnbind", unbind)

}  // namespace checker::api::multicast_calls
