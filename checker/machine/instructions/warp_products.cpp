// mma and wmma.
#include "machine/instructions/matrix_moves.hpp"
#include "machine/instructions/matrix_operands.hpp"
#include "machine/instructions/narrow_warp_products.hpp"
#include "machine/instructions/whole_warp.hpp"

namespace checker::machine {
namespace {

action product(decoder& d, const fragment& result, const fragment& a, const fragment& b,
               const fragment& added) {
  d.require(a.type.is_float() == result.type.is_float() && b.type.is_float() == result.type.is_float() &&
            added.type.is_float() == result.type.is_float());
  return in_whole_warp(d, [=, saturates = !result.type.is_float() && d.take("satfinite")](warp& w) {
    if (w.world.events != nullptr) w.world.events->multiplied(w, {{&a}, {&b}, &added, result});
    write_product(w, result, values_of(w, a), values_of(w, b, orientation::transposed), values_of(w, added),
                  1, saturates);
  });
}

action multiply_in_warp(decoder& d) {
  if (const auto kind = d.take_any({"kind::f8f6f4", "kind::mxf8f6f4", "kind::mxf4", "kind::mxf4nvf4"}))
    return multiply_narrow_in_warp(d, static_cast<narrow_mma_kind>(*kind));
  const auto [m, n, k] = take_shape(d);
  const ptx::type result = take_accumulator_type(d), a = take_factor_type(d), b = take_factor_type(d);
  if (m == 8 && k == 4) d.unsupported("Volta's shape is not simulated");
  d.require(d.take("row") && d.take("col") && m <= 16 && n == 8 && k <= 32);
  return product(d, take_fragment(d, 0, accumulator_layout(m, n), result, true),
                 take_fragment(d, 1, factor_layout(m, k, a, m == 16), a, false),
                 take_fragment(d, 2, factor_layout(n, k, b, false), b, false),
                 take_fragment(d, 3, accumulator_layout(m, n), take_accumulator_type(d), false));
}

action any_wmma(decoder& d) {
  if (const auto stores = d.take_any({"load", "store"})) return move_wmma_matrix(d, *stores != 0);
  d.require(d.take("mma"));
  // A fragment is the same whichever way it was loaded.
  for (int i = 0; i < 2; ++i) d.take_one({"row", "col"});
  const product_shape shape = take_shape(d);
  const ptx::type result = take_accumulator_type(d);
  const bool names_factors = d.has("bf16") || d.has("tf32") || !result.is_float();
  const ptx::type a = names_factors ? take_factor_type(d) : ptx::f16,
                  b = names_factors ? take_factor_type(d) : ptx::f16;
  return product(d, take_wmma_fragment(d, 0, 'c', shape, result, true),
                 take_wmma_fragment(d, 1, 'a', shape, a, false),
                 take_wmma_fragment(d, 2, 'b', shape, b, false),
                 take_wmma_fragment(d, 3, 'c', shape, take_accumulator_type(d), false));
}

constexpr family warp_product_table[] = {{"mma", multiply_in_warp}, {"wmma", any_wmma}};

}  // namespace

family_list warp_product_families() { return warp_product_table; }

}  // namespace checker::machine
