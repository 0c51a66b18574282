// A kernel's attributes and occupancy. Both interfaces number the attributes alike.
#include "api/entry.hpp"
#include "device/kernel.hpp"

namespace checker::api::function_calls {
namespace {

using device::kernel_info;

int attribute_of(const kernel_info& kernel, int attribute) {
  switch (attribute) {
    case CU_FUNC_ATTRIBUTE_MAX_THREADS_PER_BLOCK: return kernel.max_threads();
    case CU_FUNC_ATTRIBUTE_SHARED_SIZE_BYTES: return static_cast<int>(kernel.code.static_shared_bytes);
    case CU_FUNC_ATTRIBUTE_LOCAL_SIZE_BYTES: return static_cast<int>(kernel.resources.frame_bytes());
    case CU_FUNC_ATTRIBUTE_NUM_REGS: return kernel.resources.registers();
    case CU_FUNC_ATTRIBUTE_PTX_VERSION: return kernel.code.target;
    case CU_FUNC_ATTRIBUTE_BINARY_VERSION: return kernel.model.arch;
    case CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES: return kernel.max_dynamic_shared();
    case CU_FUNC_ATTRIBUTE_PREFERRED_SHARED_MEMORY_CARVEOUT: return kernel.settings.carveout;
    case CU_FUNC_ATTRIBUTE_CLUSTER_SIZE_MUST_BE_SET: return kernel.directive("explicitcluster") ? 1 : 0;
    case CU_FUNC_ATTRIBUTE_REQUIRED_CLUSTER_WIDTH:
    case CU_FUNC_ATTRIBUTE_REQUIRED_CLUSTER_HEIGHT:
    case CU_FUNC_ATTRIBUTE_REQUIRED_CLUSTER_DEPTH:
      return static_cast<int>(kernel.required_cluster().value_or(
          machine::extent{})[attribute - CU_FUNC_ATTRIBUTE_REQUIRED_CLUSTER_WIDTH]);
    case CU_FUNC_ATTRIBUTE_NON_PORTABLE_CLUSTER_SIZE_ALLOWED: return kernel.settings.large_clusters ? 1 : 0;
    default: require(attribute >= 0 && attribute < CU_FUNC_ATTRIBUTE_MAX); return 0;
  }
}

void set_on_device(process& p, const void* function, int attribute, int value, int device) {
  const kernel_info kernel(p, function, p.valid_device(device));
  switch (attribute) {
    case CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES: kernel.set_max_dynamic_shared(value); break;
    case CU_FUNC_ATTRIBUTE_PREFERRED_SHARED_MEMORY_CARVEOUT:
      require(value >= -1 && value <= 100);
      kernel.settings.carveout = value;
      break;
    case CU_FUNC_ATTRIBUTE_REQUIRED_CLUSTER_WIDTH:
    case CU_FUNC_ATTRIBUTE_REQUIRED_CLUSTER_HEIGHT:
    case CU_FUNC_ATTRIBUTE_REQUIRED_CLUSTER_DEPTH:
      // The documents name another error than a GPU gives.
      require(value >= 0 && !kernel.directive("reqnctapercluster"));
      kernel.settings.cluster[attribute - CU_FUNC_ATTRIBUTE_REQUIRED_CLUSTER_WIDTH] = value;
      break;
    case CU_FUNC_ATTRIBUTE_NON_PORTABLE_CLUSTER_SIZE_ALLOWED:
      kernel.settings.large_clusters = value != 0;
      break;
    default: require(attribute == CU_FUNC_ATTRIBUTE_CLUSTER_SCHEDULING_POLICY_PREFERENCE);
  }
}

void set_attribute(process& p, const void* function, int attribute, int value) {
  set_on_device(p, function, attribute, value, p.current_device());
}

void set_of_kernel(process& p, int attribute, int value, const void* kernel, int device) {
  set_on_device(p, kernel, attribute, value, device);
}

void get_of_kernel(process& p, int* value, int attribute, const void* kernel, int device) {
  given(value) = attribute_of({p, kernel, p.valid_device(device)}, attribute);
}

void get_attribute(process& p, int* value, int attribute, const void* function) {
  get_of_kernel(p, value, attribute, function, p.current_device());
}

void get_attributes(process& p, cudaFuncAttributes* attributes, const void* function) {
  const kernel_info kernel(p, function, p.current_device());
  cudaFuncAttributes& all = given(attributes) = {};
  all.sharedSizeBytes = attribute_of(kernel, CU_FUNC_ATTRIBUTE_SHARED_SIZE_BYTES);
  all.localSizeBytes = attribute_of(kernel, CU_FUNC_ATTRIBUTE_LOCAL_SIZE_BYTES);
  // Launchers ask this of every kernel for its other fields, and ptxas would take longer than most kernels run.
  all.numRegs =
      device::thread_bound_of(kernel.code) ? kernel.resources.most_registers() : kernel.resources.registers();
  const std::pair<int*, int> fields[] = {
      {&all.maxThreadsPerBlock, CU_FUNC_ATTRIBUTE_MAX_THREADS_PER_BLOCK},
      {&all.ptxVersion, CU_FUNC_ATTRIBUTE_PTX_VERSION},
      {&all.binaryVersion, CU_FUNC_ATTRIBUTE_BINARY_VERSION},
      {&all.maxDynamicSharedSizeBytes, CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES},
      {&all.preferredShmemCarveout, CU_FUNC_ATTRIBUTE_PREFERRED_SHARED_MEMORY_CARVEOUT},
      {&all.clusterDimMustBeSet, CU_FUNC_ATTRIBUTE_CLUSTER_SIZE_MUST_BE_SET},
      {&all.requiredClusterWidth, CU_FUNC_ATTRIBUTE_REQUIRED_CLUSTER_WIDTH},
      {&all.requiredClusterHeight, CU_FUNC_ATTRIBUTE_REQUIRED_CLUSTER_HEIGHT},
      {&all.requiredClusterDepth, CU_FUNC_ATTRIBUTE_REQUIRED_CLUSTER_DEPTH},
      {&all.nonPortableClusterSizeAllowed, CU_FUNC_ATTRIBUTE_NON_PORTABLE_CLUSTER_SIZE_ALLOWED},
  };
  for (const auto& [field, attribute] : fields) *field = attribute_of(kernel, attribute);
}

/// For what is the same on every device, and so needs no context.
kernel_info on_any_device(process& p, const void* function) {
  return {p, function, this_thread.context() != nullptr ? this_thread.context()->device : 0};
}

void get_name(process& p, const char** name, const void* function) {
  given(name) = on_any_device(p, function).symbol.name.c_str();
}

void get_owner(process& p, device::binary** owner, const void* function) {
  given(owner) = on_any_device(p, function).symbol.owner;
}

void get_parameter(process& p, const void* function, std::size_t index, std::size_t* offset,
                   std::size_t* bytes) {
  const auto& parameters = on_any_device(p, function).code.parameters;
  require(index < parameters.size());
  const auto& [start, size] = parameters[index];
  given(offset) = start;
  offer(bytes, size);
}

void count_parameters(process& p, const void* function, std::size_t* count) {
  given(count) = on_any_device(p, function).code.parameters.size();
}

/// A kernel has one handle, in every context and both interfaces.
void get_handle(process& p, device::device_symbol** handle, const void* function) {
  given(handle) = p.code.find(function, true);
  require(*handle != nullptr, error::invalid_function);
}

void is_loaded(process& p, CUfunctionLoadingState* state, const void* function) {
  on_any_device(p, function);
  given(state) = CU_FUNCTION_LOADING_STATE_LOADED;
}

void load(process& p, const void* function) { on_any_device(p, function); }

void count_blocks(process& p, int* blocks, const void* function, int threads, std::size_t shared) {
  require(threads > 0);
  given(blocks) = kernel_info(p, function, p.current_device()).blocks_per_sm(threads, shared);
}

void find_shared_room(process& p, std::size_t* bytes, const void* function, int blocks, int threads) {
  const kernel_info kernel(p, function, p.current_device());
  require(blocks > 0 && threads > 0 && kernel.blocks_per_sm(threads, 0) >= blocks);
  std::size_t most = kernel.max_dynamic_shared();
  while (kernel.blocks_per_sm(threads, most) < blocks) --most;
  given(bytes) = most;
}

/// The largest block with which an SM holds the most threads.
void suggest_block(process& p, int* grid, int* block, const void* function, std::size_t (*shared_for)(int),
                   std::size_t shared, int limit) {
  const kernel_info kernel(p, function, p.current_device());
  given(grid) = given(block) = 0;
  const int largest = limit > 0 ? std::min(limit, kernel.max_threads()) : kernel.max_threads();
  for (int threads = largest; threads > 0;
       threads = (threads - 1) / machine::warp_size * machine::warp_size) {
    const int blocks =
        p.model.sms * kernel.blocks_per_sm(threads, shared_for != nullptr ? shared_for(threads) : shared);
    if (blocks * threads > *grid * *block) std::tie(*grid, *block) = std::pair(blocks, threads);
  }
}

}  // namespace

ENTRY("cudaFuncGetAttributes", get_attributes)
ENTRY("cudaFuncSetAttribute", set_attribute)
ENTRY("cudaKernelSetAttributeForDevice", set_on_device)
ENTRY("cudaFuncGetName", get_name)
ENTRY("cudaFuncGetParamInfo", get_parameter)
ENTRY("cudaFuncGetParamCount", count_parameters)
ENTRY("cudaGetKernel", get_handle)
ENTRY("__cudaGetKernel", get_handle)
ENTRY("cudaGetFuncBySymbol", get_handle)
ENTRY("cudaFuncSetCacheConfig", accept_hint)
ENTRY("cudaFuncSetSharedMemConfig", accept_hint)
ENTRY("cudaOccupancyMaxActiveBlocksPerMultiprocessor", count_blocks)
ENTRY("cudaOccupancyMaxActiveBlocksPerMultiprocessorWithFlags", count_blocks)
ENTRY("cudaOccupancyAvailableDynamicSMemPerBlock", find_shared_room)

ENTRY("cuFuncGetAttribute", get_attribute)
ENTRY("cuFuncSetAttribute", set_attribute)
ENTRY("cuKernelGetAttribute", get_of_kernel)
ENTRY("cuKernelSetAttribute", set_of_kernel)
ENTRY("cuFuncGetName", get_name)
ENTRY("cuKernelGetName", get_name)
ENTRY("cuFuncGetModule", get_owner)
ENTRY("cuKernelGetLibrary", get_owner)
ENTRY("cuFuncGetParamInfo", get_parameter)
ENTRY("cuKernelGetParamInfo", get_parameter)
ENTRY("cuFuncGetParamCount", count_parameters)
ENTRY("cuKernelGetParamCount", count_parameters)
ENTRY("cuKernelGetFunction", get_handle)
ENTRY("cuFuncIsLoaded", is_loaded)
ENTRY("cuFuncLoad", load)
ENTRY("cuFuncSetCacheConfig", accept_hint)
ENTRY("cuFuncSetSharedMemConfig", accept_hint)
ENTRY("cuKernelSetCacheConfig", load)
ENTRY("cuOccupancyMaxActiveBlocksPerMultiprocessor", count_blocks)
ENTRY("cuOccupancyMaxActiveBlocksPerMultiprocessorWithFlags", count_blocks)
ENTRY("cuOccupancyAvailableDynamicSMemPerBlock", find_shared_room)
ENTRY("cuOccupancyMaxPotentialBlockSize", suggest_block)
ENTRY("cuOccupancyMaxPotentialBlockSizeWithFlags", suggest_block)

}  // namespace checker::api::function_calls
