// What a device says of itself. CUDA 12 and 13 lay cudaDeviceProp out differently, and one library serves both.
#include <cstring>

#include "api/entry.hpp"
#include "api/identity.hpp"

namespace checker::api::property_calls {
namespace {

using machine::device_model;

struct layout {
  int version;
  std::size_t bytes;
};

constexpr layout cuda_12{0, 1032};
constexpr layout cuda_13{1, 1008};
constexpr std::size_t uuid_offset = 256;
constexpr std::size_t total_memory_offset = 288;

struct property {
  /// Both interfaces number them alike.
  int attribute;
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
      {cudaDevAttrWarpSize, {308, 308}, machine::warp_size},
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
      {cudaDevAttrTexturePitchAlignment, {376, 376}, 32},
      {cudaDevAttrGpuOverlap, {384, 0}, 1},
      {cudaDevAttrMultiProcessorCount, {388, 384}, model.sms},
      {cudaDevAttrCanMapHostMemory, {400, 392}, 1},
      {cudaDevAttrConcurrentKernels, {576, 560}, 1},
      {cudaDevAttrPciBusId, {584, 568}, bus_of(device)},
      {cudaDevAttrAsyncEngineCount, {600, 584}, 2},
      {cudaDevAttrUnifiedAddressing, {604, 588}, 1},
      {cudaDevAttrMemoryClockRate, {608, 0}, gigahertz},
      {cudaDevAttrGlobalMemoryBusWidth, {612, 592}, 5120},
      {cudaDevAttrL2CacheSize, {616, 596}, model.real().l2_mib << 20},
      {cudaDevAttrMaxThreadsPerMultiProcessor, {624, 604}, model.warps_per_sm() * machine::warp_size},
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
      {cudaDevAttrIpcEventSupport, {768, 744}, 1},
      {cudaDevAttrClusterLaunch, {772, 748}, model.has_clusters() ? 1 : 0},
      {CU_DEVICE_ATTRIBUTE_VIRTUAL_MEMORY_MANAGEMENT_SUPPORTED, {0, 0}, 1},
      {CU_DEVICE_ATTRIBUTE_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR_SUPPORTED, {0, 0}, 1},
      {CU_DEVICE_ATTRIBUTE_TENSOR_MAP_ACCESS_SUPPORTED, {0, 0}, model.arch >= 90 ? 1 : 0},
      {CU_DEVICE_ATTRIBUTE_MULTICAST_SUPPORTED, {0, 0}, model.has_multicast() ? 1 : 0},
  };
}

void write_text(char* text, int room, const std::string& value) {
  require(room > 0);
  *std::copy_n(value.begin(), std::min<std::size_t>(value.size(), room - 1), &given(text)) = '\0';
}

void get_name(process& p, char* name, int room, int device) {
  p.valid_device(device);
  write_text(name, room, name_of_device(p.model));
}

void get_uuid(process& p, CUuuid* uuid, int device) { given(uuid) = uuid_of(p.number_of(device)); }

void get_bus_id(process& p, char* text, int room, int device) {
  write_text(text, room, bus_id_of(p.number_of(device)));
}

void find_by_bus_id(process& p, int* device, const char* text) {
  for (given(device) = 0; strcasecmp(bus_id_of(p.number_of(*device)).c_str(), &given(text)) != 0;) ++*device;
}

void get_total_memory(process& p, std::size_t* bytes, int device) {
  p.valid_device(device);
  given(bytes) = p.model.memory_bytes();
}

template <const layout& Shape>
void describe(process& p, char* record, int device) {
  p.valid_device(device);
  std::memset(&given(record), 0, Shape.bytes);
  get_name(p, record, uuid_offset, device);
  get_uuid(p, reinterpret_cast<CUuuid*>(record + uuid_offset), device);
  const std::size_t total_memory = p.model.memory_bytes();
  std::memcpy(record + total_memory_offset, &total_memory, sizeof total_memory);
  for (const property& each : properties_of(p.model, p.number_of(device))) {
    if (const std::size_t offset = each.offsets[Shape.version]; offset != 0)
      std::memcpy(record + offset, &each.value, sizeof each.value);
  }
}

void get_attribute(process& p, int* value, int attribute, int device) {
  const std::vector<property> all = properties_of(p.model, p.number_of(device));
  // Newer toolkits than ours have more attributes.
  require(attribute > 0 && attribute < 2 * cudaDevAttrMax);
  const auto found = std::ranges::find(all, attribute, &property::attribute);
  given(value) = found != all.end() ? found->value : 0;
}

void get_capability(process& p, int* major, int* minor, int device) {
  get_attribute(p, major, cudaDevAttrComputeCapabilityMajor, device);
  get_attribute(p, minor, cudaDevAttrComputeCapabilityMinor, device);
}

}  // namespace

ENTRY("cudaGetDeviceProperties", describe<cuda_13>)
ENTRY("cudaGetDeviceProperties_v2", describe<cuda_12>)
ENTRY("cudaDeviceGetAttribute", get_attribute)
ENTRY("cudaDeviceGetPCIBusId", get_bus_id)
ENTRY("cudaDeviceGetByPCIBusId", find_by_bus_id)

ENTRY("cuDeviceGetName", get_name)
ENTRY("cuDeviceGetUuid", get_uuid)
ENTRY("cuDeviceGetUuid_v2", get_uuid)
ENTRY("cuDeviceTotalMem_v2", get_total_memory)
ENTRY("cuDeviceGetAttribute", get_attribute)
ENTRY("cuDeviceComputeCapability", get_capability)
ENTRY("cuDeviceGetPCIBusId", get_bus_id)
ENTRY("cuDeviceGetByPCIBusId", find_by_bus_id)

}  // namespace checker::api::property_calls
