#pragma once

#include <cuda_runtime.h>
#include <gtest/gtest.h>

#define EXPECT_OK(call) EXPECT_EQ(call, cudaSuccess)

/// The call must also leave its error as the last one, which this clears.
#define EXPECT_FAILS(call, code) \
  EXPECT_EQ(call, code);         \
  EXPECT_EQ(cudaGetLastError(), code)

namespace test {

class stream {
 public:
  explicit stream(unsigned flags = cudaStreamNonBlocking) {
    EXPECT_OK(cudaStreamCreateWithFlags(&handle_, flags));
  }
  stream(const stream&) = delete;
  stream& operator=(const stream&) = delete;
  ~stream() { cudaStreamDestroy(handle_); }
  operator cudaStream_t() const { return handle_; }

 private:
  cudaStream_t handle_ = nullptr;
};

/// Captures what `queue(stream)` queues, and runs it that many times.
template <class Queue>
void replay(int times, Queue queue) {
  const stream on;
  cudaGraph_t graph = nullptr;
  cudaGraphExec_t runnable = nullptr;
  // The stream does not wait for the copies that prepared its input.
  EXPECT_OK(cudaDeviceSynchronize());
  EXPECT_OK(cudaStreamBeginCapture(on, cudaStreamCaptureModeGlobal));
  queue(on);
  EXPECT_OK(cudaStreamEndCapture(on, &graph));
  EXPECT_OK(cudaGraphInstantiate(&runnable, graph, 0));
  for (int i = 0; i < times; ++i) EXPECT_OK(cudaGraphLaunch(runnable, on));
  EXPECT_OK(cudaStreamSynchronize(on));
  EXPECT_OK(cudaGraphExecDestroy(runnable));
  EXPECT_OK(cudaGraphDestroy(graph));
}

inline int device_attribute(cudaDeviceAttr which) {
  int value = 0;
  EXPECT_OK(cudaDeviceGetAttribute(&value, which, 0));
  return value;
}

/// In blocks, on a device that has clusters.
inline int largest_cluster() { return device_attribute(cudaDevAttrComputeCapabilityMajor) == 12 ? 8 : 16; }

/// The target of the code that runs, such as 90.
template <class Kernel>
int target_of(Kernel kernel) {
  cudaFuncAttributes attributes{};
  EXPECT_OK(cudaFuncGetAttributes(&attributes, kernel));
  return attributes.ptxVersion;
}

/// A GPU loads a kernel when it is first used, and for that may wait for those that are running.
template <class... Kernels>
void preload(Kernels... kernels) {
  (target_of(kernels), ...);
}

/// Launches with one attribute.
template <class... Parameters, class... Arguments>
cudaError_t launch_with(cudaLaunchAttribute attribute, dim3 grid, dim3 block, cudaStream_t on,
                        void (*kernel)(Parameters...), Arguments... arguments) {
  const cudaLaunchConfig_t config{grid, block, 0, on, &attribute, 1};
  return cudaLaunchKernelEx(&config, kernel, arguments...);
}

inline cudaLaunchAttribute clusters_of(unsigned blocks) {
  cudaLaunchAttribute attribute{};
  attribute.id = cudaLaunchAttributeClusterDimension;
  attribute.val.clusterDim = {blocks, 1, 1};
  return attribute;
}

inline cudaLaunchAttribute cooperative() {
  cudaLaunchAttribute attribute{};
  attribute.id = cudaLaunchAttributeCooperative;
  attribute.val.cooperative = 1;
  return attribute;
}

inline cudaLaunchAttribute overlapping() {
  cudaLaunchAttribute attribute{};
  attribute.id = cudaLaunchAttributeProgrammaticStreamSerialization;
  attribute.val.programmaticStreamSerializationAllowed = 1;
  return attribute;
}

}  // namespace test
