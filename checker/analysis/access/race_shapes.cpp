#include "analysis/access/race_shapes.hpp"

#include <algorithm>

#include "machine/code/flow_graph.hpp"

namespace checker::analysis {
namespace {

const machine::routine* routine_at(const machine::program& kernel, u32 place) {
  const auto found = std::ranges::find_if(kernel.routines, [&](const machine::routine& each) {
    return place >= each.entry && place < each.entry + std::ssize(each.flow->code);
  });
  return found != kernel.routines.end() ? &*found : nullptr;
}

/// After a butterfly of shuffles, every lane has the sum. They may round it differently, since the compiler fuses each lane's own product.
bool stores_a_reduction(const machine::program& kernel, u32 place) {
  const machine::routine* function = routine_at(kernel, place);
  if (function == nullptr) return false;
  const machine::flow_graph& flow = *function->flow;
  std::vector<u32> butterflies;
  for (u32 at = 0; at < flow.code.size(); ++at) {
    if (flow.code[at].operation.is(machine::operation_kind::shuffle) && flow.code[at].source->has("bfly"))
      butterflies.push_back(at);
  }
  const auto computes = [&](u32 at) { return flow.code[at].operation.only_computes(); };
  return flow.follow_all(butterflies, computes, ~std::size_t{0}).ends.contains(place - function->entry);
}

/// Whether it is a tcgen05.alloc, or the load that follows one.
bool passes_a_tensor_address(const machine::program& kernel, u32 place) {
  using enum machine::operation_kind;
  const machine::routine* function = routine_at(kernel, place);
  if (function == nullptr) return false;
  const auto& code = function->flow->code;
  u32 at = place - function->entry;
  if (code[at].operation.is(load)) {
    while (at > 0) {
      const auto& earlier = code[--at].operation;
      if (!earlier.only_computes() && !earlier.is(barrier, branch)) break;
    }
  }
  return code[at].operation.is(tensor_allocation);
}

}  // namespace

report::race_shape shape_of(const history& past, const race& found, const current_access& later) {
  using enum report::race_shape;
  const traits& first = past.traits_of(found.earlier);
  const task& own = *later.who.task;
  if (past.actor_of(found.earlier.actor).task != &own)
    return own.overlaps && first.writes && !later.how.writes ? read_before_wait : other;
  if (first.is_non_coherent()) return overwritten_input;
  if (const record& init = found.earlier;
      first.barrier == barrier_role::init && later.how.barrier == barrier_role::use &&
      init.actor == later.who.block &&
      unknown_lanes(later.known.order, init.actor, strand::progress, init.warp, init.lanes, init.time) == 0)
    return unreleased_init;
  if (own.launch != nullptr && own.launch->program.is_from_triton && later.how.proxy == proxy::async &&
      passes_a_tensor_address(own.launch->program, past.pc_of(found.earlier).value_or(~u32{0})))
    return triton_tensor_address;
  if (later.space != memory_space::shared || !first.writes || !later.how.writes) return other;
  const bool are_equal = found.excuse == excuse::same_value;
  if (found.earlier.site == later.what.site && own.launch->program.is_from_triton &&
      (are_equal || stores_a_reduction(own.launch->program, past.pc_of(later.what).value_or(~u32{0}))))
    return triton_copies;
  return are_equal ? equal_shared_stores : other;
}

}  // namespace checker::analysis
