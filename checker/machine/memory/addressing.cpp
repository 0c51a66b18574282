#include "machine/memory/addressing.hpp"

#include <fmt/core.h>

#include "machine/memory/early_loads.hpp"
#include "machine/memory/store_buffer.hpp"
#include "machine/scheduling/loop_trace.hpp"

namespace checker::machine {
namespace {

using ptx::state_space;

/// One variable or allocation. Empty if the address is in none that the access may use.
struct region {
  u64 begin = 0;
  u64 size = 0;
  std::byte* host = nullptr;
  allocation* owner = nullptr;

  bool holds(u64 address, u64 count) const { return count <= size && address - begin <= size - count; }
  std::byte* bytes(u64 address, u64 count) const {
    return owner != nullptr ? owner->bytes(address, count) : host + (address - begin);
  }
};

struct request {
  warp& w;
  int lane;
  state_space space;
  u64 address;
  u64 bytes;
  bool writes;
  bool is_multicast = false;

  u32 shared_rank() const { return rank_of(address); }
  u32 shared_offset() const { return shared_offset_of(address); }
  bool may_be(state_space wanted) const { return space == state_space::generic || space == wanted; }

  bool is_shared() const {
    const bool any_block =
        may_be(state_space::cluster_shared) && shared_rank() < w.block.cluster.blocks.size();
    const bool own_block = space == state_space::shared && shared_rank() == static_cast<u32>(w.block.rank);
    return window::contains(window::shared, address) && (any_block || own_block);
  }
  bool is_local() const { return window::contains(window::local, address) && may_be(state_space::local); }
  bool is_parameter() const { return window::contains(window::parameter, address); }
};

/// The variable that starts at or before the offset, or the first.
const shared_variable& nearest_shared(const launch& l, u32 offset, shared_variable& dynamic) {
  dynamic.place = {l.program.dynamic_shared_offset, l.dynamic_shared_bytes};
  const std::vector<shared_variable>& variables = l.program.shared_variables;
  if (offset >= dynamic.place.offset || variables.empty()) return dynamic;
  std::size_t i = variables.size() - 1;
  while (i > 0 && variables[i].place.offset > offset) --i;
  return variables[i];
}

bool may_use(const request& r, const allocation& memory) {
  if (memory.kind() == memory_kind::constant) return !r.writes && r.may_be(state_space::constant);
  if (r.is_multicast) return true;
  const int device = r.w.launch.device;
  if (const auto& rights = memory.rights())
    return r.may_be(state_space::global) && (r.writes ? rights->writers : rights->readers)[device];
  return r.may_be(state_space::global) && (memory.is_host_visible() || memory.device() == device ||
                                           r.w.world.peers.contains({device, memory.device()}));
}

const pool_piece* piece_at(const request& r, allocation& pool) {
  constexpr std::size_t most_recent = 16;
  std::vector<piece_ptr>& recent = r.w.block.cluster.recent_pieces;
  for (const piece_ptr& each : recent) {
    if (each->holds(r.address, 1)) return each.get();
  }
  piece_ptr found = r.w.world.pieces.find(r.address, r.w.launch.pieces);
  if (!found) return nullptr;
  r.w.world.pieces.prepare(*found, pool);
  if (recent.size() == most_recent) recent.erase(recent.begin());
  return recent.emplace_back(std::move(found)).get();
}

/// An access outside its piece does not stop a GPU, so it is only told to the observer, and then goes on.
region region_in_pool(const request& r, allocation& pool) {
  const pool_piece* piece = piece_at(r, pool);
  if (!pool.holds(r.address, r.bytes)) return {};
  if (piece != nullptr && piece->holds(r.address, r.bytes) && pool.holds(piece->address, piece->size))
    return {piece->address, piece->size, nullptr, &pool};
  if (piece == nullptr || !piece->holds(r.address, r.bytes))
    r.w.world.events->strayed(r.w, r.lane, r.address, r.bytes, r.writes);
  return {r.address, r.bytes, nullptr, &pool};
}

region region_of(const request& r) {
  if (r.is_shared()) {
    shared_variable dynamic;
    const placement place = nearest_shared(r.w.launch, r.shared_offset(), dynamic).place;
    std::byte* memory = r.w.block.cluster.blocks[r.shared_rank()].shared.data();
    return {r.address - r.shared_offset() + place.offset, place.size, memory + place.offset};
  }
  if (r.is_local()) {
    std::vector<std::byte>& memory = r.w.stack(r.lane).memory;
    return {window::local, memory.size(), memory.data()};
  }
  if (r.is_parameter() && !r.writes)
    return {window::parameter, r.w.launch.parameters.size(), r.w.launch.parameters.data()};
  allocation* memory = r.w.world.memory.find(r.address);
  if (memory == nullptr || !may_use(r, *memory)) return {};
  if (memory->is_pool()) return region_in_pool(r, *memory);
  return {memory->address(), memory->size(), nullptr, memory};
}

std::string describe(const request& r) {
  if (window::contains(window::shared, r.address) && !r.is_shared()) {
    return fmt::format("at shared address {:#x}, which is not in memory that it can reach",
                       r.address - window::shared);
  }
  if (r.is_local()) {
    return fmt::format("at offset {} of the thread's local memory, which has {} bytes",
                       static_cast<s32>(r.address - window::local), r.w.stack(r.lane).memory.size());
  }
  if (r.is_parameter()) {
    return fmt::format("at offset {} of the kernel's read-only parameters, which have {} bytes",
                       r.address - window::parameter, r.w.launch.parameters.size());
  }
  const allocation* memory = r.w.world.memory.find(r.address);
  std::string text = describe_address(r.w.world, &r.w.launch, r.address);
  if (memory == nullptr || may_use(r, *memory)) return text;
  if (memory->kind() == memory_kind::constant) return text + ", which is constant memory";
  if (!r.may_be(state_space::global)) return text + ", which is global memory";
  if (memory->rights())
    return text + fmt::format(", whose mapping does not allow device {} that", r.w.launch.device);
  return text + fmt::format(" on device {}, to which device {} has not enabled peer access", memory->device(),
                            r.w.launch.device);
}

[[noreturn]] void reject(const request& r, u64 alignment) {
  const std::string action = fmt::format("{} {} bytes", r.writes ? "writes" : "reads", r.bytes);
  const std::string what =
      fmt::format("a {} of {} bytes {}", r.writes ? "write" : "read", r.bytes, describe(r));
  if (const std::optional<std::string> cause = blame_early_load(r.w, r.lane)) {
    raise_fault(r.w, r.lane, r.address % alignment != 0 ? "misaligned" : "out-of-bounds", action,
                what + *cause, remedy_for_early_load);
  }
  if (r.address % alignment != 0) {
    raise_fault(r.w, r.lane, "misaligned", action,
                fmt::format("{}; the address must be a multiple of {}", what, alignment),
                "align the buffer and every offset into it, or use a narrower access");
  }
  raise_fault(
      r.w, r.lane, "out-of-bounds", action, what,
      r.w.world.memory.was_freed(r.address)
          ? "free it only after the last work that uses it, in that work's stream or after a wait for it"
          : "check the index against the size, and where the pointer came from");
}

[[gnu::always_inline]] inline byte_range range_of_warp(const per_lane<u64>& addresses, u64 bytes) {
  const u64 first = addresses[0], step = addresses[1] - first;
  if (step != 0 && step != bytes) return {};
  u64 differences = 0, expected = first;
  for (int lane = 0; lane < warp_size; ++lane, expected += step) differences |= addresses[lane] ^ expected;
  return differences == 0 ? byte_range{first, bytes + step * (warp_size - 1)} : byte_range{};
}

template <class AddressOf>
[[gnu::always_inline]] inline bool locate_each(warp& w, lane_mask lanes, state_space space,
                                               AddressOf address_of, const memory_access& what,
                                               per_lane<std::byte*>& bytes, const stored_values* values,
                                               bool is_multicast = false) {
  const u64 size = what.bytes;
  const u64 first = address_of(first_lane(lanes));
  per_lane<u64> addresses;
  u64 differing_bits = size - 1;
  u64 any_bits = 0;
  for_lanes_in_parallel(lanes, [&](int lane) {
    addresses[lane] = address_of(lane);
    differing_bits |= addresses[lane] ^ first;
    any_bits |= addresses[lane];
  });

  request r{w, first_lane(lanes), space, first, size, what.kind != access_kind::load, is_multicast};
  region current = region_of(r);
  bool per_thread = r.is_local();
  lane_mask in_global = 0;
  // Usually all lanes are in one aligned span inside one region, and one check covers them.
  const u64 span = differing_bits < allocation::page_bytes ? std::bit_ceil(differing_bits + 1) : 0;
  const u64 start = first & ~(span - 1);
  if (span != 0 && !per_thread && any_bits % size == 0 && current.holds(start, span)) {
    std::byte* host = current.bytes(start, span);
    for_lanes_in_parallel(lanes, [&](int lane) { bytes[lane] = host + (addresses[lane] - start); });
    if (current.owner != nullptr) in_global = lanes;
  } else {
    for_each_lane(lanes, [&](int lane) {
      r.lane = lane;
      r.address = addresses[lane];
      if (current.begin == window::local || !current.holds(r.address, size)) current = region_of(r);
      if ((r.address & (size - 1)) != 0 || !current.holds(r.address, size)) reject(r, size);
      bytes[lane] = current.bytes(r.address, size);
      per_thread = per_thread && current.begin == window::local;
      if (current.owner != nullptr) in_global |= lane_bit(lane);
    });
  }
  if (store_buffer* stores = w.block.cluster.stores; stores != nullptr && in_global != 0)
    r.writes ? stores->redirect_stores(in_global, what.bytes, bytes)
             : stores->redirect_loads(in_global, bytes);
  if (w.world.trace != nullptr) [[unlikely]]
    w.world.trace->on_access(w, lanes, what, addresses);
  if (w.world.events != nullptr) {
    memory_access told = what;
    if (lanes == all_lanes && !per_thread) told.range = range_of_warp(addresses, size);
    if (values != nullptr && !per_thread) told.keeps_value = values->lanes_that_keep(lanes, bytes);
    w.world.events->accessed(w, lanes, told, addresses, &bytes);
  }
  return !per_thread;
}

}  // namespace

std::string describe_address(world& where, const launch* l, u64 generic) {
  if (window::contains(window::shared, generic)) {
    shared_variable dynamic;
    const shared_variable& near = nearest_shared(*l, shared_offset_of(generic), dynamic);
    return fmt::format("at offset {} of {} ({} bytes)", s64{shared_offset_of(generic)} - near.place.offset,
                       &near == &dynamic ? "dynamic shared memory" : "the shared variable " + near.name,
                       near.place.size);
  }
  const allocation* memory = where.memory.find(generic);
  if (memory == nullptr) return fmt::format("at {:#x}, {}", generic, where.memory.describe_stray(generic));
  if (memory->is_pool()) {
    if (const piece_ptr piece =
            where.pieces.find(generic, l != nullptr ? l->pieces : pool_view{where.pieces.now()}))
      return fmt::format("at offset {} of {}", generic - piece->address, where.pieces.describe(*piece));
  }
  return fmt::format("at offset {} of {} at {:#x}", generic - memory->address(), memory->description(),
                     memory->address());
}

u64 window_of(state_space space) {
  switch (space) {
    case state_space::shared:
    case state_space::cluster_shared: return window::shared;
    case state_space::local: return window::local;
    case state_space::parameter: return window::parameter;
    case state_space::constant: return window::constant;
    default: return 0;
  }
}

bool locate(warp& w, lane_mask lanes, const address_operand& where, const memory_access& what,
            per_lane<std::byte*>& bytes, const stored_values* values) {
  const u64* bases = w.values(where.base);
  return locate_each(
      w, lanes, where.space, [&](int lane) { return where.generic(bases[lane]); }, what, bytes, values);
}

bool locate_at(warp& w, lane_mask lanes, state_space space, const per_lane<u64>& addresses,
               const memory_access& what, per_lane<std::byte*>& bytes, const stored_values* values) {
  return locate_each(w, lanes, space, [&](int lane) { return addresses[lane]; }, what, bytes, values);
}

std::byte* locate_copy(warp& w, int lane, u64 address, const memory_access& what) {
  per_lane<std::byte*> bytes;
  locate_each(
      w, lane_bit(lane), state_space::global, [&](int) { return address; }, what, bytes, nullptr, true);
  return bytes[lane];
}

located_bytes locate_range(warp& w, int lane, state_space space, u64 generic, u64 bytes, u64 alignment,
                           bool writes) {
  if (bytes == 0) return {};
  const request r{w, lane, space, generic, bytes, writes};
  const region found = region_of(r);
  if (generic % alignment != 0 || !found.holds(generic, bytes)) reject(r, alignment);
  return {found.bytes(generic, bytes), found.owner};
}

}  // namespace checker::machine
