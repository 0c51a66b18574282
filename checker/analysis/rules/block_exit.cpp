#include "analysis/rules/block_exit.hpp"

#include <fmt/core.h>

#include "analysis/access/explanations.hpp"

namespace checker::analysis {

void check_block_exit(block_state& b, const history& past, const race_detector& races, findings& out) {
  if (!b.has_visitors) return;
  view known;
  for (const warp_threads& each : b.warps) known.join(each.known(each.existing()));
  const current_access end{{}, {}, b.who, known, nullptr, nullptr, memory_space::shared};
  const auto expect_over = [&](const record& what, u64 address) {
    const traits& how = past.traits_of(what);
    if (what.actor == b.who.block && !how.is_asynchronous) return;
    const verdict found = races.relate(what, end);
    lane_mask lanes = found.relation == relation::unordered ? found.lanes : 0;
    if (!how.is_asynchronous)
      lanes = unknown_lanes(known.order, what.actor, strand::progress, what.warp, lanes, what.time);
    if (lanes == 0) return;
    out.add(how.is_asynchronous ? report::kind::copy_in_flight : report::kind::absent_block, {},
            what.only(lanes), [&]() -> wording {
              if (how.is_answer) {
                return {fmt::format("the block of rank {} may have exited when the answer to a "
                                    "launch-control request arrives {}",
                                    b.source.rank, place_of(b, address)),
                        "let every block that gets an answer wait for it before it exits", action_of(how)};
              }
              if (how.is_asynchronous) {
                const char* user = operation_name_of(how);
                return {fmt::format("a block may exit while a {} still uses its shared memory {}", user,
                                    place_of(b, address)),
                        fmt::format("wait for every {} before the block's last thread exits", user),
                        action_of(how)};
              }
              return {fmt::format("an access to the block of rank {}, {}, though that block may have left",
                                  b.source.rank, place_of(b, address)),
                      "sync the cluster after the last access to another block's shared memory",
                      action_of(how)};
            });
  };
  b.shared.for_each_used_cell([&](const cell& c, u64 address) {
    c.for_each_record([&](const record& each) { expect_over(each, address); });
  });
}

}  // namespace checker::analysis
