// Waiting for the current context, its settings, and peer access.
#include "api/entry.hpp"
#include "machine/instructions/control.hpp"

namespace checker::api::device_calls {
namespace {

std::size_t default_limit(int limit) {
  switch (limit) {
    case CU_LIMIT_PRINTF_FIFO_SIZE: return 1 << 20;
    case CU_LIMIT_MAX_L2_FETCH_GRANULARITY: return 64;
    default: return 0;
  }
}

void get_version(process&, int* version) { given(version) = cuda_version; }
void count_devices(process& p, int* count) { given(count) = p.model.devices; }

void synchronise_context(process& p, CUcontext handle) {
  device::context& which = p.context_of(handle);
  p.healthy(which.device);
  p.streams.forbid_any_capture(which);
  p.synchronise(which);
}

void synchronise(process& p) { synchronise_context(p, nullptr); }

void set_limit(process& p, int limit, std::size_t value) {
  device::context& own = p.current_context();
  if (limit == CU_LIMIT_STACK_SIZE) {
    require(value < machine::max_stack_bytes);
    own.settings.stack_bytes = machine::round_up(value, 16);
  } else if (limit == CU_LIMIT_MALLOC_HEAP_SIZE) {
    machine::device_heap& heap = p.engine.world.heaps[own.device];
    require(!heap.is_in_use, error::invalid_value, "a kernel that calls malloc or free has been launched");
    heap.resize(value);
  } else {
    own.settings.limits[limit] = value;
  }
}

void get_limit(process& p, std::size_t* value, int limit) {
  device::context& own = p.current_context();
  given(value) = limit == CU_LIMIT_STACK_SIZE ? own.settings.stack_bytes
                 : limit == CU_LIMIT_MALLOC_HEAP_SIZE
                     ? p.engine.world.heaps[own.device].size()
                     : own.settings.limits.try_emplace(limit, default_limit(limit)).first->second;
}

void set_cache(process& p, int cache) { p.current_context().settings.cache = cache; }
void get_cache(process& p, int* cache) { given(cache) = p.current_context().settings.cache; }

void can_access_peer(process& p, int* can, int device, int peer) {
  given(can) = p.valid_device(device) != p.valid_device(peer) ? 1 : 0;
}

void get_peer_attribute(process& p, int* value, int attribute, int device, int peer) {
  require(p.valid_device(device) != p.valid_device(peer), error::invalid_device);
  given(value) =
      attribute == cudaDevP2PAttrAccessSupported || attribute == cudaDevP2PAttrNativeAtomicSupported ? 1 : 0;
}

void enable_peer(process& p, int peer, unsigned flags) {
  require(flags == 0);
  require(p.valid_device(peer) != p.current_device(), error::invalid_device);
  require(p.peers.insert({p.current_device(), peer}).second, error::peer_already_enabled);
}

void disable_peer(process& p, int peer) {
  p.synchronise(p.after_all_on(p.current_device()));
  require(p.peers.erase({p.current_device(), p.valid_device(peer)}) != 0, error::peer_not_enabled);
}

void enable_peer_context(process& p, CUcontext peer, unsigned flags) {
  enable_peer(p, p.context_of(peer).device, flags);
}
void disable_peer_context(process& p, CUcontext peer) { disable_peer(p, p.context_of(peer).device); }

}  // namespace

ENTRY("cudaRuntimeGetVersion", get_version)
ENTRY("cudaDriverGetVersion", get_version)
ENTRY("cudaGetDeviceCount", count_devices)
ENTRY("cudaDeviceSynchronize", synchronise)
ENTRY("cudaThreadSynchronize", synchronise)
ENTRY("cudaDeviceSetLimit", set_limit)
ENTRY("cudaDeviceGetLimit", get_limit)
ENTRY("cudaDeviceSetCacheConfig", set_cache)
ENTRY("cudaDeviceGetCacheConfig", get_cache)
ENTRY("cudaDeviceSetSharedMemConfig", accept_hint)
ENTRY("cudaCtxResetPersistingL2Cache", accept_hint)
ENTRY("cudaProfilerStart", accept_hint)
ENTRY("cudaProfilerStop", accept_hint)
ENTRY("cudaDeviceCanAccessPeer", can_access_peer)
ENTRY("cudaDeviceGetP2PAttribute", get_peer_attribute)
ENTRY("cudaDeviceEnablePeerAccess", enable_peer)
ENTRY("cudaDeviceDisablePeerAccess", disable_peer)

ENTRY("cuDriverGetVersion", get_version)
ENTRY("cuDeviceGetCount", count_devices)
ENTRY("cuCtxSynchronize", synchronise)
ENTRY("cuCtxSynchronize_v2", synchronise_context)
ENTRY("cuCtxSetLimit", set_limit)
ENTRY("cuCtxGetLimit", get_limit)
ENTRY("cuCtxSetCacheConfig", set_cache)
ENTRY("cuCtxGetCacheConfig", get_cache)
ENTRY("cuCtxSetSharedMemConfig", accept_hint)
ENTRY("cuCtxResetPersistingL2Cache", accept_hint)
ENTRY("cuProfilerStart", accept_hint)
ENTRY("cuProfilerStop", accept_hint)
ENTRY("cuDeviceCanAccessPeer", can_access_peer)
ENTRY("cuDeviceGetP2PAttribute", get_peer_attribute)
ENTRY("cuCtxEnablePeerAccess", enable_peer_context)
ENTRY("cuCtxDisablePeerAccess", disable_peer_context)

}  // namespace checker::api::device_calls
