#include "analysis/rules/open_tensor_loads.hpp"

#include "machine/grid.hpp"

namespace checker::analysis {
namespace {

/// ptxas may delay any other use of a value, or drop it.
bool leaves_the_thread(const machine::instruction& at) {
  using enum machine::operation_kind;
  const machine::operation& does = at.operation;
  if (does.is(store))
    return does.space != ptx::state_space::local && does.space != ptx::state_space::parameter;
  return does.is(atomic, reduction) || (does.is(matrix_move, tensor_move) && !at.has_result());
}

}  // namespace

std::optional<std::size_t> open_tensor_loads::take_bit() {
  if (open_.all()) return std::nullopt;
  for (;; ++next_bit_) {
    if (next_bit_ == most) {
      for (load_set& each : sources_) each &= open_;
      next_bit_ = 0;
    }
    if (!open_[next_bit_]) return next_bit_++;
  }
}

void open_tensor_loads::open(const machine::warp& w, machine::u32 time,
                             const machine::tensor_move_event& move) {
  sources_.resize(w.launch.program.register_count);
  times_.resize(most);
  load_set own;
  if (const std::optional<std::size_t> bit = take_bit()) {
    own.set(*bit);
    times_[*bit] = time;
  }
  for (const machine::reg each : move.registers) sources_[each.index] = own;
  if (move.reduced) sources_[move.reduced->index] = own;
  open_ |= own;
}

std::vector<machine::u32> open_tensor_loads::follow(const machine::instruction& next) {
  if (!next.flow) return {};
  load_set used;
  for (const machine::reg each : next.flow->inputs) used |= sources_[each.index];
  used &= open_;
  for (const machine::reg each : next.flow->outputs) sources_[each.index] = used;
  if (used.none() || !leaves_the_thread(next)) return {};
  open_ &= ~used;
  std::vector<machine::u32> times;
  for (std::size_t bit = 0; bit < most; ++bit) {
    if (used[bit]) times.push_back(times_[bit]);
  }
  return times;
}

}  // namespace checker::analysis
