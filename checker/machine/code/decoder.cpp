#include "machine/code/decoder.hpp"

#include <algorithm>

#include "machine/code/special_registers.hpp"
#include "machine/instructions/families.hpp"
#include "ptx/errors.hpp"
#include "ptx/operands.hpp"

namespace checker::machine {

using ptx::operand_kind;
using ptx::state_space;

instruction decoder::decode() {
  action run = find_family(*this)(*this);
  require(modifiers_.empty());
  if (!preludes_.empty()) {
    preludes_.push_back(std::move(run));
    run = [steps = std::move(preludes_)](warp& w, lane_mask lanes) {
      for (const action& step : steps) step(w, lanes);
    };
  }
  instruction result{
      std::move(run),      true_predicate, &source, layout.symbol.module, layout.symbol.function->name,
      operation_of(source)};
  result.communicates = std::move(communicates_);
  for (const ptx::operand& each : source.operands) note_mentions(each);
  result.flow = std::make_unique<const data_flow>(std::move(flow_));
  if (source.guard) result.guard = predicate_input(*source.guard);
  return result;
}

// With these the flow has every register that the instruction names, whichever of them its family has asked for.
void decoder::note_mentions(const ptx::operand& which) {
  for (const ptx::operand& part : which.parts) note_mentions(part);
  if (which.kind == operand_kind::label) flow_.targets.push_back(which.index);
  if (space_of(which) == state_space::shared) flow_.shared_variable = variable_of(which);
  if (which.kind != operand_kind::reg) return;
  const u32 name = is_predicate(which) ? name_of(predicate_of(which)) : name_of(row_of(which));
  const auto has_it = [&](const auto& list) {
    return std::ranges::any_of(list, [&](auto each) { return name_of(each) == name; });
  };
  const bool is_result = has_it(flow_.outputs) || has_it(flow_.predicate_outputs);
  if (!is_result && !has_it(flow_.inputs) && !has_it(flow_.addresses) && !has_it(flow_.predicate_inputs))
    flow_.mentioned.push_back(name);
}

void decoder::communicates() {
  communicates_ = [](warp&, lane_mask) { return true; };
}

void decoder::communicates_through(const address_operand& where) {
  if (where.window_start != 0) return;
  if (where.space != state_space::generic) return communicates();
  communicates_ = [where](warp& w, lane_mask lanes) {
    bool any = false;
    for_each_lane(lanes, [&](int lane) {
      const u64 address = where.generic(w, lane);
      any = any || !(window::contains(window::shared, address) || window::contains(window::local, address));
    });
    return any;
  };
}

void decoder::unsupported(std::string_view why) const {
  std::string text = "the instruction " + source.name();
  const ptx::module& module = *layout.symbol.module;
  if (source.location != ptx::no_location) {
    const ptx::location* place = &module.locations[source.location];
    while (place->inlined_at != ptx::no_location) place = &module.locations[place->inlined_at];
    if (const auto file = module.files.find(place->file); file != module.files.end()) {
      text += " at " + file->second + ":" + std::to_string(place->line);
    }
  }
  text += why.empty() ? " is not supported in this form" : " is not supported (" + std::string(why) + ")";
  throw refusal(text + ". Run this kernel on a GPU, or leave it out of the checked run");
}

bool decoder::has(std::string_view modifier) const { return std::ranges::count(modifiers_, modifier) != 0; }

bool decoder::take(std::string_view modifier) {
  const auto found = std::ranges::find(modifiers_, modifier);
  if (found == modifiers_.end()) return false;
  modifiers_.erase(found);
  return true;
}

std::optional<int> decoder::take_any(std::initializer_list<std::string_view> choices) {
  int place = 0;
  for (const std::string_view each : choices) {
    if (take(each)) return place;
    ++place;
  }
  return std::nullopt;
}

int decoder::take_one(std::initializer_list<std::string_view> choices) {
  if (const auto place = take_any(choices)) return *place;
  unsupported();
}

void decoder::skip_with_prefix(std::string_view prefix) {
  std::erase_if(modifiers_, [&](std::string_view each) { return each.starts_with(prefix); });
}

std::string_view decoder::first_modifier(const std::function<bool(std::string_view)>& is_wanted) const {
  const auto found = std::ranges::find_if(modifiers_, is_wanted);
  return found != modifiers_.end() ? *found : std::string_view();
}

std::optional<ptx::type> decoder::peek_type() const {
  for (const std::string_view each : modifiers_) {
    if (const auto found = ptx::type_named(each)) return found;
  }
  return std::nullopt;
}

ptx::type decoder::take_type() {
  for (const std::string_view each : modifiers_) {
    if (const auto found = ptx::type_named(each); found && take(each)) return *found;
  }
  unsupported();
}

state_space decoder::take_space() {
  for (const std::string_view each : modifiers_) {
    if (const auto found = ptx::space_named(each); found && take(each)) return *found;
  }
  return state_space::generic;
}

int decoder::take_vector_length() { return 1 << (take_any({"v2", "v4", "v8"}).value_or(-1) + 1); }

ordering decoder::take_ordering(ordering otherwise) {
  if (const auto order = take_any({"weak", "relaxed", "acquire", "release", "acq_rel", "sc"})) {
    otherwise.order = static_cast<memory_order>(*order);
  }
  if (const auto scope = take_any({"cta", "cluster", "gpu", "sys"}))
    otherwise.scope = static_cast<memory_scope>(*scope);
  return otherwise;
}

const ptx::operand& decoder::operand(std::size_t i) const {
  if (i >= operand_count()) unsupported("an operand is missing");
  return source.operands[i];
}

std::span<const ptx::operand> decoder::parts(std::size_t i) const {
  const ptx::operand& whole = operand(i);
  if (whole.kind != operand_kind::vector && whole.kind != operand_kind::pair) return {&whole, 1};
  require(!whole.parts.empty());
  return whole.parts;
}

const ptx::type& decoder::register_type(const ptx::operand& which) const {
  if (which.kind != operand_kind::reg) unsupported("an operand is not a declared register");
  return layout.symbol.function->registers[which.index];
}

bool decoder::is_predicate(const ptx::operand& which) const {
  return which.kind == operand_kind::reg && register_type(which).is_predicate();
}

reg decoder::row_of(const ptx::operand& which) const {
  if (which.kind == operand_kind::sink) return sink_register;
  if (which.kind == operand_kind::vector && which.parts.size() == 1) return row_of(which.parts[0]);
  require(!register_type(which).is_predicate());
  return {layout.registers[which.index]};
}

reg decoder::output(const ptx::operand& which) { return flow_.outputs.emplace_back(row_of(which)); }

std::array<reg, 2> decoder::wide_register(const ptx::operand& which, bool written) {
  std::array<reg, 2> rows{sink_register, sink_register};
  if (which.kind != operand_kind::sink) {
    require(register_type(which).bits == 128);
    rows = {row_of(which), reg{row_of(which).index + 1}};
  }
  for (const reg each : rows) (written ? flow_.outputs : flow_.inputs).push_back(each);
  return rows;
}

predicate decoder::predicate_of(const ptx::operand& which) const {
  if (which.kind == operand_kind::sink) return sink_predicate;
  require(register_type(which).is_predicate());
  return {layout.registers[which.index], which.negated ? all_lanes : 0};
}

predicate decoder::predicate_output(const ptx::operand& which) {
  return flow_.predicate_outputs.emplace_back(predicate_of(which));
}

predicate decoder::second_output(std::size_t i) {
  return parts(i).size() == 2 ? predicate_output(parts(i)[1]) : sink_predicate;
}

predicate decoder::predicate_input(const ptx::operand& which) {
  const predicate constant{true_predicate.index, which.value != 0 ? 0 : all_lanes};
  return flow_.predicate_inputs.emplace_back(which.kind == operand_kind::integer ? constant
                                                                                 : predicate_of(which));
}

reg decoder::computed(std::function<u64(warp&, int)> read) {
  const reg row = linker.temporary(preludes_.size());
  preludes_.emplace_back([row, read = std::move(read)](warp& w, lane_mask lanes) {
    for_each_lane(lanes, [&](int lane) { w.values(row)[lane] = read(w, lane); });
  });
  return row;
}

reg decoder::with_offset(reg base, u64 offset) {
  if (offset == 0) return base;
  return computed([=](warp& w, int lane) { return w.values(base)[lane] + offset; });
}

const ptx::variable* decoder::variable_of(const ptx::operand& which) const {
  if (which.kind == operand_kind::variable) return &layout.symbol.function->variables[which.index];
  if (which.kind != operand_kind::symbol) return nullptr;
  return linker.modules.resolve(*layout.symbol.module, which.name).variable;
}

std::optional<state_space> decoder::space_of(const ptx::operand& which) const {
  const ptx::variable* variable = variable_of(which);
  if (variable == nullptr) return std::nullopt;
  const ptx::function& function = *layout.symbol.function;
  const bool of_kernel = function.is_kernel && which.index < function.parameter_count;
  return variable->space == state_space::parameter && !of_kernel ? state_space::local : variable->space;
}

reg decoder::named_input(const ptx::operand& which) {
  const std::optional<state_space> space = space_of(which);
  const u64 offset = which.value;
  if (space == state_space::shared) {
    const u64 start = linker.shared_offset(*variable_of(which)) + offset;
    return computed([start](warp& w, int) { return w.block.shared_base() + start; });
  }
  if (space == state_space::local || space == state_space::parameter) {
    require(which.kind == operand_kind::variable);
    const u64 start = layout.variables[which.index].offset + offset;
    if (space == state_space::parameter) return linker.literal(window::parameter + start);
    // A kernel's frame is at the bottom of the stack.
    if (layout.symbol.function->is_kernel) return linker.literal(start);
    return with_offset(linker.result.routines[layout.routine].frame_pointer, start);
  }
  image::symbol symbol{layout.symbol.module, nullptr, variable_of(which)};
  if (which.kind == operand_kind::symbol) symbol = linker.modules.resolve(*layout.symbol.module, which.name);
  if (symbol.module != nullptr)
    return linker.literal(linker.modules.address_of(symbol, linker.device) + offset);
  if (is_clock(which.name)) communicates();
  if (auto special = special_register(which.name)) return computed(std::move(special));
  unsupported("it names " + std::string(which.name));
}

reg decoder::input(const ptx::operand& which, ptx::type as) {
  return flow_.inputs.emplace_back(value_of(which, as));
}

reg decoder::value_of(const ptx::operand& which, ptx::type as) {
  switch (which.kind) {
    case operand_kind::integer:
    case operand_kind::f32_bits:
    case operand_kind::f64_bits: return linker.literal(ptx::literal_bits(which, as));
    case operand_kind::variable:
    case operand_kind::symbol: return named_input(which);
    case operand_kind::vector: require(which.parts.size() == 1); return value_of(which.parts[0], as);
    default:
      if (which.value != 0) flow_.mentioned.push_back(name_of(row_of(which)));
      return with_offset(row_of(which), which.value);
  }
}

u64 decoder::immediate(std::size_t i) const {
  require(operand(i).kind == operand_kind::integer);
  return operand(i).value;
}

u32 decoder::label(const ptx::operand& which) const {
  if (which.kind != operand_kind::label) unsupported("its target is not a label");
  return linker.result.routines[layout.routine].entry + which.index;
}

address_operand decoder::address(std::size_t i, state_space space) {
  require(operand(i).kind == operand_kind::address && operand(i).parts.size() == 1);
  return address_of(operand(i).parts[0], space);
}

address_operand decoder::address_of(const ptx::operand& inner, state_space space) {
  const bool in_register = inner.kind == operand_kind::reg;
  if (space == state_space::generic || space == state_space::parameter)
    space = space_of(inner).value_or(space);
  // Only a kernel's parameters have a space of their own.
  if (space == state_space::parameter && !layout.symbol.function->is_kernel) space = state_space::local;

  address_operand result{in_register ? row_of(inner) : value_of(inner, ptx::b64),
                         in_register ? inner.value : 0, space};
  flow_.addresses.push_back(result.base);
  result.window_start = window_of(space);
  if (result.window_start != 0 || (in_register && register_type(inner).bits == 32))
    result.mask = low_bits(32);
  return result;
}

}  // namespace checker::machine
