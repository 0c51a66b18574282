// tcgen05: allocation, waits, fences and commits.
#include "machine/instructions/tcgen05.hpp"

#include <fmt/core.h>

#include "machine/instructions/mbarriers.hpp"
#include "machine/instructions/whole_warp.hpp"
#include "machine/tensor/tensor_memory.hpp"
#include "report/kinds.hpp"

namespace checker::machine {
namespace {

sync_event tensor_sync_event(tensor_sync which) { return {sync_kind::tensor, static_cast<u64>(which)}; }

action sync_tensor_work_in_warp(decoder& d, tensor_sync which) {
  return in_whole_warp(d, [which](warp& w) { w.announce(all_lanes, tensor_sync_event(which)); });
}

action allocate_tensor_memory(decoder& d, bool frees) {
  const auto word_in = [&](std::size_t operand) {
    return address_operand{.base = d.input(operand), .mask = low_bits(32)};
  };
  d.take_type();
  return in_whole_warp(
      d, [frees, is_for_pair = take_is_for_pair(d), where = frees ? word_in(0) : d.address(0, d.take_space()),
          columns = word_in(1)](warp& w) {
        tensor_memory_of(w.block).ask({&w, frees, is_for_pair,
                                       static_cast<u32>(same_in_warp(w, columns, "numbers of columns")),
                                       same_in_warp(w, where, "addresses")});
      });
}

// What it tracks has been computed already, so it arrives at once.
action commit_tensor_work(decoder& d) {
  const bool is_for_pair = take_is_for_pair(d);
  d.require(d.take("mbarrier::arrive::one"));
  d.take_type();
  d.take_space();
  // With no state space, compilers still give it a shared address of 32 bits. A generic one has the same low bits.
  const address_operand where = d.address(0, ptx::state_space::cluster_shared);
  const std::optional<reg> receivers =
      d.take("multicast::cluster") ? std::optional(d.input(1)) : std::nullopt;
  return [=](warp& w, lane_mask lanes) {
    for_each_lane(lanes, [&](int lane) {
      blocks_of_group(w, lane, is_for_pair);
      const auto arrive = [&](u64 address) {
        announce_mbarrier(w, lane_bit(lane), where, address,
                          {mbarrier_action::arrive_after_tensor_work, {}, 1});
        settle_mbarrier(w.block.cluster, address, 1, 0);
      };
      const u64 named = where.generic(w, lane);
      if (!receivers) return arrive(named);
      for_each_lane(static_cast<u16>(w.values(*receivers)[lane]), [&](u64 rank) {
        arrive(window::shared + (rank << shared_offset_bits) + shared_offset_of(named));
      });
    });
  };
}

action any_tcgen05(decoder& d) {
  d.linker.result.uses_tensor_memory = d.linker.result.uses_async_proxy = true;
  if (d.take("mma")) return start_tensor_product(d);
  if (const auto stores = d.take_any({"ld", "st"})) return move_tensor_memory(d, *stores != 0);
  if (d.take("cp")) return copy_to_tensor_memory(d);
  if (d.take("shift")) return shift_tensor_memory(d);
  if (d.take("commit")) return commit_tensor_work(d);
  if (const auto frees = d.take_any({"alloc", "dealloc"})) return allocate_tensor_memory(d, *frees != 0);
  if (d.take("wait::ld")) return sync_tensor_work_in_warp(d, tensor_sync::wait_for_loads);
  if (d.take("wait::st")) return sync_tensor_work_in_warp(d, tensor_sync::wait_for_stores);
  if (d.take("relinquish_alloc_permit")) {
    take_is_for_pair(d);
    return sync_tensor_work_in_warp(d, tensor_sync::relinquish);
  }
  const bool is_after = d.take_one({"fence::before_thread_sync", "fence::after_thread_sync"}) == 1;
  return [event = tensor_sync_event(is_after ? tensor_sync::fence_after : tensor_sync::fence_before)](
             warp& w, lane_mask lanes) { w.announce(lanes, event); };
}

constexpr family tcgen05_table[] = {{"tcgen05", any_tcgen05}};

}  // namespace

u64 same_in_warp(warp& w, const address_operand& value, std::string_view name) {
  for (int lane = 1; lane < warp_size; ++lane) {
    if (value.generic(w, lane) == value.generic(w, 0)) continue;
    raise_fault(w, lane, std::string(report::kind::warp_misuse), "runs it",
                fmt::format("lanes 0 and {} give one tcgen05 instruction different {}", lane, name),
                "give all 32 threads the same operands, which are those of the whole warp");
  }
  return value.generic(w, 0);
}

family_list tcgen05_families() { return tcgen05_table; }

}  // namespace checker::machine
