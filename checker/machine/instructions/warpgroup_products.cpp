// wgmma. A product starts when the last of its four warps has come, and is computed at once; the analysis knows that it is not over
// until its wait.
#include <fmt/core.h>

#include "machine/instructions/matrix_operands.hpp"
#include "machine/instructions/whole_warp.hpp"

namespace checker::machine {

/// One warp's operands.
struct warpgroup_product {
  std::string name;
  fragment accumulator;
  ptx::type a_type;
  ptx::type b_type;
  std::optional<fragment> a_in_registers = {};
  reg a_descriptor = {};
  reg b_descriptor = {};
  predicate adds = {};
  double sign = 1;
  std::array<bool, 2> transposes = {};
  bool saturates = false;
};

namespace {

constexpr int rows_in_warp = 16;

[[noreturn]] void disagree(const warp& w, const char* about) {
  raise_fault(w, 0, "warp-misuse", "starts a wgmma",
              fmt::format("the threads of warps {} to {} give one wgmma different {}",
                          w.index / warps_in_warpgroup * warps_in_warpgroup,
                          w.index | (warps_in_warpgroup - 1), about),
              "give all 128 threads of a warpgroup the same instruction and descriptors");
}

/// The descriptors, and whether the accumulator is added.
std::array<u64, 3> terms_of(warp& w, const warpgroup_product& own, int lane) {
  return {own.a_in_registers ? 0 : w.values(own.a_descriptor)[lane], w.values(own.b_descriptor)[lane],
          has_lane(w.test(own.adds), lane) ? 1U : 0U};
}

void multiply_together(block& b, int first_warp) {
  warp& first = b.warps[first_warp];
  const warpgroup_product& form = *first.awaited_product;
  const auto [a_descriptor, b_descriptor, adds] = terms_of(first, form, 0);
  const int in_chunk = shared_matrix::chunk_bytes / form.b_type.bytes();
  const shared_matrix shared_b(shared_layout(b_descriptor), b.shared_base(),
                               {0, form.accumulator.columns, in_chunk}, form.b_type, form.transposes[1]);
  const dense_matrix b_values = values_of(first, shared_b, orientation::transposed);
  for (int i = 0; i < warps_in_warpgroup; ++i) {
    warp& w = b.warps[first_warp + i];
    const warpgroup_product& own = *w.awaited_product;
    if (own.name != form.name || own.a_in_registers.has_value() != form.a_in_registers.has_value())
      disagree(w, "shapes or types");
    for_each_lane(all_lanes, [&](int lane) {
      if (terms_of(w, own, lane) != terms_of(first, form, 0)) disagree(w, "descriptors");
    });
    const shared_matrix shared_a(shared_layout(a_descriptor), b.shared_base(),
                                 {i * rows_in_warp, own.a_in_registers ? 0 : rows_in_warp, in_chunk},
                                 own.a_type, own.transposes[0]);
    const dense_matrix a_values =
        own.a_in_registers ? values_of(w, *own.a_in_registers) : values_of(w, shared_a);
    if (w.world.events != nullptr) {
      const factor a = own.a_in_registers ? factor{&*own.a_in_registers} : factor{nullptr, &shared_a};
      w.world.events->multiplied(
          w, {a, {nullptr, &shared_b}, adds != 0 ? &own.accumulator : nullptr, own.accumulator, true});
    }
    write_product(w, own.accumulator, a_values, b_values,
                  adds != 0 ? values_of(w, own.accumulator) : dense_matrix(), own.sign, own.saturates);
  }
  for (int i = 0; i < warps_in_warpgroup; ++i) {
    warp& w = b.warps[first_warp + i];
    w.awaited_product = nullptr;
    w.announce(all_lanes, {sync_kind::product_started});
    w.resume(all_lanes);
  }
  ++first.activity.changes;
}

void join_warpgroup(warp& w, const warpgroup_product& own) {
  w.awaited_product = &own;
  w.keep_waiting(all_lanes, wait_reason::warpgroup);
  if (absent_from_warpgroup(w) == 0)
    multiply_together(w.block, w.index / warps_in_warpgroup * warps_in_warpgroup);
}

action multiply_in_warpgroup(decoder& d) {
  const auto [m, n, k] = take_shape(d);
  const ptx::type result = take_accumulator_type(d), a = take_factor_type(d), b = take_factor_type(d);
  d.require(m == rows_in_warp * warps_in_warpgroup && n <= 256 &&
            k * a.bytes() == shared_matrix::depth_bytes && a.bits == b.bits &&
            a.is_float() == result.is_float() && b.is_float() == result.is_float());
  take_fragment(d, 0, accumulator_layout(rows_in_warp, n), result, false);
  const auto own = std::make_shared<warpgroup_product>(warpgroup_product{
      d.source.name(), take_fragment(d, 0, accumulator_layout(rows_in_warp, n), result, true), a, b});
  if (d.operand(1).kind == ptx::operand_kind::vector) {
    own->a_in_registers = take_fragment(d, 1, factor_layout(rows_in_warp, k, a, true), a, false);
  } else {
    own->a_descriptor = d.input(1);
  }
  own->b_descriptor = d.input(2);
  own->adds = d.predicate_input(3);
  own->saturates = d.take("satfinite");
  std::size_t next = 4;
  for (int i = 0; i < 2 && a.is_float(); ++i) own->sign *= static_cast<s64>(d.immediate(next++)) < 0 ? -1 : 1;
  for (int i = own->a_in_registers ? 1 : 0; i < 2 && a.bits == 16; ++i)
    own->transposes[i] = d.immediate(next++) != 0;
  d.linker.result.has_warpgroup_products = d.linker.result.uses_async_proxy = true;
  return in_whole_warp(d, [own](warp& w) { join_warpgroup(w, *own); });
}

action any_wgmma(decoder& d) {
  if (d.take("mma_async")) return multiply_in_warpgroup(d);
  constexpr std::array kinds{sync_kind::products_fence, sync_kind::group_commit, sync_kind::group_wait};
  sync_event event{kinds[d.take_one({"fence", "commit_group", "wait_group"})],
                   static_cast<u64>(async_kind::product)};
  if (event.kind == sync_kind::group_wait) event.count = d.immediate(0);
  return in_whole_warp(d, [event](warp& w) { w.announce(all_lanes, event); });
}

constexpr family warpgroup_product_table[] = {{"wgmma", any_wgmma}};

}  // namespace

family_list warpgroup_product_families() { return warpgroup_product_table; }

}  // namespace checker::machine
