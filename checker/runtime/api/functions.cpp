// A kernel's attributes and occupancy.
#include "runtime/api/kernels.hpp"

using namespace checker::runtime;
using checker::machine::device_model;

namespace {

void set_attribute(const kernel_info& kernel, cudaFuncAttribute attribute, int value) {
  switch (attribute) {
    case cudaFuncAttributeMaxDynamicSharedMemorySize:
      require(value >= 0 && value <= kernel.model.max_shared_per_block() -
                                         static_cast<int>(kernel.code.static_shared_bytes));
      kernel.settings.max_dynamic_shared = value;
      break;
    case cudaFuncAttributePreferredSharedMemoryCarveout:
      require(value >= -1 && value <= 100);
      kernel.settings.carveout = value;
      break;
    case cudaFuncAttributeRequiredClusterWidth:
    case cudaFuncAttributeRequiredClusterHeight:
    case cudaFuncAttributeRequiredClusterDepth:
      require(value >= 0);
      kernel.settings.cluster[attribute - cudaFuncAttributeRequiredClusterWidth] = value;
      break;
    case cudaFuncAttributeNonPortableClusterSizeAllowed: kernel.settings.large_clusters = value != 0; break;
    default: require(attribute == cudaFuncAttributeClusterSchedulingPolicyPreference);
  }
}

cudaFuncAttributes attributes_of(const kernel_info& kernel) {
  const auto cluster = kernel.required_cluster().value_or(checker::machine::extent{});
  cudaFuncAttributes result{};
  result.sharedSizeBytes = kernel.code.static_shared_bytes;
  result.localSizeBytes = kernel.code.routines.empty() ? 0 : kernel.code.routines.back().frame_bytes;
  result.maxThreadsPerBlock = kernel.max_threads();
  result.numRegs = device_model::assumed_registers_per_thread;
  result.ptxVersion = kernel.code.target;
  result.binaryVersion = kernel.model.arch;
  result.maxDynamicSharedSizeBytes = kernel.max_dynamic_shared();
  result.preferredShmemCarveout = kernel.settings.carveout;
  result.clusterDimMustBeSet = kernel.directive("explicitcluster") ? 1 : 0;
  result.requiredClusterWidth = static_cast<int>(cluster[0]);
  result.requiredClusterHeight = static_cast<int>(cluster[1]);
  result.requiredClusterDepth = static_cast<int>(cluster[2]);
  result.nonPortableClusterSizeAllowed = kernel.settings.large_clusters ? 1 : 0;
  return result;
}

}  // namespace

RUNTIME_ENTRY cudaError_t cudaFuncGetAttributes(cudaFuncAttributes* attributes, const void* function) {
  return api_call([&](state& s) { given(attributes) = attributes_of({s, function}); });
}

RUNTIME_ENTRY cudaError_t cudaFuncSetAttribute(const void* function, cudaFuncAttribute attribute, int value) {
  return api_call([&](state& s) { set_attribute({s, function}, attribute, value); });
}

RUNTIME_ENTRY cudaError_t cudaFuncGetName(const char** name, const void* function) {
  return api_call([&](state& s) { given(name) = kernel_info(s, function).symbol.name.c_str(); });
}

RUNTIME_ENTRY cudaError_t cudaFuncSetCacheConfig() { return accept_hint(); }
RUNTIME_ENTRY cudaError_t cudaFuncSetSharedMemConfig() { return accept_hint(); }

RUNTIME_ENTRY cudaError_t cudaOccupancyMaxActiveBlocksPerMultiprocessor(int* blocks, const void* function,
                                                                        int threads, std::size_t shared) {
  return api_call([&](state& s) {
    require(threads > 0);
    given(blocks) = kernel_info(s, function).blocks_per_sm(threads, shared);
  });
}
RUNTIME_ALIAS(cudaOccupancyMaxActiveBlocksPerMultiprocessorWithFlags,
              cudaOccupancyMaxActiveBlocksPerMultiprocessor)

RUNTIME_ENTRY cudaError_t cudaOccupancyAvailableDynamicSMemPerBlock(std::size_t* bytes, const void* function,
                                                                    int blocks, int threads) {
  return api_call([&](state& s) {
    const kernel_info kernel(s, function);
    require(blocks > 0 && threads > 0 && kernel.blocks_per_sm(threads, 0) >= blocks);
    std::size_t most = kernel.max_dynamic_shared();
    while (kernel.blocks_per_sm(threads, most) < blocks) --most;
    given(bytes) = most;
  });
}

RUNTIME_ENTRY cudaError_t cudaOccupancyMaxActiveClusters(int* clusters, const void* function,
                                                         const cudaLaunchConfig_t* config) {
  return api_call([&](state& s) {
    const kernel_info kernel(s, function);
    const auto shape = kernel.configure(given(config)).shape;
    require(shape.explicit_cluster, cudaErrorInvalidClusterSize);
    given(clusters) = static_cast<int>(kernel.resident_blocks(shape) / shape.cluster.volume());
  });
}

RUNTIME_ENTRY cudaError_t cudaOccupancyMaxPotentialClusterSize(int* size, const void* function,
                                                               const cudaLaunchConfig_t* config) {
  return api_call([&](state& s) {
    const kernel_info kernel(s, function);
    const dim3 block = given(config).blockDim;
    const int room = s.model.sms * kernel.blocks_per_sm(std::uint64_t{block.x} * block.y * block.z,
                                                        config->dynamicSmemBytes);
    const auto required = kernel.required_cluster();
    given(size) = required ? static_cast<int>(required->volume()) : std::min(kernel.max_cluster_size(), room);
  });
}
