// Allocating and freeing in a stream's order.
#include "api/entry.hpp"

namespace checker::api::pool_calls {
namespace {

void allocate_from(process& p, void** pointer, std::size_t bytes, CUmemoryPool pool, CUstream on) {
  const device::stream_ptr in = p.stream_of(on);
  given(pointer) = nullptr;
  *pointer = p.pools.at(pool)->allocate(p, *in, bytes);
}

void allocate(process& p, void** pointer, std::size_t bytes, CUstream on) {
  allocate_from(p, pointer, bytes, p.state_of(p.stream_of(on)->device()).current_pool, on);
}

void release(process& p, void* pointer, CUstream handle) {
  const device::stream_ptr on = p.stream_of(handle);
  if (pointer != nullptr) device::free_in_order(p, *on, pointer);
}

void get_default(process& p, CUmemoryPool* pool, int device) {
  given(pool) = p.state_of(device).default_pool;
}
void get_current(process& p, CUmemoryPool* pool, int device) {
  given(pool) = p.state_of(device).current_pool;
}

void set_current(process& p, int device, CUmemoryPool pool) {
  require(p.pools.at(pool)->device == p.valid_device(device));
  p.state_of(device).current_pool = pool;
}

void create(process& p, CUmemoryPool* pool, const CUmemPoolProps* properties) {
  require(given(properties).location.type == CU_MEM_LOCATION_TYPE_DEVICE, error::not_supported);
  given(pool) = p.pools.add(
      std::make_shared<device::memory_pool>(device::memory_pool{p.valid_device(properties->location.id)}));
}

void destroy(process& p, CUmemoryPool pool) {
  process::device_state& state = p.state_of(p.pools.at(pool)->device);
  require(pool != state.default_pool);
  if (state.current_pool == pool) state.current_pool = state.default_pool;
  p.pools.remove(pool);
}

bool is_reuse_switch(CUmemPool_attribute attribute) {
  return attribute >= CU_MEMPOOL_ATTR_REUSE_FOLLOW_EVENT_DEPENDENCIES &&
         attribute < CU_MEMPOOL_ATTR_RELEASE_THRESHOLD;
}

bool is_high_mark(CUmemPool_attribute attribute) {
  return attribute == CU_MEMPOOL_ATTR_RESERVED_MEM_HIGH || attribute == CU_MEMPOOL_ATTR_USED_MEM_HIGH;
}

void set_attribute(process& p, CUmemoryPool handle, CUmemPool_attribute attribute, const void* value) {
  device::memory_pool& pool = *p.pools.at(handle);
  if (is_reuse_switch(attribute)) {
    pool.settings[attribute] = given(static_cast<const int*>(value)) != 0 ? 1 : 0;
    return;
  }
  const machine::u64 amount = given(static_cast<const machine::u64*>(value));
  if (attribute == CU_MEMPOOL_ATTR_RELEASE_THRESHOLD) {
    pool.settings[attribute] = amount;
  } else {
    require(is_high_mark(attribute) && amount == 0);
    pool.usage->highest = pool.usage->now;
  }
}

void get_attribute(process& p, CUmemoryPool handle, CUmemPool_attribute attribute, void* value) {
  device::memory_pool& pool = *p.pools.at(handle);
  if (is_reuse_switch(attribute)) {
    given(static_cast<int*>(value)) = static_cast<int>(pool.settings.try_emplace(attribute, 1).first->second);
    return;
  }
  require(attribute >= CU_MEMPOOL_ATTR_RELEASE_THRESHOLD && attribute <= CU_MEMPOOL_ATTR_USED_MEM_HIGH);
  given(static_cast<machine::u64*>(value)) = attribute == CU_MEMPOOL_ATTR_RELEASE_THRESHOLD
                                                 ? pool.settings[attribute]
                                             : is_high_mark(attribute) ? pool.usage->highest
                                                                       : pool.usage->now;
}

void trim(process& p, CUmemoryPool pool) { p.pools.at(pool); }

}  // namespace

STREAM_ENTRY("cudaMallocAsync", allocate)
STREAM_ENTRY("cudaMallocFromPoolAsync", allocate_from)
STREAM_ENTRY("cudaFreeAsync", release)
ENTRY("cudaDeviceGetDefaultMemPool", get_default)
ENTRY("cudaDeviceGetMemPool", get_current)
ENTRY("cudaDeviceSetMemPool", set_current)
ENTRY("cudaMemPoolCreate", create)
ENTRY("cudaMemPoolDestroy", destroy)
ENTRY("cudaMemPoolSetAttribute", set_attribute)
ENTRY("cudaMemPoolGetAttribute", get_attribute)
ENTRY("cudaMemPoolTrimTo", trim)

STREAM_ENTRY("cuMemAllocAsync", allocate)
STREAM_ENTRY("cuMemAllocFromPoolAsync", allocate_from)
STREAM_ENTRY("cuMemFreeAsync", release)
ENTRY("cuDeviceGetDefaultMemPool", get_default)
ENTRY("cuDeviceGetMemPool", get_current)
ENTRY("cuDeviceSetMemPool", set_current)
ENTRY("cuMemPoolCreate", create)
ENTRY("cuMemPoolDestroy", destroy)
ENTRY("cuMemPoolSetAttribute", set_attribute)
ENTRY("cuMemPoolGetAttribute", get_attribute)
ENTRY("cuMemPoolTrimTo", trim)

}  // namespace checker::api::pool_calls
