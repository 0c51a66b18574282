#include "machine/instructions/matrix_operands.hpp"

#include <algorithm>
#include <regex>

namespace checker::machine {
namespace {

constexpr std::string_view other_types =
    "tensor cores are not simulated for doubles, or for integers of under 8 bits";

ptx::type take_type_among(decoder& d, std::initializer_list<std::string_view> names) {
  // The order of the modifiers says which matrix a type is of.
  const std::string_view next = d.first_modifier([](std::string_view each) {
    return ptx::type_named(each).has_value() || each == "e4m3" || each == "e5m2";
  });
  if (std::ranges::count(names, next) == 0) d.unsupported(other_types);
  d.take(next);
  return ptx::type_named(next).value_or(next == "e4m3" ? ptx::e4m3 : ptx::e5m2);
}

}  // namespace

product_shape take_shape(decoder& d) {
  // Never destroyed: kernels still run while the program exits.
  static const auto& pattern = *new std::regex(R"(m(\d{1,3})n(\d{1,3})k(\d{1,3}))");
  std::cmatch found;
  d.require(d.take(d.first_modifier(
      [&](std::string_view each) { return std::regex_match(each.begin(), each.end(), found, pattern); })));
  return {std::stoi(found[1]), std::stoi(found[2]), std::stoi(found[3])};
}

ptx::type take_factor_type(decoder& d) {
  return take_type_among(d, {"f16", "bf16", "tf32", "e4m3", "e5m2", "s8", "u8"});
}
ptx::type take_accumulator_type(decoder& d) { return take_type_among(d, {"f16", "f32", "s32"}); }

fragment take_fragment(decoder& d, std::size_t operand, const fragment::layout& shape, ptx::type type,
                       bool written, std::size_t repeated_to) {
  const auto [down, across] =
      shape.is_transposed ? std::pair(shape.columns, shape.rows) : std::pair(shape.rows, shape.columns);
  d.require(down > 0 && across > 0 && down % (shape.pairs_rows ? 16 : 8) == 0 &&
            across % (4 * shape.run) == 0);
  std::vector<reg> holders;
  for (const ptx::operand& part : d.parts(operand))
    holders.push_back(written ? d.output(part) : d.input(part, type == ptx::f32 ? type : ptx::b32));
  d.require(holders.size() ==
            std::max<std::size_t>(down * across * type.bits / (32 * warp_size), repeated_to));
  return {shape, type, holders};
}

fragment take_wmma_fragment(decoder& d, std::size_t operand, char matrix, const product_shape& shape,
                            ptx::type type, bool written) {
  d.require(shape.m * shape.n == 256 && shape.m >= 8 && shape.n >= 8 && shape.k <= 16);
  // An H100 computes m8n32k16 as its transpose.
  if (matrix == 'c')
    return take_fragment(d, operand, {shape.m, shape.n, 2, true, shape.m == 8}, type, written);
  const int rows = matrix == 'a' ? shape.m : shape.n;
  return take_fragment(d, operand, factor_layout(rows, shape.k, type, rows >= (matrix == 'a' ? 16 : 32)),
                       type, written, type == ptx::f16 ? 8 : 0);
}

}  // namespace checker::machine
