#include "machine/scheduling/deadlock.hpp"

#include <fmt/core.h>

#include "machine/memory/addressing.hpp"
#include "machine/scheduling/polled_value.hpp"
#include "machine/scheduling/stall_watch.hpp"
#include "machine/sync/barriers.hpp"
#include "machine/tensor/tensor_memory.hpp"

namespace checker::machine {
namespace {

std::string activity_of(const warp& w, int lane) {
  if (has_lane(w.waiting(wait_reason::barrier), lane)) {
    const u32 id = barrier_id_of(w, lane);
    const block::barrier& barrier = w.block.barriers[id];
    return fmt::format("waits at barrier {}, where {} of {} warps have arrived", id, barrier.arrivals,
                       barrier.expected_warps != 0 ? barrier.expected_warps : w.block.live_warps);
  }
  if (has_lane(w.waiting(wait_reason::meeting), lane)) {
    lane_mask missing = static_cast<lane_mask>(w.meeting_terms[lane]) & w.live();
    for_each_lane(missing & w.waiting(wait_reason::meeting), [&](int other) {
      const bool same = w.meeting_terms[other] == w.meeting_terms[lane] &&
                        w.meetings[other]->kind == w.meetings[lane]->kind;
      if (same) missing &= ~lane_bit(other);
    });
    return fmt::format("waits for lanes {:#010x} of its warp", missing);
  }
  if (has_lane(w.waiting(wait_reason::cluster), lane)) {
    return fmt::format("waits at the cluster's barrier for {} threads", w.block.cluster.unarrived_threads);
  }
  if (has_lane(w.waiting(wait_reason::warpgroup), lane)) {
    return fmt::format("waits for {} of the four warps that must start a wgmma together",
                       std::popcount(absent_from_warpgroup(w)));
  }
  if (has_lane(w.waiting(wait_reason::registers), lane)) return w.block.pool_of_registers->describe_wait(w);
  if (has_lane(w.waiting(wait_reason::tensor_memory), lane)) return w.block.tensor_memory->describe_wait(w);
  if (has_lane(w.waiting(wait_reason::dependency), lane)) return "waits for the previous launch to finish";
  if (!w.is_polling() || w.polled_mbarrier() == 0) return w.is_polling() ? describe_poll(w, lane) : "loops";
  const u64 address = w.polled_mbarrier();
  const mbarrier state =
      mbarrier::read(&w.block.cluster.blocks[rank_of(address)].shared[shared_offset_of(address)]);
  return fmt::format(
      "waits for a phase of parity {} on the mbarrier {}, which lacks {} of {} arrivals and {} bytes",
      u64{state.phase}, describe_address(w.world, &w.launch, address), u64{state.pending},
      u64{state.expected}, s64{state.bytes_due});
}

}  // namespace

void deadlock_report::add_launch(const launch& l, u64 resident_blocks, u64 unstarted_blocks) {
  const u64 total = l.grid.volume();
  finding_.summary +=
      fmt::format("{}of {} block{} of {}, {} wait{}", finding_.summary.empty() ? "" : "; ", total,
                  total == 1 ? "" : "s", l.program.name, resident_blocks, resident_blocks == 1 ? "s" : "");
  if (unstarted_blocks != 0) finding_.summary += fmt::format(", {} never started", unstarted_blocks);
  some_never_started_ = some_never_started_ || unstarted_blocks != 0;
}

void deadlock_report::add_warp(const warp& w) {
  some_lack_registers_ = some_lack_registers_ || w.waiting(wait_reason::registers) != 0;
  some_lack_columns_ = some_lack_columns_ || w.waiting(wait_reason::tensor_memory) != 0;
  for_each_lane(w.live(), [&](int lane) {
    std::string activity = activity_of(w, lane);
    // Each thread may read another value, and the first one's stands for all.
    const std::string kind = activity.starts_with("polls") ? "polls" : activity;
    const auto [entry, is_new] =
        site_at_.try_emplace({&w.launch, &w.instruction_of(lane), kind}, finding_.sites.size());
    if (is_new) {
      finding_.sites.push_back(w.site(lane, std::move(activity)));
    } else {
      ++finding_.sites[entry->second].thread_count;
    }
  });
}

report::finding deadlock_report::finish(bool gave_up) {
  finding_.kind = "deadlock";
  finding_.fatal = true;
  finding_.summary = (gave_up ? fmt::format("nothing changed in {} million instructions of polling: ",
                                            stall_watch::polling_budget / 1'000'000)
                              : "no thread can go on: ") +
                     finding_.summary;
  finding_.remedy =
      some_lack_registers_
          ? "ask for fewer registers: the counts of all warpgroups must not add up to more than at the launch"
      : some_lack_columns_ ? "free tensor memory before asking for more than is left, and let both blocks of "
                             "a pair allocate and free "
                             "at the same point"
      : some_never_started_
          ? "a block may wait only for one that is known to have started; launch no more blocks than fit at "
            "once, or, if the program assumes a larger GPU, pass --sms"
          : "make every thread that a barrier counts reach it, and have something write what is polled";
  return std::move(finding_);
}

report::finding deadlock_report::finish_as_endless() {
  const std::string blocks = finding_.summary;
  report::finding result = finish(false);
  result.kind = "endless-loop";
  result.summary = "threads go round a loop, and nothing that could end it changes: " + blocks;
  if (!some_never_started_) result.remedy = "have something write what the loop's condition reads";
  return result;
}

}  // namespace checker::machine
