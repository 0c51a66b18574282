#include "machine/code/flow_graph.hpp"

#include <algorithm>

namespace checker::machine {
namespace {

std::span<const u32> targets_of(const instruction& at) {
  return at.flow ? at.flow->targets : std::span<const u32>();
}

}  // namespace

flow_graph::flow_graph(std::span<const instruction> function) : code(function) {
  for (u32 at = 0; at < code.size(); ++at) {
    code[at].for_each_read([&](u32 name) { reads_.emplace_back(name, at); });
    for (const u32 target : targets_of(code[at])) {
      if (target <= at) loops.push_back({target, at});
    }
  }
  std::ranges::sort(reads_);
  find_blocks();
}

void flow_graph::find_blocks() {
  std::vector<bool> starts(code.size() + 1);
  for (u32 at = 0; at < code.size(); ++at) {
    for (const u32 target : targets_of(code[at])) starts[target] = starts[at + 1] = true;
  }
  u32 current = 0;
  for (u32 at = 0; at < starts.size(); ++at) blocks_.push_back(current += at > 0 && starts[at] ? 1 : 0);

  predecessors_.resize(current + 1);
  for (u32 at = 0; at < code.size(); ++at) {
    const auto leads_to = [&](u32 next) { predecessors_[blocks_[next]].push_back(blocks_[at]); };
    std::ranges::for_each(targets_of(code[at]), leads_to);
    if (starts[at + 1] && (code[at].is_guarded() || !code[at].operation.is(operation_kind::branch)))
      leads_to(at + 1);
  }
}

std::optional<forward_slice> flow_graph::follow(std::span<const u32> sources,
                                                const std::function<value_fate(u32)>& fate_at,
                                                std::size_t most_names) const {
  forward_slice found;
  std::vector<u32> open;
  const auto reach = [&](u32 name) {
    if (found.names.insert(name).second) open.push_back(name);
  };
  for (const u32 each : sources) code[each].for_each_write(reach);
  while (!open.empty() && found.names.size() < most_names) {
    const u32 name = open.back();
    open.pop_back();
    for (const auto& [read, reader] :
         std::ranges::equal_range(reads_, name, {}, &std::pair<u32, u32>::first)) {
      const value_fate fate = fate_at(reader);
      if (fate == value_fate::is_rejected) return std::nullopt;
      if (fate == value_fate::ends) {
        found.ends.insert(reader);
      } else if (found.steps.insert(reader).second) {
        code[reader].for_each_write(reach);
      }
    }
  }
  found.is_whole = open.empty();
  return found;
}

forward_slice flow_graph::follow_all(std::span<const u32> sources, const std::function<bool(u32)>& passes_on,
                                     std::size_t most_names) const {
  const auto fate_at = [&](u32 at) { return passes_on(at) ? value_fate::passes_on : value_fate::ends; };
  return follow(sources, fate_at, most_names).value_or(forward_slice());
}

}  // namespace checker::machine
