// How undefined values pass through loads, stores and copies.
#include <algorithm>
#include <cstring>

#include "analysis/exemptions/unchecked_loads.hpp"
#include "analysis/undefined/undefined_places.hpp"
#include "analysis/undefined/undefined_values.hpp"
#include "analysis/undefined/unwritten_filter.hpp"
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

u32 all_of(u64 bytes) { return static_cast<u32>(machine::low_bits(static_cast<int>(bytes))); }

u64 bits_of_bytes(u32 bytes) {
  u64 bits = 0;
  for (int i = 0; i < 8; ++i) bits |= (bytes >> i & 1) != 0 ? u64{0xff} << 8 * i : 0;
  return bits;
}

/// Memory is followed byte by byte. A byte with a bit field that has been set counts as defined, but any undefined bit spoils a computed one.
u32 undefined_bytes_of(const undefined_state::partial_taint& value, int lane) {
  u32 bytes = 0;
  for (int i = 0; i < 8; ++i) {
    const auto bits = static_cast<u8>(value.bits[lane] >> 8 * i);
    bytes |= (value.from.is_computed ? bits != 0 : bits == 0xff) ? 1U << i : 0;
  }
  return bytes;
}

bool are_all_defined(const machine::warp& w, lane_mask lanes, const machine::memory_access& what,
                     const machine::per_lane<u64>& addresses) {
  if (what.range.bytes != 0) return is_all_defined(w, what.range.address, what.range.bytes);
  bool all = true;
  u64 previous = 0;
  machine::for_each_lane(lanes, [&](int lane) {
    const u64 address = addresses[lane];
    if (std::exchange(previous, address) == address || !is_shared(address)) return;
    all = all && is_all_defined(w, address, what.bytes);
  });
  return all;
}

/// For a store of defined values. Returns false if some lanes store outside shared memory.
bool define_all(const machine::warp& w, lane_mask lanes, const machine::memory_access& what,
                const machine::per_lane<u64>& addresses) {
  const auto define_range = [&](u64 address, u64 count) {
    block_state& owner = owner_of(w.block.cluster, address);
    define(owner.undefined, owner, machine::shared_offset_of(address), count, true);
  };
  if (what.range.bytes != 0) {
    define_range(what.range.address, what.range.bytes);
    return true;
  }
  bool are_all_shared = true;
  machine::for_each_lane(lanes, [&](int lane) {
    is_shared(addresses[lane]) ? define_range(addresses[lane], what.bytes)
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

undefined_values::undefined_bytes undefined_values::read_piece(const machine::warp& w, const piece& at) {
  undefined_bytes found;
  if (is_shared(at.address)) {
    if (const std::optional<origin> from = undefined_at(w, at.lane, at.address, at.bytes))
      return {all_of(at.bytes), *from};
    for (u64 i = at.bytes; i-- > 0;) {
      if (const std::optional<origin> from = undefined_at(w, at.lane, at.address + i, 1))
        found = {found.some | 1U << i, *from};
    }
    return found;
  }
  if (at.contents == nullptr) return {};
  if (is_local(at.address)) {
    const auto& local = state_of(w.block).undefined.local;
    for (u32 i = 0; i < at.bytes; ++i) {
      const auto stored = local.find(local_key(w, at.lane, at.address + i));
      if (stored != local.end() && stored->second.value == at.contents[i])
        found = {found.some | 1U << i, stored->second.from};
    }
    return found;
  }
  if (at.address < machine::window::global) return {};
  const u64 offset = at.address % unwritten_memory::word_bytes;
  for (u64 i = 0; i < at.bytes; i += unwritten_memory::word_bytes)
    found.some |=
        global_.unwritten_bytes(at.address + i - offset, word_round(at.address + i, at.contents + i)) >>
        offset << i;
  found.some &= all_of(at.bytes);
  if (found.some == 0) return {};
  found.from = {here(w, lane_bit(at.lane)), at.address + std::countr_zero(found.some)};
  found.from.is_early = w.launch.started_early && !machine::has_lane(threads_of(w).has_waited, at.lane);
  return found;
}

void undefined_values::write_to_global(const machine::warp& w, const piece& at,
                                       const undefined_bytes& value) {
  // Padding may be copied along with what is defined, wherever it comes from.
  if (value.some != 0 &&
      (value.from.is_computed || (!value.from.is_global() && value.some == all_of(at.bytes))))
    report_use(w, {lane_bit(at.lane), value.from}, "stores it");
  if (at.contents == nullptr) return;
  constexpr u64 word_bytes = unwritten_memory::word_bytes;
  const u64 offset = at.address % word_bytes;
  const u32 stored = all_of(std::min(at.bytes, word_bytes)) << offset;
  for (u64 i = 0; i < at.bytes; i += word_bytes) {
    const u64 address = at.address + i - offset;
    const u32 before = word_round(at.address + i, at.contents + i);
    const u32 alike = stored & unwritten_memory::bytes_that_look_unwritten(
                                   static_cast<u32>(at.value >> 8 * i << 8 * offset));
    const u32 unwritten = alike & value.some >> i << offset;
    if (alike == stored || unwritten != 0 || global_.may_be_partial(address) ||
        (stored != unwritten_memory::whole_word && before == machine::unwritten_word))
      global_.on_store(address, before, stored, unwritten);
  }
}

void undefined_values::write_piece(const machine::warp& w, const piece& at, const undefined_bytes& value) {
  const auto is_undefined = [&](u64 byte) { return (value.some >> byte & 1) != 0; };
  if (is_shared(at.address)) {
    block_state& owner = owner_of(w.block.cluster, at.address);
    const u32 offset = machine::shared_offset_of(at.address);
    define(owner.undefined, owner, offset, at.bytes, true);
    for (u32 i = 0; value.some != 0 && i < at.bytes; ++i) {
      if (!is_undefined(i)) continue;
      define(owner.undefined, owner, offset + i, 1, false);
      owner.undefined.stored[offset + i] = value.from;
    }
  } else if (is_local(at.address)) {
    auto& local = state_of(w.block).undefined.local;
    for (u64 i = 0; i < at.bytes; ++i) {
      const u64 key = local_key(w, at.lane, at.address + i);
      is_undefined(i)
          ? static_cast<void>(local[key] = {value.from, static_cast<std::byte>(at.value >> 8 * i)})
          : static_cast<void>(local.erase(key));
    }
  } else {
    write_to_global(w, at, value);
  }
}

void undefined_values::on_access(machine::warp& w, lane_mask lanes, const machine::memory_access& what,
                                 const machine::per_lane<u64>& addresses,
                                 const machine::per_lane<std::byte*>* contents) {
  const bool reads = what.kind != machine::access_kind::store,
             writes = what.kind != machine::access_kind::load;
  if (const u64 first = addresses[first_lane(lanes)]; !w.is_watched) {
    if (is_shared(first) && !reads && define_all(w, lanes, what, addresses)) return;
    const bool is_plain = is_shared(first) ? !writes && are_all_defined(w, lanes, what, addresses)
                          : is_local(first)
                              ? state_of(w.block).undefined.local.empty()
                              : first < machine::window::global || first >= machine::window::global_end ||
                                    contents == nullptr ||
                                    !may_meet_unwritten(global_, w, lanes, what, addresses, *contents);
    if (is_plain) return;
  }
  const machine::instruction& at = w.instruction_of(first_lane(lanes));
  const machine::data_flow& flow = *at.flow;
  // A sum with an undefined value is one too.
  const bool keeps_old = reads && writes && at.operation.update != machine::update_kind::exchange;
  const bool adds = at.operation.update == machine::update_kind::add ||
                    at.operation.update == machine::update_kind::add_floats;
  const u64 step = std::min(what.element_bytes, 8);
  registers undefined(w);
  for (std::size_t row = 0; row * step < static_cast<u64>(what.bytes); ++row) {
    const bool has_operand = writes && row < flow.inputs.size();
    const taint operand = has_operand ? undefined.of(flow.inputs[row], lanes) : taint{};
    const undefined_state::partial_taint* partial_operand =
        has_operand ? undefined.partial_of(flow.inputs[row]) : nullptr;
    taint loaded;
    undefined_state::partial_taint partly_loaded;
    machine::for_each_lane(lanes, [&](int lane) {
      const piece part{lane, addresses[lane] + row * step, step,
                       contents != nullptr ? (*contents)[lane] + row * step : nullptr,
                       has_operand ? w.values(flow.inputs[row])[lane] : 0};
      const undefined_bytes old = reads && !is_only_a_hint(at) ? read_piece(w, part) : undefined_bytes{};
      // An atomic of a whole word is also how a byte beside padding is updated.
      if (old.some == all_of(step)) merge(loaded, {lane_bit(lane), old.from});
      // Fresh memory is followed bit by bit even if all of it is unwritten, as a bit field is written by reading its word.
      const bool follows_bits = old.some != all_of(step) || (old.from.is_global() && !old.from.is_computed);
      if (old.some != 0 && !writes && follows_bits) {
        partly_loaded.bits[lane] = bits_of_bytes(old.some);
        partly_loaded.from = old.from;
      }
      if (!writes) return;
      undefined_bytes next = keeps_old && old.some == all_of(step) ? old : undefined_bytes{};
      if (partial_operand != nullptr && partial_operand->bits[lane] != 0 && (!reads || adds))
        next = {undefined_bytes_of(*partial_operand, lane) & all_of(step), partial_operand->from};
      if (machine::has_lane(operand.lanes, lane)) next = {all_of(step), operand.from};
      next.from.is_computed = next.from.is_computed || keeps_old;
      write_piece(w, part, next);
    });
    if (!reads || row >= flow.outputs.size()) continue;
    undefined.set(flow.outputs[row], lanes, loaded);
    undefined.add_partial(flow.outputs[row], partly_loaded);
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
  for (const auto& [address, bytes] : destinations) global_.on_overwrite(address, bytes);
  for (const auto& [address, bytes] : sources) {
    for (u64 offset = 0; is_shared(address) && offset < bytes; offset += word) {
      const std::optional<origin> from =
          undefined_at(w, copy.lane, address + offset, std::min(word, bytes - offset));
      if (from && (!from->is_global() || from->is_computed))
        return report_use(w, {lane_bit(copy.lane), *from}, "copies it out");
    }
  }
}

void undefined_values::on_plain_copy(const machine::copy_event& copy) {
  const machine::warp& w = *copy.issuer;
  if (!is_shared(copy.destination)) return;
  constexpr u64 word = unwritten_memory::word_bytes;
  const u64 first = machine::round_up(copy.ignored_before, word),
            end = copy.source_bytes - copy.ignored_after;
  if (copy.ignored_before != 0 || copy.ignored_after != 0) {
    block_state& target = owner_of(w.block.cluster, copy.destination);
    define(target.undefined, target, machine::shared_offset_of(copy.destination), copy.ignored_before, false);
    define(target.undefined, target, machine::shared_offset_of(copy.destination + end), copy.ignored_after,
           false);
  }
  machine::allocation* owner = first < end ? w.world.memory.find(copy.source + first) : nullptr;
  if (owner == nullptr) return;
  const std::byte* source = owner->bytes(copy.source + first, end - first);
  for (u64 offset = first; offset + word <= end; offset += word, source += word) {
    // Its own cluster may have written it since it began to run ahead.
    std::array<std::byte, word> seen{};
    if (word_round(0, source) != machine::unwritten_word && !global_.may_be_partial(copy.source + offset))
      continue;
    machine::store_buffer* stores = w.block.cluster.stores;
    if (stores != nullptr) stores->read(seen.data(), source, word);
    const undefined_bytes value =
        read_piece(w, {copy.lane, copy.source + offset, word, stores != nullptr ? seen.data() : source, 0});
    if (value.some != 0) write_piece(w, {copy.lane, copy.destination + offset, word, nullptr, 0}, value);
  }
}

}  // namespace checker::analysis
