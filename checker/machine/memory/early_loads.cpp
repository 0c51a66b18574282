#include "machine/memory/early_loads.hpp"

#include <algorithm>
#include <filesystem>

#include <fmt/core.h>

#include "machine/code/flow_graph.hpp"
#include "machine/grid.hpp"

namespace checker::machine {
namespace {

/// For each instruction, whether some path reaches it without a dependency wait.
std::vector<bool> find_early_code(const flow_graph& flow) {
  std::vector<bool> is_early(flow.code.size()), ends_early(flow.block_count());
  for (bool has_grown = true; std::exchange(has_grown, false);) {
    bool is_now = true;
    for (u32 at = 0; at < flow.code.size(); ++at) {
      const u32 block = flow.block_of(at);
      if (at > 0 && block != flow.block_of(at - 1))
        is_now = std::ranges::any_of(flow.predecessors_of(block),
                                     [&](u32 each) -> bool { return ends_early[each]; });
      has_grown = has_grown || (is_now && !is_early[at]);
      is_early[at] = is_now;
      is_now = is_now &&
               (flow.code[at].is_guarded() || !flow.code[at].operation.is(operation_kind::dependency_wait));
      ends_early[block] = is_now;
    }
  }
  return is_early;
}

}  // namespace

std::optional<std::string> blame_early_load(const warp& w, int lane) {
  const instruction& access = w.instruction_of(lane);
  if (!w.launch.started_early || w.is_in_call(lane) || !access.flow) return std::nullopt;
  const flow_graph& flow = *w.launch.program.routines.back().flow;
  const auto passes_on = [&](u32 at) {
    return flow.code[at].operation.only_computes() ||
           flow.code[at].operation.is(operation_kind::load, operation_kind::shuffle);
  };
  const std::vector<bool> is_early = find_early_code(flow);
  for (u32 at = 0; at < flow.code.size(); ++at) {
    const operation& does = flow.code[at].operation;
    if (!is_early[at] || !does.is(operation_kind::load) ||
        (does.space != ptx::state_space::global && does.space != ptx::state_space::generic))
      continue;
    const forward_slice value = flow.follow_all({&at, 1}, passes_on);
    if (std::ranges::none_of(access.flow->addresses,
                             [&](reg each) { return value.names.contains(name_of(each)); }))
      continue;
    const std::vector<report::source_line> lines = lines_of({&flow.code[at]});
    return fmt::format(
        "; the address comes from a load{} that precedes the dependency wait, when the kernel before may not "
        "have written the value yet",
        lines.empty() ? ""
                      : fmt::format(" at {}:{}", std::filesystem::path(lines[0].file).filename().string(),
                                    lines[0].line));
  }
  return std::nullopt;
}

}  // namespace checker::machine
