#include "device/kernel.hpp"

#include <cstring>

#include <fmt/core.h>

#include "ptx/errors.hpp"

namespace checker::device {
namespace {

using machine::device_model;
using machine::extent;

device_symbol& find_kernel(platform& p, const void* function) {
  device_symbol* found = p.code.find(function, true);
  if (found == nullptr) throw failure{function == nullptr ? error::invalid_function : error::invalid_handle};
  return *found;
}

bool fits(const extent& size, const extent& limit) {
  return size.volume() != 0 && size[0] <= limit[0] && size[1] <= limit[1] && size[2] <= limit[2];
}

}  // namespace

kernel_info::kernel_info(platform& p, const void* function, int device)
    : model(p.model),
      symbol(find_kernel(p, function)),
      code(p.code.link(symbol, device)),
      settings(symbol.settings[device]) {}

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

void kernel_info::set_max_dynamic_shared(int bytes) const {
  require(bytes >= 0 && bytes <= model.max_shared_per_block() - static_cast<int>(code.static_shared_bytes));
  settings.max_dynamic_shared = bytes;
}

machine::launch_shape kernel_info::shape_of(const launch_request& request) const {
  machine::launch_shape shape{request.grid, request.block, request.cluster.value_or(machine::unit_extent),
                              request.cluster.has_value(),
                              static_cast<machine::u32>(request.dynamic_shared_bytes)};
  require(fits(shape.grid, device_model::max_grid) && fits(shape.block, device_model::max_block));
  require(shape.block.volume() <= static_cast<machine::u64>(max_threads()) &&
          directive("reqntid").value_or(shape.block) == shape.block);
  require(request.dynamic_shared_bytes <= static_cast<std::size_t>(max_dynamic_shared()));

  if (const std::optional<extent> required = required_cluster()) {
    require(!shape.explicit_cluster || shape.cluster == *required, error::invalid_cluster_size);
    shape.cluster = *required;
    shape.explicit_cluster = true;
  }
  require(shape.explicit_cluster || !directive("explicitcluster"), error::invalid_cluster_size);
  require(fits(shape.cluster, shape.grid) &&
              shape.cluster.volume() <= static_cast<machine::u64>(max_cluster_size()),
          error::invalid_cluster_size);
  for (int axis = 0; axis < 3; ++axis)
    require(shape.grid[axis] % shape.cluster[axis] == 0, error::invalid_cluster_size);
  return shape;
}

std::vector<std::byte> kernel_info::pack(void* const* arguments) const {
  std::vector<std::byte> parameters(code.parameter_bytes);
  for (const auto& [offset, size] : code.parameters) {
    if (arguments == nullptr || *arguments == nullptr) throw failure{error::invalid_value};
    std::memcpy(parameters.data() + offset, *arguments++, size);
  }
  return parameters;
}

void launch(platform& p, stream& on, const kernel_info& kernel, const launch_request& request,
            std::vector<std::byte> parameters) {
  if (!kernel.code.unsupported.empty())
    throw refusal(fmt::format("cannot run {}: {}", kernel.code.name, kernel.code.unsupported));
  const machine::launch_shape shape = kernel.shape_of(request);
  const machine::u64 room = kernel.resident_blocks(shape);
  require(!request.cooperative || shape.grid.volume() <= room, error::cooperative_too_large);
  if (room == 0)
    throw refusal(fmt::format("cannot run {}: a cluster does not fit on {} SMs. Raise --sms",
                              kernel.code.name, p.model.sms));
  p.submit(on, {on.device(), kernel_call{&kernel.code, shape, std::move(parameters), request.cooperative,
                                         request.may_overlap && p.model.arch >= 90}});
}

}  // namespace checker::device
