// A small NVML, the management library, through which Python packages look for GPUs before they start CUDA.
// Its header need not be installed, so its few types and numbers are spelt out here.
#include <cstring>
#include <mutex>

#include "api/entry.hpp"
#include "api/identity.hpp"

namespace checker::api::nvml_calls {
namespace {

using machine::u64;

enum class status : int {
  success = 0,
  uninitialised = 1,
  invalid_argument = 2,
  not_supported = 3,
  not_found = 6,
  insufficient_size = 7
};

/// A device's number plus one, since a handle is never null.
enum class device_handle : std::uintptr_t {};

/// Each nvmlInit needs its own nvmlShutdown.
int users = 0;

template <class T>
T& result(T* pointer) {
  if (pointer == nullptr) throw status::invalid_argument;
  return *pointer;
}

int number_of(process& p, device_handle handle) {
  const std::uintptr_t number = static_cast<std::uintptr_t>(handle) - 1;
  if (number >= static_cast<std::uintptr_t>(p.settings.devices)) throw status::invalid_argument;
  return static_cast<int>(number);
}

void write_text(char* to, unsigned room, const std::string& text) {
  if (text.size() >= room) throw status::insufficient_size;
  std::memcpy(&result(to), text.c_str(), text.size() + 1);
}

/// NVML's own form has a domain of eight digits.
std::string long_bus_id_of(int device) { return "0000" + bus_id_of(device); }

void start(process&) { ++users; }
void stop(process&) { --users; }
void count_devices(process& p, unsigned* count) { result(count) = p.settings.devices; }
void get_cuda_version(process&, int* version) { result(version) = cuda_version; }

// The first driver of `cuda_version`.
void get_driver_version(process&, char* text, unsigned room) { write_text(text, room, "580.65.06"); }
void get_own_version(process&, char* text, unsigned room) { write_text(text, room, "13.580.65.06"); }

void find_by_index(process& p, unsigned index, device_handle* found) {
  number_of(p, result(found) = device_handle{u64{index} + 1});
}

template <std::string (*... TextsOf)(int)>
void find_by_text(process& p, const char* text, device_handle* found) {
  for (int device = 0; device < p.settings.devices; ++device) {
    if (((strcasecmp(TextsOf(device).c_str(), &result(text)) == 0) || ...))
      return find_by_index(p, device, found);
  }
  throw status::not_found;
}

void get_index(process& p, device_handle device, unsigned* index) { result(index) = number_of(p, device); }

void get_name(process& p, device_handle device, char* text, unsigned room) {
  number_of(p, device);
  write_text(text, room, name_of_device(p.model));
}

void get_uuid(process& p, device_handle device, char* text, unsigned room) {
  write_text(text, room, uuid_text_of(number_of(p, device)));
}

void get_capability(process& p, device_handle device, int* major, int* minor) {
  number_of(p, device);
  result(major) = p.model.arch / 10;
  result(minor) = p.model.arch % 10;
}

void get_architecture(process& p, device_handle device, unsigned* family) {
  constexpr unsigned turing = 6, ampere = 7, ada = 8, hopper = 9, blackwell = 10;
  number_of(p, device);
  result(family) = p.model.arch < 80    ? turing
                   : p.model.arch < 89  ? ampere
                   : p.model.arch < 90  ? ada
                   : p.model.arch < 100 ? hopper
                                        : blackwell;
}

struct place_on_bus {
  char short_id[16];
  unsigned domain, bus, device, product, subsystem;
  char long_id[32];
};

void get_place(process& p, device_handle device, place_on_bus* place) {
  const int number = number_of(p, device);
  result(place) = {};
  place->bus = bus_of(number);
  write_text(place->short_id, sizeof place->short_id, bus_id_of(number));
  write_text(place->long_id, sizeof place->long_id, long_bus_id_of(number));
}

struct memory_use {
  u64 total, free, used;
};

struct versioned_memory_use {
  unsigned version;
  u64 total, reserved, free, used;
};

template <class Use>
void get_memory(process& p, device_handle device, Use* use) {
  result(use).used = p.memory.bytes_on(number_of(p, device));
  use->total = p.model.memory_bytes();
  use->free = use->total - use->used;
  if constexpr (std::is_same_v<Use, versioned_memory_use>) use->reserved = 0;
}

/// Every device can reach every other.
void get_peer_status(process& p, device_handle first, device_handle second, int, int* obstacle) {
  number_of(p, first);
  number_of(p, second);
  result(obstacle) = 0;
}

/// The start of every version of nvmlGpuFabricInfoV_t.
struct place_in_fabric {
  unsigned version;
  char cluster[16];
  status outcome;
  unsigned clique;
  char state;
};

/// A state of 0 says that the devices are in no fabric of several machines.
void get_fabric(process& p, device_handle device, place_in_fabric* place) {
  number_of(p, device);
  result(place) = {result(place).version, {}, status::success, 0, 0};
}

void list_processes(process& p, device_handle device, unsigned* count) {
  number_of(p, device);
  result(count) = 0;
}

const char* describe(status code) {
  switch (code) {
    case status::success: return "Success";
    case status::uninitialised: return "Uninitialized";
    case status::invalid_argument: return "Invalid Argument";
    case status::not_supported: return "Not Supported";
    case status::not_found: return "Not Found";
    case status::insufficient_size: return "Insufficient Size";
  }
  return "Unknown Error";
}

template <auto Function, bool NeedsStart>
struct nvml_entry;

template <class... Arguments, void (*Function)(process&, Arguments...), bool NeedsStart>
struct nvml_entry<Function, NeedsStart> {
  static status call(Arguments... arguments) try {
    process& p = process::instance();
    std::unique_lock held(p.engine.lock, std::defer_lock);
    if (!device::engine::is_copy_of_member()) held.lock();
    if (NeedsStart && users == 0) return status::uninitialised;
    Function(p, arguments...);
    return status::success;
  } catch (status failure) {
    return failure;
  }
};

}  // namespace

#define NVML_ENTRY(name, ...) EXPORT(name, nvml_entry<__VA_ARGS__, true>::call)

EXPORT("nvmlErrorString", describe)
EXPORT("nvmlInit", nvml_entry<start, false>::call)
EXPORT("nvmlInit_v2", nvml_entry<start, false>::call)
EXPORT("nvmlInitWithFlags", nvml_entry<start, false>::call)
NVML_ENTRY("nvmlShutdown", stop)
NVML_ENTRY("nvmlSystemGetCudaDriverVersion", get_cuda_version)
NVML_ENTRY("nvmlSystemGetCudaDriverVersion_v2", get_cuda_version)
NVML_ENTRY("nvmlSystemGetDriverVersion", get_driver_version)
NVML_ENTRY("nvmlSystemGetNVMLVersion", get_own_version)
NVML_ENTRY("nvmlDeviceGetCount", count_devices)
NVML_ENTRY("nvmlDeviceGetCount_v2", count_devices)
NVML_ENTRY("nvmlDeviceGetHandleByIndex", find_by_index)
NVML_ENTRY("nvmlDeviceGetHandleByIndex_v2", find_by_index)
NVML_ENTRY("nvmlDeviceGetHandleByUUID", find_by_text<uuid_text_of>)
NVML_ENTRY("nvmlDeviceGetHandleByPciBusId", find_by_text<bus_id_of, long_bus_id_of>)
NVML_ENTRY("nvmlDeviceGetHandleByPciBusId_v2", find_by_text<bus_id_of, long_bus_id_of>)
NVML_ENTRY("nvmlDeviceGetIndex", get_index)
NVML_ENTRY("nvmlDeviceGetName", get_name)
NVML_ENTRY("nvmlDeviceGetUUID", get_uuid)
NVML_ENTRY("nvmlDeviceGetCudaComputeCapability", get_capability)
NVML_ENTRY("nvmlDeviceGetArchitecture", get_architecture)
NVML_ENTRY("nvmlDeviceGetPciInfo_v3", get_place)
NVML_ENTRY("nvmlDeviceGetMemoryInfo", get_memory<memory_use>)
NVML_ENTRY("nvmlDeviceGetMemoryInfo_v2", get_memory<versioned_memory_use>)
NVML_ENTRY("nvmlDeviceGetGpuFabricInfoV", get_fabric)
NVML_ENTRY("nvmlDeviceGetP2PStatus", get_peer_status)
NVML_ENTRY("nvmlDeviceGetComputeRunningProcesses", list_processes)
NVML_ENTRY("nvmlDeviceGetComputeRunningProcesses_v2", list_processes)
NVML_ENTRY("nvmlDeviceGetComputeRunningProcesses_v3", list_processes)

}  // namespace checker::api::nvml_calls
