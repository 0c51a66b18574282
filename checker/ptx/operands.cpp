#include "ptx/operands.hpp"

#include <bit>
#include <charconv>

#include "ptx/errors.hpp"

namespace checker::ptx {
namespace {

template <class T, class... Base>
T parse_whole(const lexer& in, std::string_view digits, Base... base) {
  T value{};
  const char* end = std::to_address(digits.end());
  const auto result = std::from_chars(std::to_address(digits.begin()), end, value, base...);
  if (result.ec != std::errc() || result.ptr != end) in.fail("a malformed number");
  return value;
}

operand literal(operand_kind kind, std::uint64_t bits) {
  operand result;
  result.kind = kind;
  result.value = bits;
  return result;
}

operand read_number(lexer& in) {
  std::string_view text = in.expect(token_kind::number, "a number");
  const char radix = text.size() > 2 && text[0] == '0' ? static_cast<char>(text[1] | 0x20) : '\0';
  if (radix == 'f')
    return literal(operand_kind::f32_bits, parse_whole<std::uint32_t>(in, text.substr(2), 16));
  if (radix == 'd')
    return literal(operand_kind::f64_bits, parse_whole<std::uint64_t>(in, text.substr(2), 16));
  if (radix != 'x' && text.find_first_of(".eE") != std::string_view::npos) {
    return literal(operand_kind::f64_bits, std::bit_cast<std::uint64_t>(parse_whole<double>(in, text)));
  }
  if (text.back() == 'U') text.remove_suffix(1);
  int base = text[0] == '0' ? 8 : 10;
  if (radix == 'x' || radix == 'b') {
    base = radix == 'x' ? 16 : 2;
    text.remove_prefix(2);
  }
  return literal(operand_kind::integer, parse_whole<std::uint64_t>(in, text, base));
}

/// 0 for a token that is no binary operator.
int precedence(std::string_view text) {
  if (text == "*" || text == "/" || text == "%") return 6;
  if (text == "+" || text == "-") return 5;
  if (text == "<<" || text == ">>") return 4;
  if (text == "&") return 3;
  if (text == "^") return 2;
  return text == "|" ? 1 : 0;
}

std::uint64_t apply(const lexer& in, char operation, std::uint64_t a, std::uint64_t b) {
  const auto signed_a = static_cast<std::int64_t>(a);
  const auto signed_b = static_cast<std::int64_t>(b);
  if ((operation == '/' || operation == '%') && b == 0) in.fail("a division by zero");
  switch (operation) {
    case '*': return a * b;
    case '/': return signed_b == -1 ? 0 - a : signed_a / signed_b;
    case '%': return a % b;
    case '+': return a + b;
    case '-': return a - b;
    case '<': return a << (b & 63);
    case '>': return signed_a >> (b & 63);
    case '&': return a & b;
    case '^': return a ^ b;
    default: return a | b;
  }
}

operand read_unary(lexer& in, int depth) {
  check_nesting(in, depth);
  if (in.take_if("WARP_SZ")) return literal(operand_kind::integer, 32);
  if (in.take_if("+")) return read_unary(in, depth + 1);
  if (in.take_if("(")) {
    operand inner = read_constant(in, depth + 1);
    in.expect(")");
    return inner;
  }
  if (!in.at("-") && !in.at("~")) return read_number(in);

  const bool negate = in.take().text == "-";
  operand inner = read_unary(in, depth + 1);
  if (inner.kind == operand_kind::integer) {
    inner.value = ~inner.value + (negate ? 1 : 0);
  } else if (negate) {
    inner.value ^= std::uint64_t{1} << (inner.kind == operand_kind::f32_bits ? 31 : 63);
  } else {
    in.fail("~ needs an integer");
  }
  return inner;
}

operand read_binary(lexer& in, int least_precedence, int depth) {
  operand left = read_unary(in, depth);
  while (in.at(token_kind::punctuation) && precedence(in.peek().text) >= least_precedence) {
    const std::string_view operation = in.take().text;
    const operand right = read_binary(in, precedence(operation) + 1, depth + 1);
    if (left.kind != operand_kind::integer || right.kind != operand_kind::integer)
      in.fail("arithmetic on floats");
    left.value = apply(in, operation[0], left.value, right.value);
  }
  return left;
}

operand read_name(lexer& in) {
  operand result;
  result.negated = in.take_if("!");
  result.name = in.expect(token_kind::name, "a name");
  result.kind = result.name == "_" ? operand_kind::sink : operand_kind::symbol;
  // %tid.x
  if (in.at(token_kind::directive) && in.peek().text.begin() == result.name.end()) {
    result.name = {result.name.begin(), in.take().text.end()};
  }
  if (in.at("+") || in.at("-")) result.value = read_constant(in).value;
  return result;
}

operand read_group(lexer& in, operand_kind kind, std::string_view close, int depth) {
  operand group;
  group.kind = kind;
  while (!in.take_if(close)) {
    if (!group.parts.empty()) in.expect(",");
    group.parts.push_back(read_operand(in, false, depth + 1));
  }
  return group;
}

}  // namespace

void check_nesting(const lexer& in, int depth) {
  if (depth > max_nesting) in.fail("more than " + std::to_string(max_nesting) + " levels of nesting");
}

std::uint64_t read_count(lexer& in) { return read_number(in).value; }

operand read_constant(lexer& in, int depth) { return read_binary(in, 1, depth); }

operand read_operand(lexer& in, bool in_call, int depth) {
  check_nesting(in, depth);
  if (in.take_if("[")) return read_group(in, operand_kind::address, "]", depth);
  if (in_call && in.take_if("(")) return read_group(in, operand_kind::list, ")", depth);
  const bool named = (in.at(token_kind::name) && !in.at("WARP_SZ")) || in.at("!");
  if (!named && !in.at("{")) return read_constant(in, depth);

  operand first = in.take_if("{") ? read_group(in, operand_kind::vector, "}", depth) : read_name(in);
  if (!in.take_if("|")) return first;
  operand pair;
  pair.kind = operand_kind::pair;
  pair.parts = {std::move(first), read_name(in)};
  return pair;
}

std::uint64_t literal_bits(const operand& literal, type as) {
  const bool from_double = literal.kind == operand_kind::f64_bits;
  if (literal.kind == operand_kind::integer) return literal.value;
  if (from_double && as == f32)
    return std::bit_cast<std::uint32_t>(static_cast<float>(std::bit_cast<double>(literal.value)));
  if (!from_double && as == f64) {
    return std::bit_cast<std::uint64_t>(
        double{std::bit_cast<float>(static_cast<std::uint32_t>(literal.value))});
  }
  return literal.value;
}

}  // namespace checker::ptx
