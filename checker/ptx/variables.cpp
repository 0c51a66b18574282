#include "ptx/variables.hpp"

#include <algorithm>
#include <bit>

#include "ptx/errors.hpp"
#include "ptx/operands.hpp"

namespace checker::ptx {
namespace {

constexpr std::uint64_t max_variable_bytes = std::uint64_t{1} << 40;
constexpr std::uint64_t max_alignment = std::uint64_t{1} << 20;

std::uint64_t checked_product(const lexer& in, std::uint64_t a, std::uint64_t b) {
  if (b != 0 && a > max_variable_bytes / b) in.fail("a variable is too large");
  return a * b;
}

/// `name`, `generic(name)`, and either with an offset.
relocation read_address(lexer& in) {
  relocation address{};
  address.symbol = in.expect(token_kind::name, "a name");
  if (address.symbol == "generic" && in.take_if("(")) {
    address.symbol = in.expect(token_kind::name, "a name");
    in.expect(")");
  }
  if (in.at("+") || in.at("-")) address.addend = read_constant(in).value;
  return address;
}

void read_element(lexer& in, type element, variable& target) {
  const std::uint64_t offset = target.initial.size();
  std::uint64_t bits = 0;
  std::optional<relocation> address;
  if (in.at(token_kind::name)) {
    address = read_address(in);
  } else {
    bits = literal_bits(read_constant(in), element);
    // 0xff00(name) is one byte of an address.
    if (in.take_if("(")) {
      const int shift = std::countr_zero(bits) / 8 % 8;
      if (in.at(token_kind::name)) {
        address = read_address(in);
        address->shift = shift;
      } else {
        bits = (read_constant(in).value & bits) >> 8 * shift;
      }
      in.expect(")");
    }
  }
  if (address) {
    address->offset = offset;
    address->bytes = std::min(element.bytes(), 8);
    target.relocations.push_back(*address);
  }
  for (int i = 0; i < element.bytes(); ++i)
    target.initial.push_back(i < 8 ? static_cast<std::uint8_t>(bits >> 8 * i) : 0);
}

/// `strides[depth]` is the size of one item in a list at that depth: short inner lists are padded with zeros.
void read_initialiser(lexer& in, type element, const std::vector<std::uint64_t>& strides, std::size_t depth,
                      variable& target) {
  if (!in.take_if("{")) return read_element(in, element, target);
  if (depth == strides.size()) in.fail("an initialiser has more levels than its variable");
  do {
    const std::uint64_t end = target.initial.size() + strides[depth];
    const bool is_list = in.at("{");
    if (end > max_module_bytes) in.fail("an initialiser is too large");
    read_initialiser(in, element, strides, depth + 1, target);
    if (is_list && target.initial.size() < end) target.initial.resize(end);
  } while (in.take_if(","));
  in.expect("}");
}

}  // namespace

declaration read_declaration(lexer& in) {
  declaration result;
  variable& common = result.common;
  // What follows .ptr describes the memory pointed to.
  bool after_ptr = false;
  while (in.at(token_kind::directive)) {
    const std::string_view word = in.take().text.substr(1);
    if (const auto space = space_named(word)) {
      if (!after_ptr) common.space = *space;
    } else if (const auto element = type_named(word)) {
      result.element = *element;
    } else if (word == "align") {
      const std::uint64_t alignment = read_count(in);
      if (!std::has_single_bit(alignment) || alignment > max_alignment) in.fail("an impossible alignment");
      if (!after_ptr) common.alignment = alignment;
    } else if (word == "v2" || word == "v4" || word == "v8") {
      result.vector_length = word[1] - '0';
    } else if (word == "attribute") {
      in.expect("(");
      common.managed = common.managed || in.at(".managed");
      in.skip_to_closing("(", ")");
    } else if (word == "texref" || word == "surfref" || word == "samplerref") {
      result.element = b64;
    } else if (word == "hidden") {
      common.is_hidden = true;
    } else if (word == "ptr") {
      after_ptr = true;
    } else {
      in.fail("an unknown directive ." + std::string(word));
    }
  }
  if (result.element.bytes() == 0 || common.space == state_space::generic)
    in.fail("a variable needs a space and a type");
  common.alignment = std::max(common.alignment, result.element.bytes() * result.vector_length);
  return result;
}

variable read_variable(lexer& in, const declaration& declared) {
  variable result = declared.common;
  result.name = in.expect(token_kind::name, "a variable's name");
  std::vector<std::uint64_t> extents;
  while (in.take_if("[")) {
    extents.push_back(in.at("]") ? 0 : read_constant(in).value);
    check_nesting(in, static_cast<int>(extents.size()));
    in.expect("]");
  }
  const bool unsized = !extents.empty() && extents[0] == 0;
  if (declared.vector_length > 1) extents.push_back(declared.vector_length);

  std::vector<std::uint64_t> strides(extents.size());
  result.size = declared.element.bytes();
  for (std::size_t i = extents.size(); i-- > 0;) {
    strides[i] = result.size;
    result.size = checked_product(in, result.size, extents[i]);
  }
  if (in.take_if("=")) {
    read_initialiser(in, declared.element, strides, 0, result);
    if (unsized) result.size = result.initial.size();
    if (result.initial.size() > result.size) in.fail("an initialiser is longer than its variable");
  }
  return result;
}

std::vector<variable> read_variables(lexer& in) {
  const declaration declared = read_declaration(in);
  std::vector<variable> variables;
  do {
    variable& added = variables.emplace_back(read_variable(in, declared));
    // MLIR, and so JAX, declares dynamic shared memory as a static array of no size, which a GPU puts just before it.
    if (added.space == state_space::shared && added.size <= 1 && added.name.starts_with("__dynamic_shmem__"))
      added.linkage = linkage::external;
  } while (in.take_if(","));
  in.expect(";");
  return variables;
}

}  // namespace checker::ptx
