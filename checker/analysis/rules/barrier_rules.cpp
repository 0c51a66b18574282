#include "analysis/rules/barrier_rules.hpp"

#include <fmt/core.h>

#include "machine/sync/barriers.hpp"

namespace checker::analysis {
namespace {

using machine::first_lane;
using report::kind::barrier_misuse;

bool is_reduction(machine::barrier_mode mode) { return mode >= machine::barrier_mode::count_votes; }

u64 round_key(const block_threads& b, u32 id) {
  return key::of_warp(b.who.block, strand::barrier_rounds, static_cast<int>(id));
}

}  // namespace

void barrier_rules::on_collective(const machine::warp& w, lane_mask lanes, lane_mask mask) {
  // It orders no memory, but shows that the lanes are past their uses of an mbarrier.
  if (!state_of(w.block).mbarriers.empty())
    threads_of(w).learn(lanes, {threads_of(w).mark(strand::progress, lanes)});
  if ((lanes & ~mask) == 0) return;
  out_.add(report::kind::warp_misuse, {}, here(w, lanes & ~mask), [&]() -> wording {
    return {fmt::format("lanes {:#010x} take part with the mask {:#010x}, which leaves them out",
                        lanes & ~mask, mask),
            "give each lane a mask that has its own bit, such as that of its half of the warp", "calls it"};
  });
}

void barrier_rules::expect_same_place(const record& first, const record& second, u32 id) {
  if (first.site == second.site) return;
  // The compiler may have made two instructions of one line.
  const auto lines = past_.describe(first, {}).lines;
  if (!lines.empty() && lines == past_.describe(second, {}).lines) return;
  out_.add(barrier_misuse, first, second, [&]() -> wording {
    return {fmt::format("threads meet at barrier {} from different places, though __syncthreads and bar.sync "
                        "need them at the same one",
                        id),
            "move the barrier out of the branch, or use barrier.sync, which allows this", "waits here",
            "waits here"};
  });
}

void barrier_rules::check_arrival(const machine::warp& w, const record& arrival, const named_barrier& barrier,
                                  u32 id, u64 threads) {
  const machine::barrier_meeting& how = machine::barrier_of(w, first_lane(arrival.lanes));
  const auto misuse = [&](const record& other, const std::string& summary, const char* remedy) {
    out_.add(barrier_misuse, other, arrival,
             [&]() -> wording { return {summary, remedy, "arrives", "arrives"}; });
  };
  if (how.has_count &&
      (threads % machine::warp_size != 0 || (threads == 0 && how.mode == machine::barrier_mode::arrive))) {
    misuse({},
           fmt::format("barrier {} is given a count of {} threads, which is no positive multiple of 32", id,
                       threads),
           "count whole warps");
  }
  const bool are_together = std::ranges::count(w.meetings, &how) == machine::warp_size;
  machine::for_each_lane(how.aligned && !are_together ? arrival.lanes : 0, [&](int lane) {
    if (w.meetings[lane] != &how) expect_same_place(arrival, here(w, machine::lane_bit(lane)), id);
  });

  const bool knows_last_round =
      barrier.partial_round == 0 ||
      threads_of(w).known(arrival.lanes).order.time_of(round_key(state_of(w.block), id)) >=
          barrier.partial_round;
  const auto again =
      std::ranges::find_if(barrier.arrivals, [&](const record& each) { return each.warp == arrival.warp; });
  if (knows_last_round && again != barrier.arrivals.end() && how.has_count &&
      how.mode == machine::barrier_mode::sync) {
    // If the count was not meant to include both, another warp falls into the next round without knowing of this one.
    const auto explain = [&] {
      wording text{fmt::format("a warp arrives at barrier {}, and then waits at it in the same round", id),
                   "", "arrives", "waits"};
      text.harmless_because = "the barrier counts the warp twice, so the round cannot end between the two";
      return text;
    };
    out_.add(barrier_misuse, *again, arrival, explain, true);
  } else if (!knows_last_round || again != barrier.arrivals.end()) {
    misuse(knows_last_round ? *again : barrier.last_arrival,
           fmt::format("a warp arrives at barrier {} without knowing that its last round is over, so it may "
                       "be counted in the wrong one",
                       id),
           "give each group of warps an id of its own, and let a warp that only arrives hear back before it "
           "arrives again");
  }
  if (barrier.arrivals.empty()) return;
  const record& first = barrier.arrivals.front();
  const auto counted = [&](u64 count) {
    return count != 0 ? count : w.block.warps.size() * machine::warp_size;
  };
  if (counted(threads) != counted(barrier.threads)) {
    misuse(first,
           fmt::format("barrier {} is given counts of {} and {} threads in one round", id,
                       counted(barrier.threads), counted(threads)),
           "give all the same count");
  }
  if (is_reduction(how.mode) != barrier.reduces)
    misuse(first, fmt::format("barrier {} mixes a vote with a plain arrival in one round", id),
           "use one form");
  if (how.aligned && barrier.aligned && !how.has_count && barrier.threads == 0)
    expect_same_place(first, arrival, id);
}

void barrier_rules::on_arrive(const machine::warp& w, lane_mask lanes, u32 id, u64 threads) {
  named_barrier& barrier = state_of(w.block).barriers.named[id];
  const record arrival = here(w, lanes);
  check_arrival(w, arrival, barrier, id, threads);
  if (barrier.arrivals.empty()) {
    const machine::barrier_meeting& how = machine::barrier_of(w, first_lane(lanes));
    std::tie(barrier.threads, barrier.reduces, barrier.aligned) =
        std::tuple(threads, is_reduction(how.mode), how.aligned);
  }
  barrier.known.join(threads_of(w).known(lanes));
  barrier.known.order.join(threads_of(w).observed_copies);
  barrier.arrivals.push_back(arrival);
  // What it does after arriving is not published.
  if (machine::mode_of(w, first_lane(lanes)) == machine::barrier_mode::arrive) threads_of(w).block.tick();
}

bool barrier_rules::on_complete(const machine::block& b, u32 id) {
  block_state& state = state_of(b);
  named_barrier& barrier = state.barriers.named[id];
  const std::vector<record>& arrivals = barrier.arrivals;
  if (arrivals.size() * machine::warp_size < barrier.threads) {
    out_.add(barrier_misuse, {}, arrivals.back(), [&]() -> wording {
      return {fmt::format("barrier {} counts {} threads, but only {} warps came, and the others have exited",
                          id, barrier.threads, arrivals.size()),
              "count only the warps that will arrive", "arrives"};
    });
  }

  const u32 waiting = b.barriers[id].waiting;
  const auto is_whole = [&](const record& each) { return each.lanes == state.warps[each.warp].existing(); };
  const bool all_wait = std::popcount(waiting) == b.live_warps;
  barrier.result = std::exchange(barrier.known, {});
  const u32 present = state.tick();
  const bool has_every_thread = static_cast<std::size_t>(std::popcount(waiting)) == state.warps.size() &&
                                std::ranges::all_of(arrivals, is_whole);
  if (has_every_thread) {
    barrier.result.order.join({key::of_actor(state.who.block, strand::accesses), present});
  } else {
    for (const record& each : arrivals)
      barrier.result.order.join(state.warps[each.warp].entries(strand::accesses, each.lanes, each.time));
  }
  barrier.partial_round = all_wait ? 0 : ++barrier.rounds;
  if (!all_wait) barrier.result.order.join({round_key(state, id), barrier.partial_round});
  barrier.last_arrival = arrivals.back();
  barrier.arrivals.clear();
  return has_every_thread;
}

void barrier_rules::on_leave(const machine::warp& w, lane_mask lanes, u32 id) {
  // The result holds all that they knew.
  warp_threads& threads = threads_of(w);
  threads.views.assign(lanes == threads.existing() ? machine::all_lanes : lanes,
                       state_of(w.block).barriers.named[id].result);
}

void barrier_rules::on_cluster_arrive(const machine::warp& w, lane_mask lanes, machine::ordering how) {
  block_state& state = state_of(w.block);
  if (const lane_mask again = state.barriers.in_cluster_barrier[w.index] & lanes; again != 0) {
    out_.add(barrier_misuse, {}, here(w, again), []() -> wording {
      return {"a thread arrives at the cluster's barrier twice without waiting",
              "follow each arrive with one wait", "arrives"};
    });
  }
  state.barriers.in_cluster_barrier[w.index] |= lanes;
  state.who.has_published = true;
  warp_threads& threads = threads_of(w);
  view& arriving = state_of(w.block.cluster.blocks[0]).barriers.of_cluster.arriving;
  arriving.join(how.releases() ? threads.release(lanes) : threads.fenced(lanes, memory_scope::cluster));
  if (how.releases()) return;
  // As at an mbarrier, even a relaxed arrival tells that it was made, and that asynchronous work which was over is over.
  arriving.order.join(threads.mark(strand::progress, lanes));
  arriving.order.join(threads.finished_work);
}

void barrier_rules::on_cluster_complete(const machine::cluster& c) {
  cluster_barrier& barrier = state_of(c.blocks[0]).barriers.of_cluster;
  barrier.completed = std::exchange(barrier.arriving, {});
}

void barrier_rules::on_cluster_leave(const machine::warp& w, lane_mask lanes) {
  lane_mask& arrived = state_of(w.block).barriers.in_cluster_barrier[w.index];
  if ((lanes & ~arrived) != 0) {
    out_.add(barrier_misuse, {}, here(w, lanes & ~arrived), []() -> wording {
      return {"a thread waits at the cluster's barrier without having arrived", "arrive first", "waits"};
    });
  }
  arrived &= ~lanes;
  threads_of(w).learn(lanes, state_of(w.block.cluster.blocks[0]).barriers.of_cluster.completed);
}

}  // namespace checker::analysis
