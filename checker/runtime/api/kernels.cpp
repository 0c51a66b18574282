#include "runtime/api/kernels.hpp"

#include "ptx/errors.hpp"

namespace checker::runtime {
namespace {

using machine::device_model;
using machine::extent;

device_symbol& find_kernel(state& s, const void* function) {
  device_symbol* found = s.code.find(function, true);
  if (found == nullptr)
    throw api_error{function == nullptr ? cudaErrorInvalidDeviceFunction : cudaErrorInvalidResourceHandle};
  return *found;
}

template <class Triple>
extent extent_of(const Triple& sizes) {
  return {{sizes.x, sizes.y, sizes.z}};
}

bool fits(const extent& size, const extent& limit) {
  return size.volume() != 0 && size[0] <= limit[0] && size[1] <= limit[1] && size[2] <= limit[2];
}

void apply(const cudaLaunchAttribute& attribute, kernel_call& call) {
  switch (attribute.id) {
    case cudaLaunchAttributeCooperative: call.cooperative = attribute.val.cooperative != 0; break;
    case cudaLaunchAttributeProgrammaticStreamSerialization:
      call.may_overlap = attribute.val.programmaticStreamSerializationAllowed != 0;
      break;
    case cudaLaunchAttributeClusterDimension:
      call.shape.cluster = extent_of(attribute.val.clusterDim);
      call.shape.explicit_cluster = call.shape.cluster != extent{};
      if (!call.shape.explicit_cluster) call.shape.cluster = machine::unit_extent;
      break;
    case cudaLaunchAttributeProgrammaticEvent:
    case cudaLaunchAttributeLaunchCompletionEvent:
      throw refusal(
          "a launch that records an event as it starts is not simulated. Use cudaEventRecord, or run it on a "
          "GPU");
    default: break;
  }
}

}  // namespace

kernel_info::kernel_info(state& s, const void* function)
    : model(s.model),
      symbol(find_kernel(s, function)),
      code(s.code.link(symbol, s.current_device())),
      settings(symbol.settings[this_thread.device]) {}

std::optional<extent> kernel_info::directive(std::string_view name) const {
  const auto found = code.kernel->directives.find(name);
  if (found == code.kernel->directives.end()) return std::nullopt;
  extent sizes = machine::unit_extent;
  std::copy_n(found->second.begin(), std::min(found->second.size(), sizes.size()), sizes.begin());
  return sizes;
}

int kernel_info::max_threads() const {
  const extent bound = directive("reqntid").value_or(directive("maxntid").value_or(device_model::max_block));
  return static_cast<int>(std::min<machine::u64>(bound.volume(), device_model::max_threads_per_block));
}

int kernel_info::max_dynamic_shared() const {
  return settings.max_dynamic_shared.value_or(
      std::max(0, device_model::default_shared_per_block - static_cast<int>(code.static_shared_bytes)));
}

int kernel_info::max_cluster_size() const {
  const int allowed =
      settings.large_clusters ? device_model::max_cluster_size : device_model::portable_cluster_size;
  const std::optional<extent> bound = directive("maxclusterrank");
  return !model.has_clusters() ? 1 : bound ? std::min(allowed, static_cast<int>(bound->volume())) : allowed;
}

std::optional<extent> kernel_info::required_cluster() const {
  return settings.cluster.volume() != 0 ? settings.cluster : directive("reqnctapercluster");
}

int kernel_info::blocks_per_sm(machine::u64 threads, machine::u64 dynamic_shared) const {
  if (threads == 0 || threads > static_cast<machine::u64>(max_threads()) ||
      dynamic_shared > static_cast<machine::u64>(max_dynamic_shared()))
    return 0;
  return model.blocks_per_sm(model.footprint_of(threads, code.static_shared_bytes + dynamic_shared));
}

machine::u64 kernel_info::resident_blocks(const machine::launch_shape& shape) const {
  const machine::u64 blocks =
      static_cast<machine::u64>(model.sms) * blocks_per_sm(shape.block.volume(), shape.dynamic_shared_bytes);
  return blocks - blocks % shape.cluster.volume();
}

kernel_call kernel_info::configure(const cudaLaunchConfig_t& config) const {
  kernel_call call;
  call.code = &code;
  machine::launch_shape& shape = call.shape;
  shape.grid = extent_of(config.gridDim);
  shape.block = extent_of(config.blockDim);
  shape.dynamic_shared_bytes = static_cast<machine::u32>(config.dynamicSmemBytes);
  for (const cudaLaunchAttribute& each : std::span(config.attrs, config.numAttrs)) apply(each, call);
  call.may_overlap = call.may_overlap && model.arch >= 90;

  require(fits(shape.grid, device_model::max_grid) && fits(shape.block, device_model::max_block));
  require(shape.block.volume() <= static_cast<machine::u64>(max_threads()) &&
          directive("reqntid").value_or(shape.block) == shape.block);
  require(config.dynamicSmemBytes <= static_cast<std::size_t>(max_dynamic_shared()));

  if (const std::optional<extent> required = required_cluster()) {
    require(!shape.explicit_cluster || shape.cluster == *required, cudaErrorInvalidClusterSize);
    shape.cluster = *required;
    shape.explicit_cluster = true;
  }
  require(shape.explicit_cluster || !directive("explicitcluster"), cudaErrorInvalidClusterSize);
  require(fits(shape.cluster, shape.grid) &&
              shape.cluster.volume() <= static_cast<machine::u64>(max_cluster_size()),
          cudaErrorInvalidClusterSize);
  for (int axis = 0; axis < 3; ++axis)
    require(shape.grid[axis] % shape.cluster[axis] == 0, cudaErrorInvalidClusterSize);
  return call;
}

}  // namespace checker::runtime
