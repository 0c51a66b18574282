// Asking what a pointer points to.
#include <fmt/core.h>

#include "api/entry.hpp"
#include "ptx/errors.hpp"

namespace checker::api::pointer_calls {
namespace {

using machine::allocation;
using machine::memory_kind;
using machine::u64;

// Field by field, because the record is shorter in CUDA 12.
void describe(process& p, cudaPointerAttributes* attributes, void* pointer) {
  const allocation* memory = p.memory.find(std::bit_cast<u64>(pointer));
  given(attributes).type = memory == nullptr                        ? cudaMemoryTypeUnregistered
                           : memory->kind() == memory_kind::managed ? cudaMemoryTypeManaged
                           : memory->is_host_visible()              ? cudaMemoryTypeHost
                                                                    : cudaMemoryTypeDevice;
  attributes->device = memory == nullptr ? CU_DEVICE_INVALID : std::max(memory->device(), 0);
  attributes->devicePointer = memory == nullptr ? nullptr : pointer;
  attributes->hostPointer = attributes->type == cudaMemoryTypeDevice ? nullptr : pointer;
}

/// `memory` is null for the host's ordinary memory.
void write_attribute(process& p, void* value, CUpointer_attribute attribute, const allocation* memory,
                     u64 address) {
  const auto answer = [&]<class T>(T result) { given(static_cast<T*>(value)) = result; };
  const bool is_known = memory != nullptr;
  const bool is_managed = is_known && memory->kind() == memory_kind::managed;
  const bool is_on_host = is_known && memory->is_host_visible();
  switch (attribute) {
    case CU_POINTER_ATTRIBUTE_CONTEXT: return answer(is_known ? handle_of(&p.owner_of(*memory)) : nullptr);
    case CU_POINTER_ATTRIBUTE_MEMORY_TYPE:
      return answer(!is_known ? 0
                              : int{is_on_host && !is_managed ? CU_MEMORYTYPE_HOST : CU_MEMORYTYPE_DEVICE});
    case CU_POINTER_ATTRIBUTE_DEVICE_POINTER: return answer(is_known ? address : 0);
    case CU_POINTER_ATTRIBUTE_HOST_POINTER: return answer(is_on_host || !is_known ? address : 0);
    case CU_POINTER_ATTRIBUTE_IS_MANAGED: return answer(int{is_managed});
    case CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL:
      return answer(is_known ? std::max(memory->device(), 0) : CU_DEVICE_INVALID);
    case CU_POINTER_ATTRIBUTE_BUFFER_ID:
    case CU_POINTER_ATTRIBUTE_RANGE_START_ADDR: return answer(is_known ? memory->address() : 0);
    case CU_POINTER_ATTRIBUTE_RANGE_SIZE: return answer(is_known ? memory->size() : 0);
    case CU_POINTER_ATTRIBUTE_MAPPED: return answer(int{is_known});
    default:
      throw refusal(
          fmt::format("attribute {} of a pointer is not simulated. Run that part on a GPU", int{attribute}));
  }
}

void get_attribute(process& p, void* value, CUpointer_attribute attribute, u64 address) {
  const allocation& memory = given(p.memory.find(address));
  require(attribute != CU_POINTER_ATTRIBUTE_HOST_POINTER || memory.is_host_visible());
  write_attribute(p, value, attribute, &memory, address);
}

void get_attributes(process& p, unsigned count, const CUpointer_attribute* attributes, void** values,
                    u64 address) {
  for (unsigned i = 0; i < count; ++i)
    write_attribute(p, (&given(values))[i], (&given(attributes))[i], p.memory.find(address), address);
}

void get_range(process& p, u64* start, std::size_t* bytes, u64 address) {
  p.current_context();
  const allocation* memory = p.memory.find(address);
  if (memory == nullptr) throw device::failure{error::not_found};
  offer(start, memory->address());
  offer(bytes, memory->size());
}

}  // namespace

ENTRY("cudaPointerGetAttributes", describe)

ENTRY("cuPointerGetAttribute", get_attribute)
ENTRY("cuPointerGetAttributes", get_attributes)
ENTRY("cuMemGetAddressRange_v2", get_range)

}  // namespace checker::api::pointer_calls
