#include "machine/scheduling/polled_value.hpp"

#include <algorithm>

#include <fmt/core.h>

#include "machine/grid.hpp"

namespace checker::machine {

std::string describe_poll(const warp& w, int lane) {
  constexpr std::ptrdiff_t most_steps = 16;
  const instruction& poll = w.instruction_of(lane);
  if (!poll.operation.is(operation_kind::load, operation_kind::atomic) || !poll.flow ||
      poll.flow->outputs.size() != 1)
    return "polls";
  reg polled = poll.flow->outputs[0];
  const std::span rest(&poll + 1, std::to_address(w.launch.program.code.end()));
  for (const instruction& next : rest.first(std::min(std::ssize(rest), most_steps))) {
    if (!next.flow || next.operation.is(operation_kind::branch)) break;
    const std::vector<reg>& inputs = next.flow->inputs;
    const auto use = std::ranges::find(inputs, polled.index, &reg::index);
    if (use != inputs.end() && next.source->opcode == "setp" && inputs.size() == 2) {
      const int bits = std::ranges::any_of(next.source->modifiers,
                                           [](std::string_view each) { return each.ends_with("64"); })
                           ? 64
                           : 32;
      const reg other = inputs[use == inputs.begin() ? 1 : 0];
      return fmt::format("polls, and reads {}, which it compares with {}",
                         w.value_of(polled, lane) & low_bits(bits), w.value_of(other, lane) & low_bits(bits));
    }
    if (use != inputs.end() && next.operation.is(operation_kind::move, operation_kind::convert_integer) &&
        next.flow->outputs.size() == 1) {
      polled = next.flow->outputs[0];
    } else if (std::ranges::count(next.flow->outputs, polled.index, &reg::index) != 0) {
      return "polls";
    }
  }
  return fmt::format("polls, and reads {}", w.value_of(poll.flow->outputs[0], lane));
}

}  // namespace checker::machine
