#include "device/allocation.hpp"

#include "device/pool_allocators.hpp"
#include "ptx/errors.hpp"

namespace checker::device {
namespace {

using machine::allocation;
using machine::memory_kind;
using machine::u64;

constexpr u64 pitch_alignment = 512;

u64 allocate_on(platform& p, int device, std::size_t bytes, memory_kind kind) {
  const allocation* memory = p.memory.allocate(kind, bytes, device);
  if (memory == nullptr) throw failure{error::out_of_memory};
  return memory->address();
}

allocation& starting_at(platform& p, const void* start, std::initializer_list<memory_kind> kinds,
                        error otherwise = error::invalid_value) {
  allocation* memory = p.memory.find(std::bit_cast<u64>(start));
  if (memory == nullptr || memory->address() != std::bit_cast<u64>(start) || memory->rights() ||
      std::ranges::count(kinds, memory->kind()) == 0 ||
      p.engine.world.heaps[memory->device()].holds(memory->address())) {
    throw failure{otherwise};
  }
  return *memory;
}

memory_call step_in_life(const allocation& memory, analysis::lifetime_event event, const char* name,
                         std::function<void()> run) {
  return {std::move(run), name, {{memory.address(), memory.size(), true, event}}};
}

/// Whatever holds the result keeps a graph's memory in place.
std::shared_ptr<void> keeper_of(platform& p, u64 address) {
  graph_memory& kept = p.graph_allocations[address];
  std::shared_ptr<void> keeper = kept.nodes.lock();
  if (keeper) return keeper;
  kept.nodes = keeper = {&kept, [&p, address](void*) {
                           if (p.graph_allocations.at(address).is_allocated) return;
                           p.graph_allocations.erase(address);
                           p.release(address);
                         }};
  return keeper;
}

/// Returns whether the memory stays, for a graph that can allocate it again.
bool give_back_to_graph(platform& p, u64 address) {
  const auto found = p.graph_allocations.find(address);
  if (found == p.graph_allocations.end()) return false;
  require(std::exchange(found->second.is_allocated, false));
  if (!found->second.nodes.expired()) return true;
  p.graph_allocations.erase(found);
  return false;
}

/// The free waits for nothing. The bytes last until the work under way is done, which can so be checked to its end.
void free_at_once(platform& p, const allocation& memory) {
  const u64 address = memory.address();
  const int device = memory.device();
  const bool stays = give_back_to_graph(p, address);
  p.wait_unobserved(p.engine.work.submit(
      {device, step_in_life(memory, analysis::lifetime_event::free, "cudaFree", [] {})}, nullptr, {}));
  if (stays) return;
  if (p.engine.work.pending() == 0) return p.release(address);
  p.after_all_on(device, {[&p, address] { p.release(address); }});
}

}  // namespace

void* allocate(platform& p, context& owner, std::size_t bytes, memory_kind kind) {
  if (bytes == 0) return nullptr;
  const u64 address = allocate_on(p, owner.device, bytes, kind);
  p.set_owner(address, owner);
  return std::bit_cast<void*>(address);
}

std::pair<std::size_t, std::size_t> pitch_and_size(std::size_t width, std::size_t height) {
  const std::size_t pitch = machine::round_up(width, pitch_alignment);
  std::size_t bytes = 0;
  require(pitch >= width && !__builtin_mul_overflow(pitch, height, &bytes), error::out_of_memory);
  return {pitch, bytes};
}

void register_host_memory(platform& p, context& owner, void* start, std::size_t bytes) {
  const auto address = std::bit_cast<u64>(start);
  require(start != nullptr && bytes != 0 && !machine::window::is_device_address(address));
  require(p.memory.adopt(start, bytes, owner.device) != nullptr, error::already_registered);
  p.set_owner(address, owner);
}

void free_when_idle(platform& p, const void* start, std::initializer_list<memory_kind> kinds,
                    error if_unknown) {
  const allocation& memory = starting_at(p, start, kinds, if_unknown);
  if (p.is_of_pool(memory.address())) return free_at_once(p, memory);
  const int owner = memory.device();
  const bool is_for_all = memory.is_host_visible();
  for (int device = 0; device < p.model.devices; ++device) {
    if (!is_for_all && device != owner && !p.peers.contains({device, owner})) continue;
    // A free is not promised to order other work. But the host may give its addresses out again, and then their past must be over.
    is_for_all ? p.synchronise(p.after_all_on(device)) : p.wait_unobserved(p.after_all_on(device));
  }
  // Again, as another thread may have freed it meanwhile.
  p.release(starting_at(p, start, kinds, if_unknown).address());
}

void* memory_pool::allocate(platform& p, stream& on, std::size_t bytes) const {
  if (bytes == 0) return nullptr;
  const u64 address = allocate_on(p, device, bytes, memory_kind::device);
  p.set_owner(address, p.primary_context(device), usage);
  const std::shared_ptr<void> keeper = on.capturing ? keeper_of(p, address) : nullptr;
  p.submit(on, {on.device(), step_in_life(*p.memory.find(address), analysis::lifetime_event::allocation,
                                          "cudaMallocAsync", [keeper] {})});
  return std::bit_cast<void*>(address);
}

void free_in_order(platform& p, stream& on, const void* start) {
  const allocation& memory = starting_at(p, start, {memory_kind::device});
  const u64 address = memory.address();
  if (memory.is_shared())
    throw refusal("cudaFreeAsync of memory that has an IPC handle is not simulated. Use cudaFree");
  std::function<void()> run = [&p, address] { p.release(address); };
  if (on.capturing) {
    require(p.graph_allocations.contains(address));
    run = [keeper = keeper_of(p, address)] {};
  } else if (give_back_to_graph(p, address)) {
    run = [] {};
  }
  p.submit(on, {on.device(),
                step_in_life(memory, analysis::lifetime_event::free, "cudaFreeAsync", std::move(run))});
}

void renew_memory(platform& p, graph_instance& instance) {
  std::vector<analysis::host_range> steps;
  for (graph::node& each : instance.nodes.nodes) {
    if (auto* kernel = std::get_if<kernel_call>(&each.work.what))
      kernel->shape.pieces.time = p.engine.world.pieces.now();
    const auto* call = std::get_if<memory_call>(&each.work.what);
    if (call != nullptr) hold_replay_to_pieces(p, *call);
    if (call != nullptr && call->ranges.size() == 1 &&
        call->ranges[0].lifetime != analysis::lifetime_event::none)
      steps.push_back(call->ranges[0]);
  }
  const auto allocates = [](const analysis::host_range& step) {
    return step.lifetime == analysis::lifetime_event::allocation;
  };
  for (const analysis::host_range& step : steps)
    require(!allocates(step) || instance.frees_on_launch ||
            !p.graph_allocations.at(step.address).is_allocated);
  for (const analysis::host_range& step : steps)
    p.graph_allocations.at(step.address).is_allocated = allocates(step);
}

}  // namespace checker::device
