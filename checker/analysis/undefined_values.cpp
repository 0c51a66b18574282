#include "analysis/undefined_values.hpp"

#include <algorithm>
#include <cstring>

#include <fmt/core.h>

#include "machine/addressing.hpp"
#include "machine/matrices.hpp"
#include "machine/meeting.hpp"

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
  return result;
}

bool is_all_defined(const machine::warp& w, u64 address, u64 bytes) {
  const std::vector<u8>& is_defined = owner_of(w.block.cluster, address).undefined.is_defined;
  return !is_defined.empty() &&
         std::memchr(&is_defined[machine::shared_offset_of(address)], 0, bytes) == nullptr;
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
      address != 0 ? report::kind::unwritten_shared : report::kind::absent_lane, value.from.what,
      here(w, value.lanes), [&]() -> wording {
        if (address != 0) {
          return {fmt::format("a value is used that was read {}, where nothing had been written",
                              machine::describe_address(w.context, &w.launch, address)),
                  "write every element that is read, tails included, and sync before reading", "reads it",
                  use};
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

void undefined_values::on_access(machine::warp& w, lane_mask lanes, const machine::memory_access& what,
                                 const machine::per_lane<u64>& addresses) {
  if (!w.is_watched && !is_shared(addresses[first_lane(lanes)])) return;
  const machine::data_flow& flow = *w.instruction_of(first_lane(lanes)).flow;
  const bool reads = what.kind != machine::access_kind::store,
             writes = what.kind != machine::access_kind::load;
  const int step = std::min(what.element_bytes, 8);
  if (!w.is_watched && !writes && is_all_defined(w, lanes, what.bytes, addresses)) return;
  registers undefined(w);
  for (int i = 0; i * step < what.bytes; ++i) {
    const auto row = static_cast<std::size_t>(i);
    const taint operand =
        writes && row < flow.inputs.size() ? undefined.of(flow.inputs[row], lanes) : taint{};
    taint loaded;
    machine::for_each_lane(lanes, [&](int lane) {
      const u64 address = addresses[lane] + static_cast<u64>(i) * step;
      const bool is_tainted = machine::has_lane(operand.lanes, lane);
      if (!is_shared(address)) {
        if (is_tainted && !machine::window::contains(machine::window::local, address))
          report_use(w, {lane_bit(lane), operand.from}, "stores it");
        return;
      }
      const std::optional<origin> old = reads ? undefined_at(w, lane, address, step) : std::nullopt;
      if (old) merge(loaded, {lane_bit(lane), *old});
      if (!writes) return;
      // A sum with an undefined value is one too.
      const auto& modifiers = w.instruction_of(lane).source->modifiers;
      const std::optional<origin> next = is_tainted                                          ? operand.from
                                         : old && std::ranges::count(modifiers, "exch") == 0 ? old
                                                                                             : std::nullopt;
      block_state& owner = owner_of(w.block.cluster, address);
      define(owner.undefined, owner, machine::shared_offset_of(address), step, !next);
      if (next) owner.undefined.stored[machine::shared_offset_of(address)] = *next;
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
      if (const std::optional<origin> from = undefined_at(w, copy.lane, address + offset, word))
        return report_use(w, {lane_bit(copy.lane), *from}, "copies it out");
    }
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
      return has_all ? std::nullopt : undefined_at(w, each.lane, address_of(each), size);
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
    return in(of_a, each.row)      ? of_a[each.row]
           : in(of_b, each.column) ? of_b[each.column]
                                   : origins[each.row * result.columns + each.column];
  });
}

}  // namespace checker::analysis
