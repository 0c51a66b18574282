#include "machine/sync/register_pool.hpp"

#include <fmt/core.h>

#include "machine/grid.hpp"

namespace checker::machine {
namespace {

[[noreturn]] void exited_without(int warp_index, report::site call) {
  throw fault({"warp-misuse",
               fmt::format("warp {} has exited without a setmaxnreg that another warp of its warpgroup runs",
                           warp_index),
               {std::move(call)},
               "let all four warps of a warpgroup run the same setmaxnreg",
               true});
}

}  // namespace

register_pool::register_pool(block& owner)
    : block_(owner), calls_(round_up(owner.warps.size(), warps_in_warpgroup) / warps_in_warpgroup) {
  const auto at_launch = static_cast<int>(round_up(owner.launch.registers_per_thread, 8));
  warps_.assign(owner.warps.size(), {at_launch, at_launch});
}

void register_pool::note_call(warp& w, int count) {
  std::vector<report::site>& calls = calls_[w.index / warps_in_warpgroup];
  const std::size_t place = warps_[w.index].calls++;
  w.announce(w.live(), {sync_kind::register_request, place, {}, static_cast<u64>(count)});
  if (place < calls.size()) return;
  calls.push_back(w.site(first_lane(w.live()), fmt::format("asks for {} registers", count)));
  for (const warp& other : block_.warps) {
    if (other.index / warps_in_warpgroup == w.index / warps_in_warpgroup && other.live() == 0)
      exited_without(other.index, calls.back());
  }
}

void register_pool::request(warp& w, int count, bool grows) {
  note_call(w, count);
  warp_state& own = warps_[w.index];
  if (grows ? count < own.held : count > own.held) {
    raise_fault(w, first_lane(w.live()), "warp-misuse", fmt::format("asks for {} registers", count),
                fmt::format("setmaxnreg.{} asks for {} registers, but the warp has {}", grows ? "inc" : "dec",
                            count, own.held),
                "use .dec for fewer registers than the warp has, and .inc for more");
  }
  own.wanted = count;
  w.keep_waiting(w.live(), wait_reason::registers);
  ++w.activity.changes;
  // Twice, since this warp may give up what a warp before it waits for.
  grant_waiting();
  grant_waiting();
}

void register_pool::grant_waiting() {
  for (warp& w : block_.warps) {
    warp_state& own = warps_[w.index];
    int& spare = spare_[w.index % spare_.size()];
    if (w.waiting(wait_reason::registers) == 0 || own.wanted - own.held > spare) continue;
    spare -= own.wanted - std::exchange(own.held, own.wanted);
    w.resume(w.waiting(wait_reason::registers));
  }
}

void register_pool::on_exit(const warp& w) const {
  const std::vector<report::site>& calls = calls_[w.index / warps_in_warpgroup];
  const warp_state& own = warps_[w.index];
  if (own.calls < calls.size()) exited_without(w.index, calls[own.calls]);
}

std::string register_pool::describe_wait(const warp& w) const {
  const warp_state& own = warps_[w.index];
  return fmt::format(
      "waits in setmaxnreg to grow from {} registers to {}, while other warps have given up only {}",
      own.held, own.wanted, spare_[w.index % spare_.size()]);
}

}  // namespace checker::machine
