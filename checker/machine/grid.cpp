#include "machine/grid.hpp"

#include "machine/sync/barriers.hpp"
#include "machine/sync/meeting.hpp"
#include "machine/tensor/tensor_memory.hpp"
#include "report/kinds.hpp"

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
  spare_registers::files registers = launch.spare_registers.take();
  registers.resize(round_up(threads, warp_size) / warp_size);
  for (; live_warps * warp_size < threads; ++live_warps) {
    const auto lanes = static_cast<lane_mask>(low_bits(threads - live_warps * warp_size));
    warps.emplace_back(*this, live_warps, lanes, std::move(registers[live_warps]));
  }
  if (launch.trades_registers) pool_of_registers = std::make_unique<register_pool>(*this);
  cluster.live_threads += threads;
  cluster.unarrived_threads += threads;
}

cluster::cluster(machine::launch& owner, const extent& cluster_index, std::vector<int> on_sms)
    : launch(owner),
      index(cluster_index),
      sms(std::move(on_sms)),
      preemption(owner.preemption ? &*owner.preemption : nullptr) {}

void cluster::start() {
  for (std::size_t rank = 0; rank < sms.size(); ++rank)
    blocks.emplace_back(launch, *this, block_index(rank), static_cast<int>(rank), sms[rank]);
  stage = stages::running;
  if (observer* events = launch.world.events) events->cluster_started(*this);
}

void cluster::pin(allocation* used) {
  if (used != nullptr && !pinned.contains(used)) pinned.emplace(used, used->shared_from_this());
}

void cluster::finish() {
  land_all_copies(*this);
  if (observer* events = launch.world.events) events->cluster_finished(*this);
  for (block& b : blocks) {
    spare_registers::files registers;
    registers.reserve(b.warps.size());
    for (warp& w : b.warps) registers.push_back(w.release_registers());
    launch.spare_registers.give(std::move(registers));
  }
  blocks.clear();
  stage = stages::finished;
}

extent cluster::block_index(u64 rank) const {
  extent result = launch.cluster.point(rank);
  for (int axis = 0; axis < 3; ++axis) result[axis] += index[axis] * launch.cluster[axis];
  return result;
}

u32 absent_from_warpgroup(const warp& w) {
  u32 absent = 0;
  for (int i = 0; i < warps_in_warpgroup; ++i) {
    const std::size_t index = w.index / warps_in_warpgroup * warps_in_warpgroup + i;
    if (index >= w.block.warps.size() || w.block.warps[index].awaited_product == nullptr)
      absent |= lane_bit(i);
  }
  return absent;
}

void trigger_dependents(warp& w, lane_mask lanes) {
  w.triggered |= lanes;
  if (w.block.triggered) return;
  for (const warp& each : w.block.warps) {
    if ((each.live() & ~each.triggered) != 0) return;
  }
  w.block.triggered = true;
  ++w.activity.triggered_blocks;
  ++w.activity.changes;
}

void exit_lanes(warp& w, lane_mask lanes) {
  if (w.block.pool_of_registers && lanes == w.live()) w.block.pool_of_registers->on_exit(w);
  if (w.block.tensor_memory && lanes == w.live() && w.block.live_warps == 1)
    w.block.tensor_memory->on_exit(w, first_lane(lanes));
  w.announce(lanes, {sync_kind::exit});
  w.exit(lanes);
  ++w.activity.changes;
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

kernel_abort::kernel_abort(const warp& w, int lane, const std::string& assertion)
    : finding{std::string(report::kind::trap),
              (assertion.empty() ? "a kernel traps" : "the assertion `" + assertion + "` fails") +
                  ", which stops the kernel and all later work on its device",
              {w.site(lane, "stops the kernel")},
              "if a test expects this, suppress the finding for that kernel, or pass --ignore trap"},
      device(w.launch.device),
      by_assertion(!assertion.empty()) {}

}  // namespace checker::machine
