// How undefined values pass through loads, stores and copies.
#include <algorithm>
#include <cstring>

#include "analysis/access/lane_addresses.hpp"
#include "analysis/exemptions/unchecked_loads.hpp"
#include "analysis/undefined/undefined_places.hpp"
#include "analysis/undefined/undefined_values.hpp"
#include "machine/memory/store_buffer.hpp"

namespace checker::analysis {
namespace {

using machine::first_lane;
using machine::lane_bit;
using registers = undefined_registers;

bool is_local(u64 address) { return machine::window::contains(machine::window::local, address); }

u64 local_key(const machine::warp& w, int lane, u64 address) {
  return static_cast<u64>(w.index * machine::warp_size + lane) << 32 | static_cast<u32>(address);
}

/// The aligned word that holds the address, whose byte is at `contents`.
u32 word_round(u64 address, const std::byte* contents) {
  u32 word = 0;
  std::memcpy(&word, contents - address % sizeof word, sizeof word);
  return word;
}

/// A quick test, which errs towards true: whether the access may read or write what looks like unwritten global memory.
bool may_meet_unwritten(machine::warp& w, lane_mask lanes, const machine::memory_access& what,
                        const machine::per_lane<u64>& addresses,
                        const machine::per_lane<std::byte*>& contents) {
  bool found = false;
  if (what.kind != machine::access_kind::store) {
    machine::for_each_lane(lanes, [&](int lane) {
      const std::byte* first = contents[lane] - addresses[lane] % sizeof(u32);
      for (int at = 0; at < what.bytes; at += sizeof(u32))
        found |= word_round(0, first + at) == machine::unwritten_word;
    });
    return found;
  }
  const u64 step = std::min(what.element_bytes, 8), compared = std::min(step, unwritten_memory::word_bytes);
  u64 offset = 0;
  for (const machine::reg row : w.instruction_of(first_lane(lanes)).flow->inputs) {
    const u64* values = w.values(row);
    machine::for_each_lane(lanes, [&](int lane) {
      found |= unwritten_memory::look_unwritten(values[lane], addresses[lane] + offset, compared) ||
               values[lane] >> 32 == machine::unwritten_word;
    });
    offset += step;
  }
  return found;
}

bool are_all_defined(const machine::warp& w, lane_mask lanes, int bytes,
                     const machine::per_lane<u64>& addresses) {
  if (const std::optional<machine::byte_range> range = range_of_warp(lanes, addresses, bytes))
    return is_all_defined(w, range->address, range->bytes);
  bool all = true;
  u64 previous = 0;
  machine::for_each_lane(lanes, [&](int lane) {
    const u64 address = addresses[lane];
    if (std::exchange(previous, address) == address || !is_shared(address)) return;
    all = all && is_all_defined(w, address, bytes);
  });
  return all;
}

/// For a store of defined values. Returns false if some lanes store outside shared memory.
bool define_all(const machine::warp& w, lane_mask lanes, int bytes, const machine::per_lane<u64>& addresses) {
  const auto define_range = [&](u64 address, u64 count) {
    block_state& owner = owner_of(w.block.cluster, address);
    define(owner.undefined, owner, machine::shared_offset_of(address), count, true);
  };
  if (const std::optional<machine::byte_range> range = range_of_warp(lanes, addresses, bytes)) {
    define_range(range->address, range->bytes);
    return true;
  }
  bool are_all_shared = true;
  machine::for_each_lane(lanes, [&](int lane) {
    is_shared(addresses[lane]) ? define_range(addresses[lane], bytes)
                               : static_cast<void>(are_all_shared = false);
  });
  return are_all_shared;
}

}  // namespace

std::optional<undefined_values::origin> undefined_values::undefined_at(const machine::warp& w, int lane,
                                                                       u64 address, u64 bytes) {
  const undefined_state& memory = owner_of(w.block.cluster, address).undefined;
  const u32 offset = machine::shared_offset_of(address);
  if (offset < machine::reserved_shared_bytes) return std::nullopt;
  if (!memory.is_defined.empty() &&
      std::any_of(&memory.is_defined[offset], &memory.is_defined[offset] + bytes, std::identity()))
    return std::nullopt;
  const auto stored = memory.stored.find(offset);
  return stored != memory.stored.end() ? stored->second : origin{here(w, lane_bit(lane)), address};
}

std::optional<undefined_values::origin> undefined_values::read_piece(const machine::warp& w,
                                                                     const piece& at) {
  if (is_shared(at.address)) return undefined_at(w, at.lane, at.address, at.bytes);
  if (at.contents == nullptr) return std::nullopt;
  if (is_local(at.address)) {
    const auto& local = state_of(w.block).undefined.local;
    std::optional<origin> from;
    for (u64 i = 0; i < at.bytes; ++i) {
      const auto found = local.find(local_key(w, at.lane, at.address + i));
      if (found == local.end() || found->second.value != at.contents[i]) return std::nullopt;
      from = found->second.from;
    }
    return from;
  }
  if (at.address < machine::window::global) return std::nullopt;
  for (u64 i = 0; i < at.bytes; i += unwritten_memory::word_bytes) {
    if (word_round(at.address + i, at.contents + i) != machine::unwritten_word ||
        !global_.is_unwritten(at.address + i))
      return std::nullopt;
  }
  return origin{here(w, lane_bit(at.lane)), at.address};
}

void undefined_values::write_piece(const machine::warp& w, const piece& at,
                                   const std::optional<origin>& from) {
  if (is_shared(at.address)) {
    block_state& owner = owner_of(w.block.cluster, at.address);
    const u32 offset = machine::shared_offset_of(at.address);
    define(owner.undefined, owner, offset, at.bytes, !from);
    for (u32 i = 0; from && i < at.bytes; ++i) owner.undefined.stored[offset + i] = *from;
    return;
  }
  if (is_local(at.address)) {
    auto& local = state_of(w.block).undefined.local;
    for (u64 i = 0; i < at.bytes; ++i) {
      const u64 key = local_key(w, at.lane, at.address + i);
      from ? static_cast<void>(local[key] = {*from, static_cast<std::byte>(at.value >> 8 * i)})
           : static_cast<void>(local.erase(key));
    }
    return;
  }
  if (from && (!from->is_global() || from->is_computed))
    report_use(w, {lane_bit(at.lane), *from}, "stores it");
  for (u64 i = 0; i < at.bytes; i += unwritten_memory::word_bytes) {
    if (unwritten_memory::look_unwritten(at.value >> 8 * i, at.address + i,
                                         std::min(at.bytes, unwritten_memory::word_bytes)))
      global_.set_written(at.address + i, !from);
  }
}

void undefined_values::on_access(machine::warp& w, lane_mask lanes, const machine::memory_access& what,
                                 const machine::per_lane<u64>& addresses,
                                 const machine::per_lane<std::byte*>* contents) {
  const bool reads = what.kind != machine::access_kind::store,
             writes = what.kind != machine::access_kind::load;
  if (const u64 first = addresses[first_lane(lanes)]; !w.is_watched) {
    if (is_shared(first) && !reads && define_all(w, lanes, what.bytes, addresses)) return;
    const bool is_plain = is_shared(first) ? !writes && are_all_defined(w, lanes, what.bytes, addresses)
                          : is_local(first)
                              ? state_of(w.block).undefined.local.empty()
                              : first < machine::window::global || first >= machine::window::global_end ||
                                    contents == nullptr ||
                                    !may_meet_unwritten(w, lanes, what, addresses, *contents);
    if (is_plain) return;
  }
  const machine::instruction& at = w.instruction_of(first_lane(lanes));
  const machine::data_flow& flow = *at.flow;
  // A sum with an undefined value is one too.
  const bool keeps_old = reads && writes && at.operation.update != machine::update_kind::exchange;
  const u64 step = std::min(what.element_bytes, 8);
  registers undefined(w);
  for (std::size_t row = 0; row * step < static_cast<u64>(what.bytes); ++row) {
    const bool has_operand = writes && row < flow.inputs.size();
    const taint operand = has_operand ? undefined.of(flow.inputs[row], lanes) : taint{};
    taint loaded;
    machine::for_each_lane(lanes, [&](int lane) {
      const piece part{lane, addresses[lane] + row * step, step,
                       contents != nullptr ? (*contents)[lane] + row * step : nullptr,
                       has_operand ? w.values(flow.inputs[row])[lane] : 0};
      const std::optional<origin> old = reads && !is_only_a_hint(at) ? read_piece(w, part) : std::nullopt;
      if (old) merge(loaded, {lane_bit(lane), *old});
      if (!writes) return;
      std::optional<origin> next = machine::has_lane(operand.lanes, lane) ? operand.from
                                   : keeps_old                            ? old
                                                                          : std::nullopt;
      if (next && keeps_old) next->is_computed = true;
      write_piece(w, part, next);
    });
    if (reads && row < flow.outputs.size()) undefined.set(flow.outputs[row], lanes, loaded);
  }
}

void undefined_values::on_copy(const machine::copy_event& copy, std::span<const machine::byte_range> sources,
                               std::span<const machine::byte_range> destinations) {
  const machine::warp& w = *copy.issuer;
  constexpr u64 word = 4;
  if (destinations.empty() || is_shared(destinations[0].address)) {
    for (const auto& [address, bytes] : destinations) {
      block_state& owner = owner_of(w.block.cluster, address);
      if (bytes != 0) define(owner.undefined, owner, machine::shared_offset_of(address), bytes, true);
    }
    return;
  }
  for (const auto& [address, bytes] : sources) {
    for (u64 offset = 0; is_shared(address) && offset < bytes; offset += word) {
      const std::optional<origin> from = undefined_at(w, copy.lane, address + offset, word);
      if (from && (!from->is_global() || from->is_computed))
        return report_use(w, {lane_bit(copy.lane), *from}, "copies it out");
    }
  }
}

void undefined_values::on_plain_copy(const machine::copy_event& copy) {
  const machine::warp& w = *copy.issuer;
  machine::allocation* owner =
      is_shared(copy.destination) && copy.source_bytes != 0 ? w.context.memory.find(copy.source) : nullptr;
  if (owner == nullptr) return;
  const std::byte* source = owner->bytes(copy.source, copy.source_bytes);
  constexpr u64 word = unwritten_memory::word_bytes;
  for (u64 offset = 0; offset + word <= copy.source_bytes; offset += word) {
    // Its own cluster may have written it since it began to run ahead.
    std::array<std::byte, word> seen{};
    if (word_round(0, source + offset) != machine::unwritten_word) continue;
    machine::store_buffer* stores = w.block.cluster.stores;
    if (stores != nullptr) stores->read(seen.data(), source + offset, word);
    const auto from = read_piece(
        w, {copy.lane, copy.source + offset, word, stores != nullptr ? seen.data() : source + offset, 0});
    if (from) write_piece(w, {copy.lane, copy.destination + offset, word, nullptr, 0}, from);
  }
}

}  // namespace checker::analysis
