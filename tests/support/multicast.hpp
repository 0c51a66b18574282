// Memory on every device, and one more address at which multimem instructions reach it all.
#pragma once

#include <stdexcept>
#include <string>
#include <vector>

#include <cuda.h>
#include <cuda_runtime.h>

/// Calls a function of the driver without linking to it, and throws if that fails.
#define CALL_DRIVER(name, ...) test::call_driver<decltype(&name)>(#name, __VA_ARGS__)

namespace test {

template <class Function, class... Arguments>
void call_driver(const char* name, Arguments... arguments) {
  void* entry = nullptr;
  cudaGetDriverEntryPointByVersion(name, &entry, 12010, cudaEnableDefault, nullptr);
  const CUresult result =
      entry != nullptr ? reinterpret_cast<Function>(entry)(arguments...) : CUDA_ERROR_NOT_FOUND;
  if (result != CUDA_SUCCESS) throw std::runtime_error(name + (" gave " + std::to_string(result)));
}

/// It is never freed.
struct multicast_memory {
  static bool is_supported() {
    int devices = 0, supported = 0;
    cudaGetDeviceCount(&devices);
    CALL_DRIVER(cuDeviceGetAttribute, &supported, CU_DEVICE_ATTRIBUTE_MULTICAST_SUPPORTED, 0);
    return devices > 1 && supported != 0;
  }

  /// Each copy starts as zeros, and only its own device may use its address.
  multicast_memory() {
    int devices = 0;
    cudaGetDeviceCount(&devices);
    CUmulticastObjectProp properties{static_cast<unsigned>(devices), 0, 0, 0};
    CALL_DRIVER(cuMulticastGetGranularity, &bytes, &properties, CU_MULTICAST_GRANULARITY_MINIMUM);
    properties.size = bytes;
    CALL_DRIVER(cuMulticastCreate, &object, &properties);
    for (int device = 0; device < devices; ++device) CALL_DRIVER(cuMulticastAddDevice, object, device);
    for (int device = 0; device < devices; ++device) {
      cudaSetDevice(device);
      CUmemAllocationProp where{};
      where.type = CU_MEM_ALLOCATION_TYPE_PINNED;
      where.location = {CU_MEM_LOCATION_TYPE_DEVICE, device};
      CUmemGenericAllocationHandle memory = 0;
      CALL_DRIVER(cuMemCreate, &memory, bytes, &where, 0);
      copies.push_back(map(memory, device, device + 1));
      if (device % 2 == 0) CALL_DRIVER(cuMulticastBindMem, object, 0, memory, 0, bytes, 0);
      if (device % 2 != 0)
        CALL_DRIVER(cuMulticastBindAddr, object, 0, reinterpret_cast<CUdeviceptr>(copies.back()), bytes, 0);
      cudaMemset(copies.back(), 0, 4096);
      cudaDeviceSynchronize();
    }
    all = map(object, 0, devices);
    cudaSetDevice(0);
  }

  std::size_t bytes = 0;
  CUmemGenericAllocationHandle object = 0;
  std::vector<void*> copies;
  void* all = nullptr;

 private:
  void* map(CUmemGenericAllocationHandle handle, int first_user, int end) const {
    CUdeviceptr address = 0;
    CALL_DRIVER(cuMemAddressReserve, &address, bytes, 0, 0, 0);
    CALL_DRIVER(cuMemMap, address, bytes, 0, handle, 0);
    for (int device = first_user; device < end; ++device) {
      const CUmemAccessDesc access{{CU_MEM_LOCATION_TYPE_DEVICE, device}, CU_MEM_ACCESS_FLAGS_PROT_READWRITE};
      CALL_DRIVER(cuMemSetAccess, address, bytes, &access, 1);
    }
    // NOLINTNEXTLINE(performance-no-int-to-ptr): the driver's addresses are integers.
    return reinterpret_cast<void*>(address);
  }
};

}  // namespace test
