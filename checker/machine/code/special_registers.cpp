#include "machine/code/special_registers.hpp"

#include "machine/grid.hpp"

namespace checker::machine {
namespace {

/// A clock of 1 GHz, and the global timer's start: some day in 2023, as programs may not assume that it is small.
constexpr u64 timer_epoch = u64{1'700'000'000} * 1'000'000'000;

u64 read_clock(warp& w, int lane) {
  w.note_poll();
  ++w.activity.clock_reads;
  // Two readings in a row must differ.
  if (lane == first_lane(w.running())) ++w.world.now;
  return w.world.now;
}

struct vector_register {
  std::string_view name;
  /// One axis at a time, because picking it from a returned extent stalls the processor.
  u32 (*read)(warp&, int lane, int axis);
};

constexpr vector_register vector_registers[] = {
    {"%tid",
     [](warp& w, int lane, int axis) {
       const auto rank = static_cast<u32>(w.index * warp_size + lane);
       if (rank < w.launch.block[0]) return axis == 0 ? rank : 0;
       return w.launch.block.point(rank)[axis];
     }},
    {"%ntid", [](warp& w, int, int axis) { return w.launch.block[axis]; }},
    {"%ctaid", [](warp& w, int, int axis) { return w.block.index[axis]; }},
    {"%nctaid", [](warp& w, int, int axis) { return w.launch.grid[axis]; }},
    {"%clusterid", [](warp& w, int, int axis) { return w.block.cluster.index[axis]; }},
    {"%nclusterid", [](warp& w, int, int axis) { return w.launch.clusters_in_grid()[axis]; }},
    {"%cluster_ctaid", [](warp& w, int, int axis) { return w.launch.cluster.point(w.block.rank)[axis]; }},
    {"%cluster_nctaid", [](warp& w, int, int axis) { return w.launch.cluster[axis]; }},
};

struct scalar_register {
  std::string_view name;
  u64 (*read)(warp&, int);
};

u64 total_shared(warp& w, int) {
  return w.launch.program.static_shared_bytes + w.launch.dynamic_shared_bytes;
}
u64 reserved_start(warp& w, int) { return w.block.shared_base(); }
u64 reserved_end(warp& w, int) { return w.block.shared_base() + reserved_shared_bytes; }

constexpr scalar_register scalar_registers[] = {
    {"%laneid", [](warp&, int lane) -> u64 { return lane; }},
    {"%warpid", [](warp& w, int) -> u64 { return w.index; }},
    {"%nwarpid", [](warp& w, int) -> u64 { return w.world.model.warps_per_sm(); }},
    {"%smid", [](warp& w, int) -> u64 { return w.block.sm; }},
    {"%nsmid", [](warp& w, int) -> u64 { return w.world.model.sms; }},
    {"%gridid", [](warp& w, int) { return w.launch.id; }},
    {"%lanemask_eq", [](warp&, int lane) -> u64 { return lane_bit(lane); }},
    {"%lanemask_lt", [](warp&, int lane) { return low_bits(lane); }},
    {"%lanemask_le", [](warp&, int lane) { return low_bits(lane + 1); }},
    {"%lanemask_ge", [](warp&, int lane) { return all_lanes & ~low_bits(lane); }},
    {"%lanemask_gt", [](warp&, int lane) { return all_lanes & ~low_bits(lane + 1); }},
    {"%cluster_ctarank", [](warp& w, int) -> u64 { return w.block.rank; }},
    {"%cluster_nctarank", [](warp& w, int) { return w.launch.cluster.volume(); }},
    {"%is_explicit_cluster", [](warp& w, int) -> u64 { return w.launch.explicit_cluster ? 1 : 0; }},
    {"%clock", read_clock},
    {"%clock64", read_clock},
    {"%clock_hi", [](warp& w, int lane) { return read_clock(w, lane) >> 32; }},
    {"%globaltimer", [](warp& w, int lane) { return timer_epoch + read_clock(w, lane); }},
    {"%globaltimer_lo", [](warp& w, int lane) { return timer_epoch + read_clock(w, lane); }},
    {"%globaltimer_hi", [](warp& w, int lane) { return (timer_epoch + read_clock(w, lane)) >> 32; }},
    {"%dynamic_smem_size", [](warp& w, int) -> u64 { return w.launch.dynamic_shared_bytes; }},
    {"%total_smem_size", total_shared},
    {"%aggr_smem_size",
     [](warp& w, int lane) { return total_shared(w, lane) + w.world.model.reserved_shared_per_block(); }},
    {"%reserved_smem_offset_begin", reserved_start},
    {"%reserved_smem_offset_0", reserved_start},
    {"%reserved_smem_offset_1", reserved_start},
    {"%reserved_smem_offset_end", reserved_end},
    {"%reserved_smem_offset_cap", reserved_end},
    {"%envreg1", [](warp& w, int) { return w.launch.grid_workspace >> 32; }},
    {"%envreg2", [](warp& w, int) { return w.launch.grid_workspace & low_bits(32); }},
};

}  // namespace

bool is_clock(std::string_view name) {
  return name.starts_with("%clock") || name.starts_with("%globaltimer");
}

std::function<u64(warp&, int)> special_register(std::string_view name) {
  for (const auto& [known, read] : scalar_registers) {
    if (name == known) return read;
  }
  const std::size_t dot = name.find('.');
  if (dot == std::string_view::npos || name.size() != dot + 2 || name.back() < 'x' || name.back() > 'z')
    return {};
  for (const vector_register& each : vector_registers) {
    if (name.substr(0, dot) != each.name) continue;
    return [read = each.read, axis = name.back() - 'x'](warp& w, int lane) { return read(w, lane, axis); };
  }
  return {};
}

}  // namespace checker::machine
