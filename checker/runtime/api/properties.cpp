// What a device says of itself. CUDA 12 and 13 lay cudaDeviceProp out differently, and one library serves both.
#include <cstring>

#include <fmt/core.h>

#include "runtime/state.hpp"

using namespace checker::runtime;
using checker::machine::device_model;

namespace {

struct layout {
  int version;
  std::size_t bytes;
};

constexpr layout cuda_12{0, 1032};
constexpr layout cuda_13{1, 1008};
constexpr std::size_t uuid_offset = 256;
constexpr std::size_t total_memory_offset = 288;

struct property {
  cudaDeviceAttr attribute;
  /// In cudaDeviceProp, for each layout; 0 if it is not there. A size_t field's high half stays zero.
  std::array<std::size_t, 2> offsets;
  int value;
};

/// Whatever is not listed is 0.
std::vector<property> properties_of(const device_model& model, int device) {
  constexpr int gigahertz = 1'000'000;
  return {
      {cudaDevAttrMaxSharedMemoryPerBlock, {296, 296}, device_model::default_shared_per_block},
      {cudaDevAttrMaxRegistersPerBlock, {304, 304}, device_model::registers_per_sm},
      {cudaDevAttrWarpSize, {308, 308}, checker::machine::warp_size},
      {cudaDevAttrMaxPitch, {312, 312}, INT32_MAX},
      {cudaDevAttrMaxThreadsPerBlock, {320, 320}, device_model::max_threads_per_block},
      {cudaDevAttrMaxBlockDimX, {324, 324}, device_model::max_block[0]},
      {cudaDevAttrMaxBlockDimY, {328, 328}, device_model::max_block[1]},
      {cudaDevAttrMaxBlockDimZ, {332, 332}, device_model::max_block[2]},
      {cudaDevAttrMaxGridDimX, {336, 336}, device_model::max_grid[0]},
      {cudaDevAttrMaxGridDimY, {340, 340}, device_model::max_grid[1]},
      {cudaDevAttrMaxGridDimZ, {344, 344}, device_model::max_grid[2]},
      {cudaDevAttrClockRate, {348, 0}, gigahertz},
      {cudaDevAttrTotalConstantMemory, {352, 352}, 64 << 10},
      {cudaDevAttrComputeCapabilityMajor, {360, 360}, model.arch / 10},
      {cudaDevAttrComputeCapabilityMinor, {364, 364}, model.arch % 10},
      {cudaDevAttrTextureAlignment, {368, 368}, 512},
      {cudaDevAttrGpuOverlap, {384, 0}, 1},
      {cudaDevAttrMultiProcessorCount, {388, 384}, model.sms},
      {cudaDevAttrCanMapHostMemory, {400, 392}, 1},
      {cudaDevAttrConcurrentKernels, {576, 560}, 1},
      {cudaDevAttrPciBusId, {584, 568}, device + 1},
      {cudaDevAttrAsyncEngineCount, {600, 584}, 2},
      {cudaDevAttrUnifiedAddressing, {604, 588}, 1},
      {cudaDevAttrMemoryClockRate, {608, 0}, gigahertz},
      {cudaDevAttrGlobalMemoryBusWidth, {612, 592}, 5120},
      {cudaDevAttrL2CacheSize, {616, 596}, 50 << 20},
      {cudaDevAttrMaxThreadsPerMultiProcessor,
       {624, 604},
       model.warps_per_sm() * checker::machine::warp_size},
      {cudaDevAttrStreamPrioritiesSupported, {628, 608}, 1},
      {cudaDevAttrGlobalL1CacheSupported, {632, 612}, 1},
      {cudaDevAttrLocalL1CacheSupported, {636, 616}, 1},
      {cudaDevAttrMaxSharedMemoryPerMultiprocessor, {640, 624}, model.shared_per_sm()},
      {cudaDevAttrMaxRegistersPerMultiprocessor, {648, 632}, device_model::registers_per_sm},
      {cudaDevAttrManagedMemory, {652, 636}, 1},
      {cudaDevAttrConcurrentManagedAccess, {676, 656}, 1},
      {cudaDevAttrComputePreemptionSupported, {680, 660}, 1},
      {cudaDevAttrCanUseHostPointerForRegisteredMem, {684, 664}, 1},
      {cudaDevAttrCooperativeLaunch, {688, 668}, 1},
      {cudaDevAttrMaxSharedMemoryPerBlockOptin, {696, 672}, model.max_shared_per_block()},
      {cudaDevAttrMaxBlocksPerMultiprocessor, {712, 688}, model.max_blocks_per_sm()},
      {cudaDevAttrReservedSharedMemoryPerBlock, {720, 696}, model.reserved_shared_per_block()},
      {cudaDevAttrHostRegisterSupported, {728, 704}, 1},
      {cudaDevAttrMemoryPoolsSupported, {744, 720}, 1},
      {cudaDevAttrClusterLaunch, {772, 748}, model.has_clusters() ? 1 : 0},
  };
}

cudaError_t describe(char* record, int device, layout shape) {
  return api_call([&](state& s) {
    s.valid_device(device);
    std::memset(&given(record), 0, shape.bytes);
    fmt::format_to(record, "Simulated sm_{}", s.model.arch);
    record[uuid_offset] = static_cast<char>(device + 1);
    std::memcpy(record + total_memory_offset, &device_model::memory_bytes, sizeof(std::size_t));
    for (const property& each : properties_of(s.model, device)) {
      if (const std::size_t offset = each.offsets[shape.version]; offset != 0)
        std::memcpy(record + offset, &each.value, sizeof each.value);
    }
  });
}

}  // namespace

RUNTIME_ENTRY cudaError_t cudaGetDeviceProperties(char* record, int device) {
  return describe(record, device, cuda_13);
}
RUNTIME_ENTRY cudaError_t cudaGetDeviceProperties_v2(char* record, int device) {
  return describe(record, device, cuda_12);
}

RUNTIME_ENTRY cudaError_t cudaDeviceGetAttribute(int* value, int attribute, int device) {
  return api_call([&](state& s) {
    const std::vector<property> all = properties_of(s.model, s.valid_device(device));
    // Newer toolkits than ours have more attributes.
    require(attribute > 0 && attribute < 2 * cudaDevAttrMax);
    const auto found = std::ranges::find(all, attribute, &property::attribute);
    given(value) = found != all.end() ? found->value : 0;
  });
}
