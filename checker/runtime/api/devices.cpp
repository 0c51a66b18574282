// Choosing, resetting and waiting for devices, their settings, and peer access.
#include "runtime/state.hpp"

using namespace checker::runtime;

namespace {

std::size_t default_limit(cudaLimit limit) {
  switch (limit) {
    case cudaLimitStackSize: return 1 << 10;
    case cudaLimitPrintfFifoSize: return 1 << 20;
    case cudaLimitMallocHeapSize: return 8 << 20;
    case cudaLimitMaxL2FetchGranularity: return 64;
    default: return 0;
  }
}

device_settings& settings_of(state& s) { return s.devices[s.current_device()]; }

}  // namespace

RUNTIME_ENTRY cudaError_t cudaRuntimeGetVersion(int* version) {
  return api_call([&](state&) { given(version) = 13000; });
}
RUNTIME_ALIAS(cudaDriverGetVersion, cudaRuntimeGetVersion)

RUNTIME_ENTRY cudaError_t cudaGetDeviceCount(int* count) {
  return api_call([&](state& s) { given(count) = s.model.devices; });
}

RUNTIME_ENTRY cudaError_t cudaGetDevice(int* device) {
  return api_call([&](state&) { given(device) = this_thread.device; });
}

RUNTIME_ENTRY cudaError_t cudaSetDevice(int device) {
  return api_call([&](state& s) { this_thread.device = s.valid_device(device); });
}

RUNTIME_ENTRY cudaError_t cudaInitDevice(int device) {
  return api_call([&](state& s) { s.valid_device(device); });
}

RUNTIME_ENTRY cudaError_t cudaDeviceSynchronize() {
  return api_call([](state& s) {
    s.streams.forbid_any_capture(s.current_device());
    s.synchronise_device(s.current_device());
  });
}
RUNTIME_ALIAS(cudaThreadSynchronize, cudaDeviceSynchronize)

RUNTIME_ENTRY cudaError_t cudaDeviceReset() {
  // The kernels run first; that one has failed is no error of the reset.
  const cudaError_t earlier = this_thread.last_error;
  api_call([](state& s) { s.synchronise_device(this_thread.device); });
  this_thread.last_error = earlier;
  return api_call([](state& s) {
    const int device = this_thread.device;
    s.streams.forbid_any_capture(device);
    s.driver.work.sticky_error(device) = cudaSuccess;
    s.code.forget_device(device);
    s.memory.release_device(device);
    s.devices.erase(device);
    std::erase_if(s.context.peers,
                  [&](const auto& pair) { return pair.first == device || pair.second == device; });
  });
}

RUNTIME_ENTRY cudaError_t cudaSetDeviceFlags(unsigned flags) {
  return api_call([&](state& s) { settings_of(s).flags = flags; });
}

RUNTIME_ENTRY cudaError_t cudaGetDeviceFlags(unsigned* flags) {
  return api_call([&](state& s) { given(flags) = settings_of(s).flags | cudaDeviceMapHost; });
}

RUNTIME_ENTRY cudaError_t cudaDeviceSetLimit(cudaLimit limit, std::size_t value) {
  return api_call([&](state& s) { settings_of(s).limits[limit] = value; });
}

RUNTIME_ENTRY cudaError_t cudaDeviceGetLimit(std::size_t* value, cudaLimit limit) {
  return api_call([&](state& s) {
    given(value) = settings_of(s).limits.try_emplace(limit, default_limit(limit)).first->second;
  });
}

RUNTIME_ENTRY cudaError_t cudaDeviceSetCacheConfig(cudaFuncCache cache) {
  return api_call([&](state& s) { settings_of(s).cache = cache; });
}

RUNTIME_ENTRY cudaError_t cudaDeviceGetCacheConfig(cudaFuncCache* cache) {
  return api_call([&](state& s) { given(cache) = settings_of(s).cache; });
}

RUNTIME_ENTRY cudaError_t cudaDeviceSetSharedMemConfig() { return accept_hint(); }
RUNTIME_ENTRY cudaError_t cudaCtxResetPersistingL2Cache() { return accept_hint(); }
RUNTIME_ENTRY cudaError_t cudaProfilerStart() { return accept_hint(); }
RUNTIME_ENTRY cudaError_t cudaProfilerStop() { return accept_hint(); }

RUNTIME_ENTRY cudaError_t cudaDeviceCanAccessPeer(int* can, int device, int peer) {
  return api_call([&](state& s) { given(can) = s.valid_device(device) != s.valid_device(peer) ? 1 : 0; });
}

RUNTIME_ENTRY cudaError_t cudaDeviceGetP2PAttribute(int* value, cudaDeviceP2PAttr attribute, int device,
                                                    int peer) {
  return api_call([&](state& s) {
    require(s.valid_device(device) != s.valid_device(peer), cudaErrorInvalidDevice);
    given(value) =
        attribute == cudaDevP2PAttrAccessSupported || attribute == cudaDevP2PAttrNativeAtomicSupported ? 1
                                                                                                       : 0;
  });
}

RUNTIME_ENTRY cudaError_t cudaDeviceEnablePeerAccess(int peer, unsigned flags) {
  return api_call([&](state& s) {
    require(flags == 0);
    require(s.valid_device(peer) != s.current_device(), cudaErrorInvalidDevice);
    require(s.context.peers.insert({s.current_device(), peer}).second, cudaErrorPeerAccessAlreadyEnabled);
  });
}

RUNTIME_ENTRY cudaError_t cudaDeviceDisablePeerAccess(int peer) {
  return api_call([&](state& s) {
    s.synchronise_device(s.current_device());
    require(s.context.peers.erase({s.current_device(), s.valid_device(peer)}) != 0,
            cudaErrorPeerAccessNotEnabled);
  });
}
