// What a kernel that streams its weights needs to know of the device.
#pragma once

#include <warpwise/kernels/detail/launching.cuh>

namespace warpwise::kernels::detail {

/// Such a kernel has one block on every SM, and takes at most half its shared memory. The other half is for the next
/// kernel's block, which loads while this one ends.
struct streaming_device {
  int sms = 0;
  /// The dynamic shared memory that a block should take, and the most that it can.
  int usual_bytes = 0;
  int most_bytes = 0;
  bool has_tensor_maps = false;

  /// Asks about the current device.
  status find() {
    int device = 0, of_sm = 0, reserved = 0, major = 0;
    if (const status found = cudaGetDevice(&device); !found.ok()) return found;
    const status found =
        first_error({cudaDeviceGetAttribute(&sms, cudaDevAttrMultiProcessorCount, device),
                     cudaDeviceGetAttribute(&most_bytes, cudaDevAttrMaxSharedMemoryPerBlockOptin, device),
                     cudaDeviceGetAttribute(&of_sm, cudaDevAttrMaxSharedMemoryPerMultiprocessor, device),
                     cudaDeviceGetAttribute(&reserved, cudaDevAttrReservedSharedMemoryPerBlock, device),
                     cudaDeviceGetAttribute(&major, cudaDevAttrComputeCapabilityMajor, device)});
    has_tensor_maps = major >= 9;
    // The small kernels between two of these must fit as well. Half of a smaller SM is too little to keep memory busy.
    constexpr int least_useful_bytes = 110 << 10, small_blocks = 2;
    usual_bytes = min(max((of_sm - small_blocks * reserved) / 2 - reserved, least_useful_bytes), most_bytes);
    return found;
  }
};

}  // namespace warpwise::kernels::detail
