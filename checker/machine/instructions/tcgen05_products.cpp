// The modifiers and operands of tcgen05.mma.
#include "machine/instructions/tcgen05.hpp"
#include "machine/tensor/tensor_product.hpp"

namespace checker::machine {
namespace {

tensor_product_form take_tensor_product_form(decoder& d) {
  using kinds = tensor_product_form::kinds;
  tensor_product_form form{
      static_cast<kinds>(d.take_one({"kind::f16", "kind::tf32", "kind::f8f6f4", "kind::i8", "kind::mxf8f6f4",
                                     "kind::mxf4", "kind::mxf4nvf4"})),
      take_is_for_pair(d), d.take("ws")};
  d.require(!form.is_weight_stationary || (!form.is_for_pair && form.kind < kinds::mxf8f6f4));
  if (d.has("ashift")) d.unsupported(".ashift is not simulated");
  // A collector only lets the hardware skip a read, so the factor must stay as it is either way.
  d.skip_with_prefix("collector::");
  if (form.kind < kinds::mxf8f6f4) return form;
  d.require(d.take("block_scale"));
  const int for_blocks_of_32 = form.kind == kinds::mxf8f6f4 ? 1 : 2;
  form.scale_count = std::array{
      for_blocks_of_32, 1, 2, 4,
      4}[d.take_any({"block32", "scale_vec::1X", "scale_vec::2X", "scale_vec::4X", "block16"}).value_or(0)];
  d.require(form.scale_count == for_blocks_of_32 || (form.scale_count == 4 && form.kind == kinds::mxf4nvf4));
  return form;
}

}  // namespace

// [d], a, b, descriptor, {[scales of a], [scales of b],} {{disabled lanes},} adds {, shift or zero columns}
action start_tensor_product(decoder& d) {
  tensor_product_form form = take_tensor_product_form(d);
  const bool a_is_in_tensor_memory = d.operand(1).kind == ptx::operand_kind::address;
  const address_operand accumulator = take_tensor_address(d, 0);
  const address_operand a = a_is_in_tensor_memory ? take_tensor_address(d, 1) : address_operand{d.input(1)};
  const reg b = d.input(2), descriptor = d.input(3);
  std::size_t next = 4;
  std::vector<address_operand> scales;
  while (form.scale_count != 0 && scales.size() < 2) scales.push_back(take_tensor_address(d, next++));
  std::vector<reg> disabled;
  if (d.operand(next).kind == ptx::operand_kind::vector) {
    for (const ptx::operand& each : d.parts(next++)) disabled.push_back(d.input(each));
    d.require(disabled.size() == (form.is_for_pair ? 8 : 4));
  }
  const predicate adds = d.predicate_input(next++);
  const bool has_more = next < d.operand_count();
  const reg zero_columns = has_more && form.is_weight_stationary ? d.input(next) : d.linker.literal(0);
  if (has_more && !form.is_weight_stationary) {
    d.require(d.immediate(next) < 16);
    form.accumulator_shift = static_cast<int>(d.immediate(next));
  }

  return [=](warp& w, lane_mask lanes) {
    for_each_lane(lanes, [&](int lane) {
      tensor_product_operands given{.accumulator = accumulator.generic(w, lane),
                                    .a = a.generic(w, lane),
                                    .a_is_in_tensor_memory = a_is_in_tensor_memory,
                                    .b = w.values(b)[lane],
                                    .instruction_descriptor = static_cast<u32>(w.values(descriptor)[lane]),
                                    .adds = has_lane(w.test(adds), lane),
                                    .zero_columns = w.values(zero_columns)[lane]};
      for (std::size_t i = 0; i < scales.size(); ++i) given.scales[i] = scales[i].generic(w, lane);
      for (std::size_t i = 0; i < disabled.size(); ++i)
        given.disabled_lanes[i] = static_cast<u32>(w.values(disabled[i])[lane]);
      multiply_in_tensor_memory(w, lane, form, given);
    });
  };
}

}  // namespace checker::machine
