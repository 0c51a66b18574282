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
  /// An SM's shared memory, and what each block takes of it beside its own.
  int sm_bytes = 0;
  int reserved_bytes = 0;
  bool has_tensor_maps = false;

  /// Asks about the current device.
  status find() {
    int device = 0, major = 0;
    if (const status found = cudaGetDevice(&device); !found.ok()) return found;
    const status found =
        first_error({cudaDeviceGetAttribute(&sms, cudaDevAttrMultiProcessorCount, device),
                     cudaDeviceGetAttribute(&most_bytes, cudaDevAttrMaxSharedMemoryPerBlockOptin, device),
                     cudaDeviceGetAttribute(&sm_bytes, cudaDevAttrMaxSharedMemoryPerMultiprocessor, device),
                     cudaDeviceGetAttribute(&reserved_bytes, cudaDevAttrReservedSharedMemoryPerBlock, device),
                     cudaDeviceGetAttribute(&major, cudaDevAttrComputeCapabilityMajor, device)});
    has_tensor_maps = major >= 9;
    // The small kernels between two of these must fit as well. Half of a smaller SM is too little to keep memory busy.
    constexpr int least_useful_bytes = 110 << 10, small_blocks = 2;
    const int beside_another = sm_bytes - bytes_for_at_most(1) - (2 + small_blocks) * reserved_bytes;
    usual_bytes = min(max(beside_another, least_useful_bytes), most_bytes);
    return found;
  }

  /// The least dynamic shared memory with which an SM takes no more than so many of a kernel's blocks. Blocks that start early go wherever
  /// there is room first, so without this some SMs get several, and others none.
  int bytes_for_at_most(int blocks) const {
    constexpr int unit = 256;
    return min((sm_bytes / (blocks + 1) / unit + 1) * unit - reserved_bytes, most_bytes);
  }
};

}  // namespace warpwise::kernels::detail
