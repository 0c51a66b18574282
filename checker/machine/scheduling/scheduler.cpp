#include "machine/scheduling/scheduler.hpp"

#include <algorithm>
#include <utility>

#include <fmt/core.h>

#include "machine/scheduling/deadlock.hpp"
#include "machine/scheduling/turn.hpp"

namespace checker::machine {
namespace {

/// Long turns are a schedule too, which small launches get only this way.
constexpr u64 launches_per_start_ahead = 4;

std::string place_in(std::list<cluster>& resident) {
  const warp* found = nullptr;
  for (auto c = resident.begin(); c != resident.end() && found == nullptr; ++c) {
    c->for_each_warp([&](const warp& w) {
      if (w.live() != 0) found = &w;
    });
  }
  if (found == nullptr) return "";
  const report::site at = found->site(first_lane(found->live()), "");
  return ", and a warp was at " +
         (at.lines.empty() ? at.instruction : fmt::format("{}:{}", at.lines[0].file, at.lines[0].line));
}

}  // namespace

scheduler::scheduler(world& where, u64 seed)
    : world_(where),
      seed_(seed),
      sms_(where.model.devices, sm_table(where.model)),
      ahead_(where),
      time_(where.now),
      watch_(where),
      loops_(where) {}

void scheduler::start(launch& l) {
  // Each launch has its own stream of choices, so that its schedule does not depend on when it starts.
  const u64 launch_seed = random_stream(seed_).next() + random_stream(l.id).next();
  random_stream random(launch_seed);
  // Seed 0 is the fastest schedule.
  const pause_policy pauses = pause_policy::choose(random, seed_ != 0);
  if (pauses.ever_pauses()) l.preemption.emplace(random.next());
  const bool starts_ahead = seed_ != 0 && random_stream(~launch_seed).below(launches_per_start_ahead) == 0;
  const u64 cancelling_seed = seed_ != 0 ? random_stream(launch_seed + 1).next() : 0;
  runs_.push_back(
      {l, random, pauses, ahead_gauge(starts_ahead), admission(l, sms_[l.device], cancelling_seed)});
  l.admission = &runs_.back().clusters;
  loops_.start_afresh();
  ++world_.changes;
}

void scheduler::admit(round& current) {
  // A cooperative launch must get all its blocks, so nothing may take SMs ahead of it.
  std::vector<bool> reserved(sms_.size());
  for (run& r : runs_) {
    if (!reserved[r.l.device]) current.all.changes += r.clusters.admit(r.random, r.gauge.runs_ahead());
    if (r.l.grid_workspace != 0 && r.clusters.queued() != 0) reserved[r.l.device] = true;
  }
  world_.changes += current.all.changes;
}

void scheduler::run_ahead(round& current) {
  slices_.clear();
  // A probe looks at each warp after each turn.
  if (watch_.is_probing() || world_.trace != nullptr) return;
  for (run& r : runs_) {
    if (!r.gauge.runs_ahead()) continue;
    for (cluster& c : r.clusters.resident) {
      if (c.may_run_ahead()) slices_.push_back({c, r.pauses, r.random.next()});
    }
  }
  if (slices_.size() < 2) return slices_.clear();
  ahead_.run(slices_, pause_);
  for (const slice& each : slices_) {
    current.instructions_ahead += each.instructions;
    current.longest_slice = std::max(current.longest_slice, each.instructions);
    current.most_turns = std::max(current.most_turns, each.turns);
  }
}

void scheduler::take_turns(run& r, std::span<const slice>& slices, round& current) {
  turn next{r.random, r.pauses, pause_, nullptr, &watch_};
  activity of_launch;
  std::list<cluster>& resident = r.clusters.resident;
  for (auto c = resident.begin(); c != resident.end();) {
    const slice* ahead = !slices.empty() && &slices.front().cluster == &*c ? slices.data() : nullptr;
    if (ahead != nullptr) slices = slices.subspan(1);
    if (c->failure) std::rethrow_exception(c->failure);
    next.only_held = ahead != nullptr;
    const bool takes_turn =
        c->stage != cluster::stages::finished && (ahead == nullptr || ahead->must_communicate);
    const bool had_work = takes_turn ? next.give_to(*c) : ahead != nullptr && ahead->had_work;

    const activity done = std::exchange(c->activity, {});
    world_.changes += done.changes;
    r.l.untriggered_blocks -= done.triggered_blocks;
    of_launch += done;
    if (c->stage == cluster::stages::finished) {
      loops_.start_afresh();
      r.clusters.retire(*c);
      c = resident.erase(c);
    } else {
      if (had_work) r.clusters.note_busy(*c);
      ++c;
    }
  }
  r.gauge.add(of_launch);
  current.all += of_launch;
}

scheduler::progress scheduler::run_round() {
  round current;
  admit(current);
  watch_.before_round();
  run_ahead(current);
  std::span<const slice> slices = slices_;
  for (run& r : runs_) take_turns(r, slices, current);
  runs_.remove_if(
      [](run& r) { return r.l.finished = r.clusters.queued() == 0 && r.clusters.resident.empty(); });
  return judge(current);
}

// A loop may go on only because the warps always change at the same points. On a GPU they would not.
bool scheduler::start_preempting(run& r) {
  if (r.l.preemption) return false;
  r.l.preemption.emplace(r.random.next());
  for (cluster& c : r.clusters.resident) c.preemption = &*r.l.preemption;
  return true;
}

scheduler::progress scheduler::judge(const round& current) {
  const activity& all = current.all;
  time_.after_round(all, all.instructions - current.instructions_ahead + current.longest_slice);
  const bool was_paused = pause_.is_on();
  pause_.after_round(all);
  has_polled_ = all.polls != 0;
  is_endless_ = false;
  const bool has_delay = std::ranges::any_of(runs_, [](const run& r) { return r.l.delay.has_value(); });
  if ((has_delay && delays_.after_round(all, resident_clusters())) || was_paused) return progress::made;
  const bool has_hope = all.full_turns != 0 || time_.may_end_a_wait() || loops_.computes();
  if (watch_.after_round(all, current.most_turns, has_hope, [&] { return resident_clusters(); })) {
    // A cluster that has been kept back may be the one that the others wait for.
    const bool has_more =
        std::ranges::count_if(runs_, [](run& r) { return r.clusters.stop_keeping_back(); }) != 0;
    return has_more ? progress::made : progress::stuck;
  }
  is_endless_ = loops_.after_round(all, [&] { return resident_clusters(); });
  if (is_endless_) {
    // A block that has been kept back may be the one that ends the loops.
    if (std::ranges::count_if(runs_, [](run& r) { return r.clusters.hurry(); }) != 0) {
      loops_.start_afresh();
    } else if (std::ranges::count_if(runs_, start_preempting) == 0) {
      return progress::endless;
    } else {
      is_endless_ = false;
      loops_.doubt();
    }
  }
  return all.made_progress() || all.turns_cut_short != 0 ? progress::made : progress::idle;
}

std::vector<cluster*> scheduler::resident_clusters() {
  std::vector<cluster*> clusters;
  for (run& r : runs_) {
    for (cluster& c : r.clusters.resident) clusters.push_back(&c);
  }
  return clusters;
}

report::finding scheduler::describe_deadlock() const {
  deadlock_report report;
  for (const run& r : runs_) {
    const u64 blocks = r.l.cluster.volume();
    report.add_launch(r.l, r.clusters.resident.size() * blocks, r.clusters.queued() * blocks);
    for (const cluster& c : r.clusters.resident) {
      for (const block& b : c.blocks) {
        for (const warp& w : b.warps) report.add_warp(w);
      }
    }
  }
  return is_endless_ ? report.finish_as_endless() : report.finish(watch_.gave_up());
}

std::vector<std::string> scheduler::describe_progress() {
  std::vector<std::string> lines;
  for (run& r : runs_) {
    const u64 total = r.l.grid.volume();
    const u64 left = (r.clusters.resident.size() + r.clusters.queued()) * r.l.cluster.volume();
    lines.push_back(fmt::format("{} had finished {} of {} blocks{}", r.l.program.name, total - left, total,
                                place_in(r.clusters.resident)));
  }
  return lines;
}

void scheduler::release_dependents(launch& l) {
  l.prerequisites_done = true;
  ++world_.changes;
  for (cluster* c : resident_clusters()) {
    if (&c->launch != &l) continue;
    c->for_each_warp([](warp& w) {
      const lane_mask lanes = w.waiting(wait_reason::dependency);
      if (lanes == 0) return;
      w.announce(lanes, {sync_kind::dependency_leave});
      w.resume(lanes);
    });
  }
}

void scheduler::abort(int device) {
  ++world_.changes;
  sms_[device].vacate_all();
  // The paused warp may be among those that go.
  pause_ = {};
  loops_.start_afresh();
  runs_.remove_if([&](run& r) { return r.l.finished = r.l.device == device; });
}

}  // namespace checker::machine
