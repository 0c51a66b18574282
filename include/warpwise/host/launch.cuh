#pragma once

#include <cstddef>

#include <cuda_runtime.h>

#include <warpwise/host/status.cuh>

namespace warpwise {

/// What `launch` takes: the four values of `<<<...>>>`, and more.
struct launch_config {
  dim3 grid;   ///< In blocks.
  dim3 block;  ///< In threads.
  /// Any amount that the device has; past 48 KiB the kernel's limit is raised.
  std::size_t shared_bytes = 0;
  /// By default, the default stream.
  cudaStream_t stream = nullptr;
  /// The kernel calls `dependency_wait`, so it may start before the previous one in the stream has finished.
  bool dependent = false;
  /// Blocks in a cluster, at most 16. It divides the grid, and more than one needs sm_90.
  dim3 cluster = {1, 1, 1};
  /// All blocks are resident together, as `grid` needs. A grid that cannot be is refused.
  bool cooperative = false;
};

namespace detail {

constexpr unsigned long long volume(const dim3& size) { return 1ULL * size.x * size.y * size.z; }

/// What never changes about a kernel on a device.
struct alignas(8) compiled_kernel {
  int ptx_version;
  int static_shared_bytes;
};

/// A `launch_config` in the runtime's terms.
class native_launch {
 public:
  native_launch(const launch_config& config, const void* kernel)
      : config_(config),
        kernel_(kernel),
        native_{config.grid, config.block, config.shared_bytes, config.stream, attributes_, 0} {}
  native_launch(const native_launch&) = delete;
  native_launch& operator=(const native_launch&) = delete;

  const cudaLaunchConfig_t* get() const { return &native_; }

  /// Raises the kernel's limits where it must.
  status prepare() {
    if (!config_.dependent && !has_clusters() && config_.shared_bytes == 0) return {};
    cudaFuncAttributes compiled{};
    status result = cudaFuncGetAttributes(&compiled, kernel_);
    if (result.ok() && config_.shared_bytes > static_cast<std::size_t>(compiled.maxDynamicSharedSizeBytes))
      result = allow_shared_bytes(compiled.sharedSizeBytes);
    return result.ok() ? add_attributes(compiled.ptxVersion) : result;
  }

  /// The same for a kernel whose limit on shared memory nothing else lowers. It seldom needs to ask the runtime.
  status prepare(const compiled_kernel& compiled) {
    constexpr std::size_t usual_limit = 48 << 10;
    return compiled.static_shared_bytes + config_.shared_bytes > usual_limit
               ? prepare()
               : add_attributes(compiled.ptx_version);
  }

  status count_resident(int& blocks) const {
    if (has_clusters()) {
      const status result = cudaOccupancyMaxActiveClusters(&blocks, kernel_, &native_);
      blocks *= static_cast<int>(volume(config_.cluster));
      return result;
    }
    int device = 0, sms = 0;
    status result = cudaGetDevice(&device);
    if (result.ok()) result = cudaDeviceGetAttribute(&sms, cudaDevAttrMultiProcessorCount, device);
    if (result.ok())
      result = cudaOccupancyMaxActiveBlocksPerMultiprocessor(
          &blocks, kernel_, static_cast<int>(volume(config_.block)), config_.shared_bytes);
    blocks *= sms;
    return result;
  }

  status make_cooperative() {
    int room = 0;
    if (const status result = count_resident(room); !result.ok()) return result;
    if (volume(config_.grid) > static_cast<unsigned>(room)) {
      return {cudaErrorCooperativeLaunchTooLarge,
              "the grid's blocks cannot all be resident together; resident_blocks says how many can"};
    }
    add(cudaLaunchAttributeCooperative).cooperative = 1;
    return {};
  }

 private:
  bool has_clusters() const { return volume(config_.cluster) != 1; }

  status add_attributes(int ptx_version) {
    // What counts is the target that the kernel was compiled for: older PTX run on sm_90 has no wait in it.
    if (config_.dependent && ptx_version >= 90)
      add(cudaLaunchAttributeProgrammaticStreamSerialization).programmaticStreamSerializationAllowed = 1;
    if (!has_clusters()) return {};
    if (ptx_version < 90) return {cudaErrorNotSupported, "clusters need a kernel built for sm_90 or later"};
    add(cudaLaunchAttributeClusterDimension).clusterDim = {config_.cluster.x, config_.cluster.y,
                                                           config_.cluster.z};
    constexpr int portable_cluster_size = 8;
    return volume(config_.cluster) > portable_cluster_size
               ? cudaFuncSetAttribute(kernel_, cudaFuncAttributeNonPortableClusterSizeAllowed, 1)
               : cudaSuccess;
  }

  cudaLaunchAttributeValue& add(cudaLaunchAttributeID id) {
    attributes_[native_.numAttrs].id = id;
    return attributes_[native_.numAttrs++].val;
  }

  /// Allows all that there is, so that no host thread lowers the limit under another's launch.
  status allow_shared_bytes(std::size_t static_bytes) const {
    int device = 0, room = 0;
    status result = cudaGetDevice(&device);
    if (result.ok()) result = cudaDeviceGetAttribute(&room, cudaDevAttrMaxSharedMemoryPerBlockOptin, device);
    if (!result.ok()) return result;
    room -= static_cast<int>(static_bytes);
    const int wanted = config_.shared_bytes < (1U << 30) ? static_cast<int>(config_.shared_bytes) : 1 << 30;
    const cudaError_t error = cudaFuncSetAttribute(kernel_, cudaFuncAttributeMaxDynamicSharedMemorySize,
                                                   wanted > room ? wanted : room);
    return error == cudaErrorInvalidValue
               ? invalid_argument("a block cannot have that much shared memory on this device")
               : status(error);
  }

  const launch_config& config_;
  const void* kernel_;
  cudaLaunchAttribute attributes_[3] = {};
  cudaLaunchConfig_t native_;
};

template <class... Parameters, class... Arguments>
status launch_compiled(const launch_config& config, const compiled_kernel& compiled,
                       void (*kernel)(Parameters...), const Arguments&... arguments) {
  native_launch native(config, reinterpret_cast<const void*>(kernel));
  const status result = native.prepare(compiled);
  return result.ok() ? status(cudaLaunchKernelEx(native.get(), kernel, arguments...)) : result;
}

}  // namespace detail

/// Launches `kernel`. Allocates nothing, never synchronises, and works in graph capture.
template <class... Parameters, class... Arguments>
status launch(const launch_config& config, void (*kernel)(Parameters...), const Arguments&... arguments) {
  detail::native_launch native(config, reinterpret_cast<const void*>(kernel));
  status result = native.prepare();
  if (result.ok() && config.cooperative) result = native.make_cooperative();
  return result.ok() ? status(cudaLaunchKernelEx(native.get(), kernel, arguments...)) : result;
}

/// Sets `blocks` to how many of this shape the current device can hold at once. The grid is ignored.
template <class... Parameters>
status resident_blocks(int& blocks, launch_config config, void (*kernel)(Parameters...)) {
  config.grid = config.cluster;
  detail::native_launch native(config, reinterpret_cast<const void*>(kernel));
  const status result = native.prepare();
  return result.ok() ? native.count_resident(blocks) : result;
}

}  // namespace warpwise
