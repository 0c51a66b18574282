#include "ptx/body.hpp"

#include <charconv>
#include <tuple>
#include <unordered_map>

#include "ptx/operands.hpp"
#include "ptx/variables.hpp"

namespace checker::ptx {
namespace {

/// The names that one pair of braces declares. Inline PTX repeats names in scopes of its own.
struct scope {
  struct entity {
    operand_kind kind;
    std::uint32_t index;
  };
  /// `.reg .b32 %r<9>`
  struct register_set {
    type element;
    std::uint64_t count;
  };

  int parent;
  std::unordered_map<std::string_view, entity> entities;
  /// Apart, because `a` and `a<2>` may both be declared.
  std::unordered_map<std::string_view, type> registers;
  std::unordered_map<std::string_view, register_set> register_sets;
  /// `.reg .v4 .b32 a` is four registers, which follow each other. Each entry has the first one and their number.
  std::unordered_map<std::string_view, std::pair<std::uint32_t, std::size_t>> vectors = {};

  const type* register_type(std::string_view name) const {
    if (const auto found = registers.find(name); found != registers.end()) return &found->second;
    const std::size_t digits = name.find_last_not_of("0123456789") + 1;
    const auto found = register_sets.find(name.substr(0, digits));
    std::uint64_t number = 0;
    const auto parsed =
        std::from_chars(std::to_address(name.begin() + digits), std::to_address(name.end()), number);
    const bool in_range =
        found != register_sets.end() && parsed.ec == std::errc() && number < found->second.count;
    return in_range ? &found->second.element : nullptr;
  }
};

class body_reader {
 public:
  body_reader(lexer& in, function& target, std::vector<location>& locations)
      : in_(in), function_(target), locations_(locations) {}

  void read() {
    scopes_.push_back({-1, {}, {}, {}});
    for (std::uint32_t i = 0; i < function_.variables.size(); ++i) {
      scopes_[0].entities[function_.variables[i].name] = {operand_kind::variable, i};
    }
    read_block(0, 0);
    // Only now, because a branch may name a label that comes later.
    for (std::size_t i = 0; i < function_.instructions.size(); ++i) {
      instruction& each = function_.instructions[i];
      if (each.guard) resolve(*each.guard, scope_of_[i]);
      for (operand& part : each.operands) resolve(part, scope_of_[i]);
    }
  }

 private:
  void read_block(int here, int depth) {
    check_nesting(in_, depth);
    while (!in_.take_if("}")) {
      if (in_.take_if("{")) {
        scopes_.push_back({here, {}, {}, {}});
        read_block(static_cast<int>(scopes_.size()) - 1, depth + 1);
      } else if (in_.take_if(".loc")) {
        read_location();
      } else if (in_.take_if(".loc_intermediate")) {
        while (in_.at(token_kind::number)) in_.take();
      } else if (in_.take_if(".reg")) {
        read_registers(scopes_[here]);
      } else if (in_.at(".pragma") || in_.at(".callprototype") || in_.at(".calltargets") || in_.at(";")) {
        in_.skip_statement();
      } else if (in_.at(token_kind::directive)) {
        declare_variables(scopes_[here]);
      } else {
        read_statement(here);
      }
    }
  }

  void declare_variables(scope& here) {
    const bool external = in_.take_if(".extern");
    for (variable& each : read_variables(in_)) {
      if (external) each.linkage = linkage::external;
      here.entities[each.name] = {operand_kind::variable,
                                  static_cast<std::uint32_t>(function_.variables.size())};
      function_.variables.push_back(std::move(each));
    }
  }

  void read_registers(scope& here) {
    const std::size_t length = in_.take_if(".v2") ? 2 : in_.take_if(".v4") ? 4 : 1;
    const auto element = type_named(in_.expect(token_kind::directive, "a type").substr(1));
    if (!element) in_.fail("an unknown type of register");
    do {
      const std::string_view name = in_.expect(token_kind::name, "a register's name");
      if (length > 1) {
        here.vectors[name] = {static_cast<std::uint32_t>(function_.registers.size()), length};
        function_.registers.insert(function_.registers.end(), length, *element);
      } else if (in_.take_if("<")) {
        here.register_sets[name] = {*element, read_count(in_)};
        in_.expect(">");
      } else {
        here.registers[name] = *element;
      }
    } while (in_.take_if(","));
    in_.expect(";");
  }

  using position = std::tuple<int, int, int>;

  position read_position() {
    return position{static_cast<int>(read_count(in_)), static_cast<int>(read_count(in_)),
                    static_cast<int>(read_count(in_))};
  }

  void read_location() {
    const position here = read_position();
    int caller = no_location;
    std::string_view inlined_function;
    while (in_.take_if(",")) {
      if (in_.take_if("inlined_at")) {
        const position call = read_position();
        const auto found = latest_at_.find(call);
        caller = found != latest_at_.end() ? found->second : add_location(call, no_location);
      } else {
        in_.expect("function_name");
        inlined_function = read_operand(in_, false).name;
      }
    }
    location_ = add_location(here, caller);
    locations_.back().function = inlined_function;
  }

  int add_location(const position& where, int caller) {
    locations_.push_back({std::get<0>(where), std::get<1>(where), caller});
    return latest_at_[where] = static_cast<int>(locations_.size()) - 1;
  }

  void read_statement(int here) {
    instruction result;
    result.location = location_;
    if (in_.take_if("@")) result.guard = read_operand(in_, false);
    result.opcode = in_.expect(token_kind::name, "an instruction");
    if (!result.guard && in_.take_if(":")) {
      scopes_[here].entities[result.opcode] = {operand_kind::label,
                                               static_cast<std::uint32_t>(function_.instructions.size())};
      if (in_.take_if(".branchtargets")) read_branch_targets(result.opcode);
      return;
    }
    while (in_.at(token_kind::directive)) result.modifiers.push_back(in_.take().text.substr(1));
    result.operands = read_operands(result.opcode == "call");
    if (result.opcode == "brx" && result.operands.size() == 2)
      result.operands[1] = jump_tables_[result.operands[1].name];
    function_.instructions.push_back(std::move(result));
    scope_of_.push_back(here);
  }

  std::vector<operand> read_operands(bool in_call) {
    std::vector<operand> operands;
    while (!in_.take_if(";")) {
      if (!operands.empty()) in_.expect(",");
      operands.push_back(read_operand(in_, in_call));
    }
    return operands;
  }

  void read_branch_targets(std::string_view name) {
    operand& table = jump_tables_[name];
    table.kind = operand_kind::list;
    table.parts = read_operands(false);
  }

  /// For `a`, and for an element such as `a.x` or `a.r`.
  static bool resolve_vector(operand& name, const scope& here) {
    const std::size_t dot = name.name.find('.');
    const auto found = here.vectors.find(name.name.substr(0, dot));
    if (found == here.vectors.end()) return false;
    const auto [first, length] = found->second;
    const auto element = [&](std::size_t i) {
      return operand{
          operand_kind::reg, name.negated, static_cast<std::uint32_t>(first + i), 0, name.name, {}};
    };
    if (dot == std::string_view::npos) {
      name.kind = operand_kind::vector;
      for (std::size_t i = 0; i < length; ++i) name.parts.push_back(element(i));
      return true;
    }
    const std::size_t place = std::string_view("xyzwrgba").find(name.name.back());
    if (dot + 2 != name.name.size() || place == std::string_view::npos || place % 4 >= length) return false;
    name = element(place % 4);
    return true;
  }

  void resolve(operand& name, int innermost) {
    for (operand& part : name.parts) resolve(part, innermost);
    if (name.kind != operand_kind::symbol) return;
    for (int at = innermost; at >= 0; at = scopes_[at].parent) {
      scope& here = scopes_[at];
      if (!here.vectors.empty() && resolve_vector(name, here)) return;
      auto found = here.entities.find(name.name);
      if (found == here.entities.end()) {
        const type* element = here.register_type(name.name);
        if (element == nullptr) continue;
        const scope::entity fresh{operand_kind::reg, static_cast<std::uint32_t>(function_.registers.size())};
        found = here.entities.emplace(name.name, fresh).first;
        function_.registers.push_back(*element);
      }
      name.kind = found->second.kind;
      name.index = found->second.index;
      return;
    }
  }

  lexer& in_;
  function& function_;
  std::vector<location>& locations_;
  std::vector<scope> scopes_;
  std::vector<int> scope_of_;
  std::unordered_map<std::string_view, operand> jump_tables_;
  /// `inlined_at` names the latest earlier `.loc` at a position.
  std::map<position, int> latest_at_;
  int location_ = no_location;
};

}  // namespace

void read_body(lexer& in, function& target, std::vector<location>& locations) {
  body_reader(in, target, locations).read();
}

}  // namespace checker::ptx
