#include "device/kernel.hpp"

#include <cstring>

#include <fmt/core.h>

#include "device/hidden_parameters.hpp"
#include "device/pool_allocators.hpp"
#include "device/stand_in_kernels.hpp"
#include "ptx/errors.hpp"

namespace checker::device {
namespace {

/// What the directive .language says in a kernel of cuda-tile.
constexpr machine::extent tile_language{{7, 1, 1}};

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

std::string text_of(const extent& size) {
  return size[1] == 1 && size[2] == 1 ? std::to_string(size[0])
                                      : fmt::format("{} x {} x {}", size[0], size[1], size[2]);
}

/// Gives the launch its real count of registers if that can change what it does.
void add_registers(const kernel_info& kernel, bool is_cooperative, machine::launch_shape& shape) {
  // Blocks that never wait for each other give the same result however few run at once.
  const bool needs_all = is_cooperative || kernel.code.polls_global_memory;
  const machine::u64 wanted =
      std::min(needs_all ? shape.grid.volume() : shape.cluster.volume(), kernel.resident_blocks(shape, 0));
  if (!kernel.code.sets_register_count &&
      kernel.resident_blocks(shape, kernel.resources.most_registers()) >= wanted)
    return;
  shape.registers_per_thread = kernel.resources.registers();
  shape.trades_registers = kernel.resources.trades_registers();
  kernel.resources.expect_known();
  if (kernel.blocks_per_sm(shape.block.volume(), 0, shape.registers_per_thread) != 0) return;
  throw failure{error::out_of_resources,
                fmt::format("it has {} registers for each thread, so a block can have {} threads and not {}",
                            shape.registers_per_thread, kernel.max_threads(), shape.block.volume())};
}

void expect_shared_on_card(const kernel_info& kernel, machine::u64 dynamic_bytes) {
  const machine::u64 most = kernel.model.max_shared_per_block(), fixed = kernel.code.static_shared_bytes;
  if (fixed <= most && dynamic_bytes <= most - fixed) return;
  throw failure{
      error::invalid_value,
      fmt::format("it asks for {} bytes of dynamic and {} of static shared memory, and a block of the {} "
                  "has at most {}",
                  dynamic_bytes, fixed, kernel.model.real().name, most)};
}

void add_stack(const kernel_info& kernel, context& owner, machine::launch_shape& shape) {
  std::size_t& limit = owner.settings.stack_bytes;
  shape.stack_limit = limit = std::max<std::size_t>(limit, kernel.resources.frame_bytes());
  if (!kernel.code.has_dynamic_stack) return;
  shape.frames = kernel.resources.frames();
  if (!shape.frames.empty()) shape.stack_limit = limit = std::max<std::size_t>(limit, shape.frames.back());
  kernel.resources.expect_known();
}

void expect_room_for_all(const kernel_info& kernel, const machine::launch_shape& shape, machine::u64 room) {
  const machine::u64 blocks = shape.grid.volume();
  if (blocks <= room) return;
  const int sms = kernel.model.sms, real_sms = kernel.model.real_sms();
  const machine::u64 per_sm =
      kernel.blocks_per_sm(shape.block.volume(), shape.dynamic_shared_bytes, shape.registers_per_thread);
  std::string reason =
      fmt::format("{} of its {} blocks fit at once on the {} simulated SMs", room, blocks, sms);
  if (blocks <= per_sm * real_sms)
    reason += fmt::format(". All would fit on a real GPU, which has {0}: pass --sms {0}", real_sms);
  throw failure{error::cooperative_too_large, reason};
}

const machine::program& link_or_stand_in(platform& p, device_symbol& kernel, int device) try {
  return p.code.link(kernel, device);
} catch (const refusal&) {
  const std::optional<stand_in_kernel> ours = stand_in_for(kernel.name, p.model.arch);
  if (!ours) throw;
  p.engine.note_unchecked(ours->title);
  kernel.owner = &p.code.add_copy(ours->ptx.c_str());
  return p.code.link(kernel, device);
}

}  // namespace

kernel_info::kernel_info(platform& p, const void* function, int device)
    : model(p.model),
      symbol(find_kernel(p, function)),
      code(link_or_stand_in(p, symbol, device)),
      settings(symbol.settings[device]),
      resources(p, symbol, code) {}

machine::u64 kernel_info::thread_limit() const {
  constexpr machine::u64 most = device_model::max_threads_per_block;
  return std::min(thread_bound_of(code).value_or(most), most);
}

int kernel_info::max_threads() const {
  const auto with = [this](int registers) {
    return std::min(static_cast<int>(thread_limit()),
                    device_model::warps_with(registers) * machine::warp_size);
  };
  return with(resources.most_registers()) == with(0) ? with(0) : with(resources.registers());
}

int kernel_info::max_dynamic_shared() const {
  return settings.max_dynamic_shared.value_or(
      std::max(0, device_model::default_shared_per_block - static_cast<int>(code.static_shared_bytes)));
}

int kernel_info::max_cluster_size() const {
  const int allowed =
      settings.large_clusters ? model.real().largest_cluster : device_model::portable_cluster_size;
  const std::optional<extent> bound = directive("maxclusterrank");
  return !model.has_clusters() ? 1 : bound ? std::min(allowed, static_cast<int>(bound->volume())) : allowed;
}

std::optional<extent> kernel_info::required_cluster() const {
  return settings.cluster.volume() != 0 ? settings.cluster : directive("reqnctapercluster");
}

int kernel_info::blocks_per_sm(machine::u64 threads, machine::u64 dynamic_shared, int registers) const {
  // Like a GPU's driver, this takes no account of the kernel's launch bounds.
  if (threads == 0 || threads > device_model::max_threads_per_block ||
      dynamic_shared > static_cast<machine::u64>(max_dynamic_shared()))
    return 0;
  return model.blocks_per_sm(
      model.footprint_of(threads, code.static_shared_bytes + dynamic_shared, registers));
}

int kernel_info::blocks_per_sm(machine::u64 threads, machine::u64 dynamic_shared) const {
  const auto with = [&](int registers) { return blocks_per_sm(threads, dynamic_shared, registers); };
  return with(resources.most_registers()) == with(0) ? with(0) : with(resources.registers());
}

machine::u64 kernel_info::resident_blocks(const machine::launch_shape& shape, int registers) const {
  const machine::u64 blocks = static_cast<machine::u64>(model.sms) *
                              blocks_per_sm(shape.block.volume(), shape.dynamic_shared_bytes, registers);
  return blocks - blocks % shape.cluster.volume();
}

machine::u64 kernel_info::resident_blocks(const machine::launch_shape& shape) const {
  const machine::u64 at_best = resident_blocks(shape, 0);
  return resident_blocks(shape, resources.most_registers()) == at_best
             ? at_best
             : resident_blocks(shape, resources.registers());
}

void kernel_info::set_max_dynamic_shared(int bytes) const {
  require(bytes >= 0);
  expect_shared_on_card(*this, bytes);
  settings.max_dynamic_shared = bytes;
}

machine::launch_shape kernel_info::shape_of(launch_request request) const {
  const bool counts_clusters = directive("blocksareclusters").has_value();
  // These kernels are launched with blocks of one thread, and get the size that they were compiled for.
  if (request.block == machine::unit_extent && (counts_clusters || directive("language") == tile_language))
    request.block = directive("reqntid").value_or(request.block);
  for (int axis = 0; counts_clusters && axis < 3; ++axis) {
    require(!__builtin_mul_overflow(
        request.grid[axis], required_cluster().value_or(machine::unit_extent)[axis], &request.grid[axis]));
  }
  if (!fits(request.block, device_model::max_block) || request.block.volume() > thread_limit() ||
      directive("reqntid").value_or(request.block) != request.block) {
    throw failure{error::invalid_value, fmt::format("it cannot have blocks of {} threads; its limit is {}",
                                                    text_of(request.block), thread_limit())};
  }
  expect_shared_on_card(*this, request.dynamic_shared_bytes);
  if (request.dynamic_shared_bytes > static_cast<std::size_t>(max_dynamic_shared())) {
    throw failure{error::invalid_value, fmt::format("it asks for {} bytes of dynamic shared memory, and its "
                                                    "cudaFuncAttributeMaxDynamicSharedMemorySize is {}",
                                                    request.dynamic_shared_bytes, max_dynamic_shared())};
  }
  return clustered(request);
}

int kernel_info::resident_clusters(const launch_request& request) const {
  require(request.block.volume() != 0);
  const machine::launch_shape shape = clustered(request);
  return shape.explicit_cluster ? static_cast<int>(resident_blocks(shape) / shape.cluster.volume()) : 0;
}

machine::launch_shape kernel_info::clustered(const launch_request& request) const {
  machine::launch_shape shape{request.grid, request.block, request.cluster.value_or(machine::unit_extent),
                              request.cluster.has_value(),
                              static_cast<machine::u32>(request.dynamic_shared_bytes)};
  if (!fits(shape.grid, device_model::max_grid))
    throw failure{error::invalid_value, fmt::format("no GPU takes a grid of {} blocks", text_of(shape.grid))};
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
  machine::launch_shape shape = kernel.shape_of(request);
  add_registers(kernel, request.cooperative, shape);
  const machine::u64 room = kernel.resident_blocks(shape, shape.registers_per_thread);
  if (request.cooperative) expect_room_for_all(kernel, shape, room);
  if (room == 0)
    throw refusal(fmt::format("cannot run {}: a cluster does not fit on {} SMs. Raise --sms",
                              kernel.code.name, p.model.sms));
  add_stack(kernel, *on.owner, shape);
  if (!kernel.code.hidden_parameters.empty())
    fill_hidden_parameters(kernel.symbol.owner->contents.host_object, kernel.code, p.model.arch, parameters);
  shape.pieces = view_for(p, on, kernel.code, parameters);
  if (kernel.code.has_warpgroup_products && kernel.code.routines.back().module->is_debug && p.engine.checks)
    p.engine.note_gap(
        fmt::format("the accumulators of wgmma in {}, which -G keeps in local memory", kernel.code.name));
  if (kernel.code.uses_heap) p.engine.world.heaps[on.device()].is_in_use = true;
  p.submit(on, {on.device(), kernel_call{&kernel.code, shape, std::move(parameters), request.cooperative,
                                         request.may_overlap && p.model.arch >= 90}});
}

}  // namespace checker::device
