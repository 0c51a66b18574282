#pragma once

#include <cstddef>

#include <cuda_runtime.h>

#include <warpwise/host/status.cuh>

namespace warpwise {

struct launch_config {
  dim3 grid;
  dim3 block;
  std::size_t shared_bytes = 0;
  cudaStream_t stream = nullptr;
  /// The kernel calls `dependency_wait`, so it may start before the previous one in the stream has finished.
  bool dependent = false;
};

/// Launches `kernel`. Allocates nothing, never synchronises, and works in graph capture.
template <class... Parameters, class... Arguments>
status launch(const launch_config& config, void (*kernel)(Parameters...), const Arguments&... arguments) {
  cudaLaunchAttribute overlap{};
  overlap.id = cudaLaunchAttributeProgrammaticStreamSerialization;
  overlap.val.programmaticStreamSerializationAllowed = 1;
  cudaLaunchConfig_t native{config.grid, config.block, config.shared_bytes, config.stream, &overlap, 0};

  if (config.dependent) {
    // What counts is the target that the kernel was compiled for: older PTX run on sm_90 has no wait in it.
    cudaFuncAttributes compiled{};
    if (const status result = cudaFuncGetAttributes(&compiled, kernel); !result.ok()) return result;
    if (compiled.ptxVersion >= 90) native.numAttrs = 1;
  }
  return cudaLaunchKernelEx(&native, kernel, arguments...);
}

}  // namespace warpwise
