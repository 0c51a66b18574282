#include "analysis/undefined_values.hpp"

#include <algorithm>
#include <cstring>
#include <set>

#include <fmt/core.h>

#include "machine/addressing.hpp"
#include "machine/matrices.hpp"
#include "machine/meeting.hpp"
#include "machine/store_buffer.hpp"

namespace checker::analysis {
namespace {

using machine::first_lane;
using machine::lane_bit;
using taint = undefined_state::taint;

u32 name_of(machine::reg which) { return which.index; }
u32 name_of(machine::predicate which) { return which.index | u32{1} << 31; }

/// One warp's registers that hold undefined values.
class registers {
 public:
  explicit registers(machine::warp& w) : w_(w), all_(state_of(w.block).undefined.registers) {}

  template <class Register>
  taint of(Register which, lane_mask lanes) const {
    if (!w_.is_watched) return {};
    const auto found = all_[w_.index].find(name_of(which));
    return found == all_[w_.index].end() ? taint{} : taint{found->second.lanes & lanes, found->second.from};
  }

  /// The lanes get the value, which is defined in all but `value.lanes`.
  template <class Register>
  void set(Register which, lane_mask lanes, const taint& value) {
    if (!w_.is_watched && value.lanes == 0) return;
    all_.resize(w_.block.warps.size());
    auto& own = all_[w_.index];
    const lane_mask undefined = (of(which, ~lanes).lanes) | value.lanes;
    if (undefined == 0) {
      own.erase(name_of(which));
    } else {
      taint& kept = own[name_of(which)];
      kept = {undefined, value.lanes != 0 ? value.from : kept.from};
    }
    w_.is_watched = !own.empty();
  }

 private:
  machine::warp& w_;
  std::vector<std::unordered_map<u32, taint>>& all_;
};

void merge(taint& into, const taint& more) {
  if (more.lanes != 0) into = {into.lanes | more.lanes, more.from};
}

/// The lanes in which an operand alone decides an `and` or an `or`.
lane_mask decided_by(machine::warp& w, const registers& undefined, const machine::data_flow& flow,
                     bool is_and) {
  lane_mask decided = 0;
  for (const machine::predicate each : flow.predicate_inputs)
    decided |= (is_and ? ~w.test(each) : w.test(each)) & ~undefined.of(each, machine::all_lanes).lanes;
  for (const machine::reg each : is_and ? flow.inputs : std::vector<machine::reg>()) {
    machine::for_each_lane(~undefined.of(each, machine::all_lanes).lanes,
                           [&](int lane) { decided |= w.values(each)[lane] == 0 ? lane_bit(lane) : 0; });
  }
  return decided;
}

/// It may put an element beside others, or pick one out.
bool is_packing(const machine::instruction& next) {
  static const std::set<std::string_view> opcodes{"mov", "cvt", "prmt", "shf", "bfi", "or", "lop3"};
  return opcodes.contains(next.source->opcode);
}

bool only_moves_bits(const machine::instruction& next) {
  static const std::set<std::string_view> opcodes{"shl", "shr", "and", "bfe", "selp"};
  const auto is_float = [](std::string_view modifier) {
    return modifier.starts_with('f') || modifier.starts_with("bf");
  };
  if (next.source->opcode == "cvt") return std::ranges::none_of(next.source->modifiers, is_float);
  return is_packing(next) || opcodes.contains(next.source->opcode);
}

taint result_of(machine::warp& w, const registers& undefined, const machine::instruction& next,
                lane_mask lanes) {
  const machine::data_flow& flow = *next.flow;
  const std::string_view opcode = next.source->opcode;
  taint result;
  for (const machine::predicate each : flow.predicate_inputs) merge(result, undefined.of(each, lanes));
  for (std::size_t i = 0; i < flow.inputs.size(); ++i) {
    const lane_mask chosen = opcode != "selp"
                                 ? machine::all_lanes
                                 : w.test(flow.predicate_inputs[0]) ^ (i == 0 ? 0 : machine::all_lanes);
    merge(result, undefined.of(flow.inputs[i], lanes & chosen));
  }
  if (result.lanes != 0 && (opcode == "and" || opcode == "or"))
    result.lanes &= ~decided_by(w, undefined, flow, opcode == "and");
  if (result.lanes == 0 || !result.from.is_global()) return result;
  result.from.is_computed = result.from.is_computed || !only_moves_bits(next) ||
                            (opcode == "selp" && undefined.of(flow.predicate_inputs[0], lanes).lanes != 0);
  // A register with a defined element counts as defined, since that may be the only one that is used.
  const std::size_t packed = opcode == "prmt" || opcode == "shf" || opcode == "bfi" ? 2 : flow.inputs.size();
  for (std::size_t i = 0; is_packing(next) && i < std::min(packed, flow.inputs.size()); ++i) {
    lane_mask says_nothing = undefined.of(flow.inputs[i], lanes).lanes;
    if (opcode == "prmt")
      machine::for_each_lane(
          lanes, [&](int lane) { says_nothing |= w.values(flow.inputs[i])[lane] == 0 ? lane_bit(lane) : 0; });
    result.lanes &= says_nothing;
  }
  return result;
}

bool is_all_defined(const machine::warp& w, u64 address, u64 bytes) {
  const std::vector<u8>& is_defined = owner_of(w.block.cluster, address).undefined.is_defined;
  return !is_defined.empty() &&
         std::memchr(&is_defined[machine::shared_offset_of(address)], 0, bytes) == nullptr;
}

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

bool is_all_defined(const machine::warp& w, lane_mask lanes, int bytes,
                    const machine::per_lane<u64>& addresses) {
  bool all = true;
  u64 previous = 0;
  machine::for_each_lane(lanes, [&](int lane) {
    const u64 address = addresses[lane];
    if (std::exchange(previous, address) == address || !is_shared(address)) return;
    all = all && is_all_defined(w, address, bytes);
  });
  return all;
}

/// A register counts as undefined only if all its elements are, since it may hold one that is used beside padding.
template <class OriginOf>
void set_fragment(registers& undefined, const machine::fragment& held, OriginOf origin_of) {
  const std::size_t in_register = std::size_t{machine::warp_size} * 32 / held.type.bits;
  for (std::size_t first = 0; first < held.elements.size(); first += in_register) {
    taint value{machine::all_lanes, {}};
    for (const machine::fragment::element& each : std::span(held.elements).subspan(first, in_register)) {
      const std::optional<undefined_state::origin> from = origin_of(each);
      value = from ? taint{value.lanes, *from} : taint{value.lanes & ~lane_bit(each.lane), value.from};
    }
    undefined.set(held.elements[first].holder, machine::all_lanes, value);
  }
}

void define(undefined_state& memory, const block_state& owner, u32 offset, u64 bytes, bool is_defined) {
  memory.is_defined.resize(owner.source.shared.size());
  std::fill_n(&memory.is_defined[offset], bytes, is_defined ? 1 : 0);
}

}  // namespace

void undefined_values::report_use(const machine::warp& w, const taint& value, const char* use) {
  if (value.lanes == 0) return;
  const u64 address = value.from.address;
  out_.add(
      value.from.is_global() ? report::kind::unwritten_global
      : address != 0         ? report::kind::unwritten_shared
                             : report::kind::absent_lane,
      value.from.what, here(w, value.lanes), [&]() -> wording {
        if (address != 0) {
          return {fmt::format("a value is used that was read {}, where nothing had been written",
                              machine::describe_address(w.context, &w.launch, address)),
                  value.from.is_global()
                      ? "write or clear it first, or keep what is not written from the result; a copy of "
                        "unwritten memory is unwritten too"
                      : "write every element that is read, tails included, and sync before reading",
                  "reads it", use};
        }
        return {
            "a value is used that was shuffled from a lane that has exited, does not exist, or is not in the "
            "mask",
            "use the result only where the source lane took part, or give the absent lanes a neutral value",
            "shuffles it", use};
      });
}

void undefined_values::on_instruction(machine::warp& w, const machine::instruction& next) {
  if (!next.flow) return;
  const machine::data_flow& flow = *next.flow;
  const std::string_view opcode = next.source->opcode;
  registers undefined(w);
  const lane_mask lanes = w.running() & w.test(next.guard);
  const taint guard = undefined.of(next.guard, w.running());
  const bool has_result = !flow.outputs.empty() || !flow.predicate_outputs.empty();
  if (!has_result) report_use(w, guard, "branches on it");
  // Matrices take addresses from as many lanes as they have rows.
  const std::size_t matrices = opcode.ends_with("matrix") ? flow.inputs.size() + flow.outputs.size() : 4;
  for (const machine::reg each : flow.addresses)
    report_use(w, undefined.of(each, lanes & machine::low_bits(static_cast<int>(8 * matrices))),
               "makes an address of it");
  // These have events of their own.
  if (opcode == "shfl" || opcode == "st" || opcode == "red" || opcode == "atom" || opcode.ends_with("mma") ||
      opcode.ends_with("matrix"))
    return;

  taint result = opcode == "ld" ? taint{} : result_of(w, undefined, next, lanes);
  if (!has_result) return report_use(w, result, "depends on it");
  merge(result, guard);
  for (const machine::reg each : flow.outputs) undefined.set(each, lanes, result);
  for (const machine::predicate each : flow.predicate_outputs) undefined.set(each, lanes, result);
}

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
    const bool is_plain = is_shared(first) ? !writes && is_all_defined(w, lanes, what.bytes, addresses)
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
  const bool keeps_old = reads && writes && std::ranges::count(at.source->modifiers, "exch") == 0;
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
      const std::optional<origin> old =
          reads && !at.only_steers_prefetch ? read_piece(w, part) : std::nullopt;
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

void undefined_values::on_shuffle(machine::warp& w, lane_mask lanes, const machine::per_lane<int>& sources) {
  lane_mask from_absent = 0;
  machine::for_each_lane(lanes, [&](int lane) { from_absent |= sources[lane] < 0 ? lane_bit(lane) : 0; });
  if (from_absent == 0 && !w.is_watched) return;
  registers undefined(w);
  taint result;
  if (from_absent != 0) result = {from_absent, {here(w, from_absent)}};
  machine::for_each_lane(lanes & ~from_absent, [&](int lane) {
    const taint source = undefined.of(w.meetings[sources[lane]]->inputs[0], lane_bit(sources[lane]));
    if (source.lanes != 0) merge(result, {lane_bit(lane), source.from});
  });
  machine::for_each_lane(lanes, [&](int lane) {
    undefined.set(w.meetings[lane]->result, lane_bit(lane), {result.lanes & lane_bit(lane), result.from});
    undefined.set(w.meetings[lane]->result_predicate, lane_bit(lane), {});
  });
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

void undefined_values::on_matrix_move(machine::warp& w, const machine::matrix_move_event& move) {
  const machine::fragment& held = move.held;
  const u64 size = held.type.bytes(), line_bytes = size * (move.lines_are_rows ? held.columns : held.rows);
  const std::span lines(move.lines.data(), move.lines_are_rows ? held.rows : held.columns);
  const auto address_of = [&](const machine::fragment::element& each) {
    return move.lines_are_rows ? lines[each.row] + size * each.column : lines[each.column] + size * each.row;
  };
  registers undefined(w);
  if (!move.stores) {
    const bool has_all = std::ranges::all_of(
        lines, [&](u64 line) { return !is_shared(line) || is_all_defined(w, line, line_bytes); });
    if (has_all && !w.is_watched) return;
    return set_fragment(undefined, held, [&](const machine::fragment::element& each) {
      return has_all || !is_shared(address_of(each)) ? std::nullopt
                                                     : undefined_at(w, each.lane, address_of(each), size);
    });
  }
  for (const machine::fragment::element& each : held.elements) {
    const taint value = undefined.of(each.holder, lane_bit(each.lane));
    const u64 address = address_of(each);
    if (!is_shared(address)) {
      report_use(w, value, "stores it");
      continue;
    }
    block_state& owner = owner_of(w.block.cluster, address);
    define(owner.undefined, owner, machine::shared_offset_of(address), size, value.lanes == 0);
    if (value.lanes != 0) owner.undefined.stored[machine::shared_offset_of(address)] = value.from;
  }
}

std::vector<std::optional<undefined_values::origin>> undefined_values::undefined_rows(
    machine::warp& w, const machine::factor& of) {
  std::vector<std::optional<origin>> rows;
  const auto mark = [&](int row, const origin& from) {
    rows.resize(std::max<std::size_t>(rows.size(), row + 1));
    rows[row] = from;
  };
  if (of.in_registers != nullptr && w.is_watched) {
    for (const machine::fragment::element& each : of.in_registers->without_repeats()) {
      if (const taint value = registers(w).of(each.holder, lane_bit(each.lane)); value.lanes != 0)
        mark(each.row, value.from);
    }
  }
  for (std::size_t i = 0; of.in_shared != nullptr && i < of.in_shared->chunks.size(); ++i) {
    const machine::shared_matrix::chunk& each = of.in_shared->chunks[i];
    if (is_all_defined(w, each.address, machine::shared_matrix::chunk_bytes)) continue;
    const u64 size = of.in_shared->type.bytes();
    for (int j = 0; j < of.in_shared->chunk_elements(); ++j) {
      if (const std::optional<origin> from = undefined_at(w, 0, each.address + j * size, size))
        mark(each.row + (of.in_shared->is_transposed ? j : 0), *from);
    }
  }
  return rows;
}

void undefined_values::on_product(machine::warp& w, const machine::product_event& product) {
  const auto of_a = undefined_rows(w, product.a), of_b = undefined_rows(w, product.b);
  if (of_a.empty() && of_b.empty() && !w.is_watched) return;
  registers undefined(w);
  const machine::fragment& result = product.result;
  std::vector<std::optional<origin>> origins(result.without_repeats().size());
  for (std::size_t i = 0; product.added != nullptr && i < origins.size(); ++i) {
    const machine::fragment::element& each = product.added->elements[i];
    if (const taint value = undefined.of(each.holder, lane_bit(each.lane)); value.lanes != 0)
      origins[each.row * result.columns + each.column] = value.from;
  }
  set_fragment(undefined, result, [&](const machine::fragment::element& each) {
    const auto in = [](const auto& rows, std::size_t which) {
      return which < rows.size() ? rows[which] : std::nullopt;
    };
    std::optional<origin> from = in(of_a, each.row)      ? of_a[each.row]
                                 : in(of_b, each.column) ? of_b[each.column]
                                                         : origins[each.row * result.columns + each.column];
    if (from) from->is_computed = true;
    return from;
  });
}

}  // namespace checker::analysis
