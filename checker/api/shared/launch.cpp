// Launches, and the questions that take a launch's configuration.
#include <cstring>

#include "api/entry.hpp"
#include "api/failed_calls.hpp"
#include "device/kernel.hpp"
#include "ptx/errors.hpp"

namespace checker::api::launch_calls {
namespace {

using device::kernel_info;
using device::launch_request;
using machine::extent;

template <class Triple>
extent extent_of(const Triple& sizes) {
  return {{sizes.x, sizes.y, sizes.z}};
}

/// Attributes that change the limits of one launch. They are newer than the headers that the checker is built with.
constexpr int portable_cluster_mode = 17, shared_memory_mode = 18;

/// Both interfaces lay attributes out alike.
launch_request with_attributes(launch_request request, const void* attributes, unsigned count) {
  require(attributes != nullptr || count == 0);
  for (const CUlaunchAttribute& each : std::span(static_cast<const CUlaunchAttribute*>(attributes), count)) {
    switch (each.id) {
      case CU_LAUNCH_ATTRIBUTE_COOPERATIVE: request.cooperative = each.value.cooperative != 0; break;
      case CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_STREAM_SERIALIZATION:
        request.may_overlap = each.value.programmaticStreamSerializationAllowed != 0;
        break;
      case CU_LAUNCH_ATTRIBUTE_CLUSTER_DIMENSION:
        request.cluster = extent_of(each.value.clusterDim);
        if (request.cluster == extent{}) request.cluster.reset();
        break;
      case CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_EVENT:
      case CU_LAUNCH_ATTRIBUTE_LAUNCH_COMPLETION_EVENT:
        throw refusal(
            "a launch that records an event as it starts is not simulated. Use cudaEventRecord, or run it on "
            "a GPU");
      default:
        if (const int id = each.id;
            (id == portable_cluster_mode || id == shared_memory_mode) && each.value.pad[0] != 0)
          throw refusal(
              "a launch's own mode for cluster size or shared memory is not simulated. Use "
              "cudaFuncSetAttribute");
    }
  }
  return request;
}

launch_request request_of(const cudaLaunchConfig_t& config) {
  return with_attributes({extent_of(config.gridDim), extent_of(config.blockDim), config.dynamicSmemBytes},
                         config.attrs, config.numAttrs);
}

launch_request request_of(const CUlaunchConfig& config) {
  return with_attributes({{{config.gridDimX, config.gridDimY, config.gridDimZ}},
                          {{config.blockDimX, config.blockDimY, config.blockDimZ}},
                          config.sharedMemBytes},
                         config.attrs, config.numAttrs);
}

/// The driver also takes the parameters already packed, in a list of keys and values.
std::vector<std::byte> packed_in(void* const* extra, const kernel_info& kernel) {
  const void* buffer = nullptr;
  const std::size_t* bytes = nullptr;
  for (; *extra != CU_LAUNCH_PARAM_END; extra += 2) {
    if (std::bit_cast<std::uintptr_t>(*extra) == CU_LAUNCH_PARAM_BUFFER_POINTER_AS_INT) {
      buffer = extra[1];
    } else {
      require(std::bit_cast<std::uintptr_t>(*extra) == CU_LAUNCH_PARAM_BUFFER_SIZE_AS_INT);
      bytes = static_cast<const std::size_t*>(extra[1]);
    }
  }
  std::vector<std::byte> parameters(kernel.code.parameter_bytes);
  if (parameters.empty()) return parameters;
  const auto& [last_offset, last_size] = kernel.code.parameters.back();
  require(given(bytes) >= last_offset + last_size);
  std::memcpy(parameters.data(), &given(static_cast<const std::byte*>(buffer)), last_offset + last_size);
  return parameters;
}

void launch(process& p, const void* function, const launch_request& request, CUstream handle,
            void** arguments, void** extra = nullptr) {
  const bool returns_error = !std::exchange(this_thread.is_in_chevrons, false);
  try {
    const device::stream_ptr on = p.stream_of(handle);
    require(this_thread.style.is_driver || on->device() == p.current_device(), error::invalid_handle,
            "its stream is of another device");
    require(arguments == nullptr || extra == nullptr);
    const kernel_info kernel(p, function, on->device());
    device::launch(p, *on, kernel, request,
                   extra != nullptr ? packed_in(extra, kernel) : kernel.pack(arguments));
    if (p.ptx_targets.insert(kernel.code.target).second) p.folder.note_target(kernel.code.target);
  } catch (const device::failure& failure) {
    const device::device_symbol* kernel = p.code.find(function, true);
    note_failed_launch(p, kernel != nullptr ? machine::demangle(kernel->name) : "an unknown kernel", failure,
                       returns_error);
    throw;
  }
}

template <bool Cooperative>
void launch_in_runtime(process& p, const void* function, dim3 grid, dim3 block, void** arguments,
                       std::size_t shared, CUstream on) {
  launch(p, function, {extent_of(grid), extent_of(block), shared, {}, Cooperative}, on, arguments);
}

void launch_configured_in_runtime(process& p, const cudaLaunchConfig_t* config, const void* function,
                                  void** arguments) {
  const launch_request request = request_of(given(config));
  launch(p, function, request, config->stream, arguments);
}

void launch_in_driver(process& p, const void* function, unsigned grid_x, unsigned grid_y, unsigned grid_z,
                      unsigned block_x, unsigned block_y, unsigned block_z, unsigned shared, CUstream on,
                      void** arguments, void** extra) {
  launch(p, function, {{{grid_x, grid_y, grid_z}}, {{block_x, block_y, block_z}}, shared}, on, arguments,
         extra);
}

void launch_cooperative_in_driver(process& p, const void* function, unsigned grid_x, unsigned grid_y,
                                  unsigned grid_z, unsigned block_x, unsigned block_y, unsigned block_z,
                                  unsigned shared, CUstream on, void** arguments) {
  launch(p, function, {{{grid_x, grid_y, grid_z}}, {{block_x, block_y, block_z}}, shared, {}, true}, on,
         arguments);
}

void launch_configured_in_driver(process& p, const CUlaunchConfig* config, const void* function,
                                 void** arguments, void** extra) {
  const launch_request request = request_of(given(config));
  launch(p, function, request, config->hStream, arguments, extra);
}

template <class Config>
void count_clusters(process& p, int* clusters, const void* function, const Config* config) {
  given(clusters) = kernel_info(p, function, p.current_device()).resident_clusters(request_of(given(config)));
}

template <class Config>
void find_largest_cluster(process& p, int* size, const void* function, const Config* config) {
  const kernel_info kernel(p, function, p.current_device());
  const launch_request request = request_of(given(config));
  const int room = p.model.sms * kernel.blocks_per_sm(request.block.volume(), request.dynamic_shared_bytes);
  const std::optional<extent> required = kernel.required_cluster();
  given(size) = required ? static_cast<int>(required->volume()) : std::min(kernel.max_cluster_size(), room);
}

}  // namespace

STREAM_ENTRY("cudaLaunchKernel", launch_in_runtime<false>)
STREAM_ENTRY("__cudaLaunchKernel", launch_in_runtime<false>)
STREAM_ENTRY("cudaLaunchCooperativeKernel", launch_in_runtime<true>)
STREAM_ENTRY("cudaLaunchKernelExC", launch_configured_in_runtime)
ENTRY("cudaOccupancyMaxActiveClusters", count_clusters<cudaLaunchConfig_t>)
ENTRY("cudaOccupancyMaxPotentialClusterSize", find_largest_cluster<cudaLaunchConfig_t>)

STREAM_ENTRY("cuLaunchKernel", launch_in_driver)
STREAM_ENTRY("cuLaunchCooperativeKernel", launch_cooperative_in_driver)
STREAM_ENTRY("cuLaunchKernelEx", launch_configured_in_driver)
ENTRY("cuOccupancyMaxActiveClusters", count_clusters<CUlaunchConfig>)
ENTRY("cuOccupancyMaxPotentialClusterSize", find_largest_cluster<CUlaunchConfig>)

}  // namespace checker::api::launch_calls
