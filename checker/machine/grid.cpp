#include "machine/grid.hpp"

#include "machine/barriers.hpp"
#include "machine/meeting.hpp"

namespace checker::machine {

block::block(machine::launch& owner, machine::cluster& group, const extent& block_index, int cluster_rank,
             int on_sm)
    : launch(owner),
      cluster(group),
      index(block_index),
      rank(cluster_rank),
      sm(on_sm),
      shared(owner.program.dynamic_shared_offset + owner.dynamic_shared_bytes) {
  // Cooperative groups expects its own part to be zero.
  fill_with_garbage(std::span(shared).subspan(reserved_shared_bytes));
  const auto threads = static_cast<int>(launch.block.volume());
  for (; live_warps * warp_size < threads; ++live_warps) {
    std::vector<u64> registers;
    if (!launch.spare_registers.empty()) {
      registers = std::move(launch.spare_registers.back());
      launch.spare_registers.pop_back();
    }
    const auto lanes = static_cast<lane_mask>(low_bits(threads - live_warps * warp_size));
    warps.emplace_back(*this, live_warps, lanes, std::move(registers));
  }
  cluster.live_threads += threads;
  cluster.unarrived_threads += threads;
}

block::~block() {
  for (warp& each : warps) launch.spare_registers.push_back(each.release_registers());
}

void trigger_dependents(warp& w, lane_mask lanes) {
  w.triggered |= lanes;
  if (w.block.triggered) return;
  for (const warp& each : w.block.warps) {
    if ((each.live() & ~each.triggered) != 0) return;
  }
  w.block.triggered = true;
  --w.launch.untriggered_blocks;
  ++w.context.changes;
}

void exit_lanes(warp& w, lane_mask lanes) {
  w.announce(lanes, {sync_kind::exit});
  w.exit(lanes);
  ++w.context.changes;
  w.block.cluster.live_threads -= std::popcount(lanes);
  leave_cluster_barrier(w, lanes);
  trigger_dependents(w, lanes);
  if (w.live() != 0) return settle_meetings(w);

  --w.block.live_warps;
  settle_barriers(w.block);
}

void raise_fault(const warp& w, int lane, std::string kind, std::string action, std::string summary,
                 std::string remedy) {
  throw fault(
      {std::move(kind), std::move(summary), {w.site(lane, std::move(action))}, std::move(remedy), true});
}

}  // namespace checker::machine
