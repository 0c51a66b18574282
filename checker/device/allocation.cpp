#include "device/allocation.hpp"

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
      std::ranges::count(kinds, memory->kind()) == 0) {
    throw failure{otherwise};
  }
  return *memory;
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
  const int owner = memory.device();
  const bool is_for_all = memory.is_host_visible();
  for (int device = 0; device < p.model.devices; ++device) {
    if (is_for_all || device == owner || p.peers.contains({device, owner})) p.synchronise_device(device);
  }
  // Again, as another thread may have freed it meanwhile.
  p.release(starting_at(p, start, kinds, if_unknown).address());
}

void* memory_pool::allocate(platform& p, std::size_t bytes) const {
  if (bytes == 0) return nullptr;
  const u64 address = allocate_on(p, device, bytes, memory_kind::device);
  p.set_owner(address, p.primary_context(device), usage);
  return std::bit_cast<void*>(address);
}

void free_in_order(platform& p, stream& on, const void* start) {
  const u64 address = starting_at(p, start, {memory_kind::device}).address();
  const auto release = [&p, address] { p.release(address); };
  // A graph's memory keeps its address from launch to launch, so it lasts as long as a copy of this task.
  const std::shared_ptr<void> with_graph(nullptr, [release, captured = on.capturing != nullptr](void*) {
    if (captured) release();
  });
  p.submit(on, {on.device(), on.capturing ? memory_call{[with_graph] {}} : memory_call{release}});
}

}  // namespace checker::device
