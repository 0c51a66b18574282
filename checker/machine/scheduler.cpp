#include "machine/scheduler.hpp"

#include <algorithm>
#include <numeric>

#include "machine/deadlock.hpp"

namespace checker::machine {
namespace {

/// Blocks start only while fewer warps than this are busy, which keeps their registers in the host's cache.
/// More start, up to what the SMs hold, when those wait or take long.
constexpr int busy_warps_wanted = 32;
constexpr int rounds_before_another_block = 64;

constexpr u64 turns_per_pause = 6;
constexpr int longest_pause = 1000;
constexpr std::array quiet_rounds_in_pause{8, 128};

constexpr u32 least_quantum = 64;
constexpr u32 quantum_spread = 1024;
constexpr u64 instructions_per_nanosecond = 16;

/// A wait with a longer timeout than this counts as endless.
constexpr u64 longest_skip = u64{24} * 3600 * 1'000'000'000;

template <class T>
void shuffle(std::vector<T>& values, random_stream& random) {
  for (std::size_t i = values.size(); i > 1; --i) std::swap(values[i - 1], values[random.below(i)]);
}

template <class Runs, class Visit>
void for_each_warp(Runs& runs, Visit visit) {
  for (auto& r : runs) {
    for (auto& c : r.resident) {
      for (auto& b : c.blocks) std::ranges::for_each(b.warps, visit);
    }
  }
}

}  // namespace

scheduler::scheduler(context& where, u64 seed)
    : context_(where),
      seed_(seed),
      loads_(where.model.devices, std::vector<sm_load>(where.model.sms)),
      watch_(where) {}

void scheduler::start(launch& l) {
  // Each launch has its own stream of choices, so that its schedule does not depend on when it starts.
  const random_stream random(random_stream(seed_).next() + random_stream(l.id).next());
  const auto footprint =
      context_.model.footprint_of(l.block.volume(), l.program.static_shared_bytes + l.dynamic_shared_bytes);
  runs_.push_back({l, random, footprint, l.grid.volume() / l.cluster.volume()});
  // Seed 0 is the fastest schedule.
  run& r = runs_.back();
  r.pauses = seed_ == 0 ? pause_style::none : static_cast<pause_style>(r.random.below(3));
  r.patience = quiet_rounds_in_pause[r.random.below(2)];
  if (r.pauses != pause_style::none) l.preemption.emplace(r.random.next());
  ++context_.changes;
}

std::optional<int> scheduler::claim_sm(const run& r) {
  const device_model& model = context_.model;
  std::vector<sm_load>& sms = loads_[r.l.device];
  sm_load* best = nullptr;
  for (sm_load& each : sms) {
    const bool fits = each.blocks < model.max_blocks_per_sm() &&
                      each.warps + r.footprint.warps <= model.warps_per_sm() &&
                      each.shared + r.footprint.shared <= static_cast<u64>(model.shared_per_sm());
    if (fits && (best == nullptr || each.warps < best->warps)) best = &each;
  }
  if (best == nullptr) return std::nullopt;
  *best = {best->blocks + 1, best->warps + r.footprint.warps, best->shared + r.footprint.shared};
  return static_cast<int>(best - sms.data());
}

void scheduler::vacate(const run& r, int sm) {
  sm_load& load = loads_[r.l.device][sm];
  load = {load.blocks - 1, load.warps - r.footprint.warps, load.shared - r.footprint.shared};
}

bool scheduler::start_cluster(run& r) {
  launch& l = r.l;
  std::vector<int> sms;
  while (sms.size() < l.cluster.volume()) {
    const std::optional<int> sm = claim_sm(r);
    if (!sm) {
      for (const int each : sms) vacate(r, each);
      return false;
    }
    sms.push_back(*sm);
  }

  // The order is shuffled only within a wave that fits at once. GPUs start blocks roughly in order, and
  // scans such as CUB's wait on lower blocks.
  if (r.wave.empty()) {
    const u64 fitting =
        static_cast<u64>(context_.model.sms) * context_.model.blocks_per_sm(r.footprint) / sms.size();
    r.wave.resize(std::min(fitting, r.cluster_count - r.started));
    std::iota(r.wave.begin(), r.wave.end(), r.started);
    shuffle(r.wave, r.random);
  }
  cluster& c = r.resident.emplace_back();
  c.index = l.clusters_in_grid().point(r.wave.back());
  r.wave.pop_back();
  ++r.started;

  for (std::size_t rank = 0; rank < sms.size(); ++rank) {
    extent index = l.cluster.point(rank);
    for (int axis = 0; axis < 3; ++axis) index[axis] += c.index[axis] * l.cluster[axis];
    const block& b = c.blocks.emplace_back(l, c, index, static_cast<int>(rank), sms[rank]);
    if (context_.events != nullptr) context_.events->block_started(b);
  }
  r.busy_warps += r.footprint.warps * static_cast<int>(sms.size());
  r.rounds_since_start = 0;
  ++context_.changes;
  return true;
}

void scheduler::admit(run& r) {
  ++r.rounds_since_start;
  const auto wants_more = [&] {
    return r.busy_warps < busy_warps_wanted || r.resident.size() < 2 ||
           r.rounds_since_start > rounds_before_another_block;
  };
  while (r.started < r.cluster_count && wants_more() && start_cluster(r)) {
  }
}

bool scheduler::is_paused(run& r, const warp& w) {
  if (r.pauses == pause_style::none) return false;
  const void* unit = r.pauses == pause_style::warps ? static_cast<const void*>(&w) : &w.block;
  if (pause_.unit == nullptr && may_pause_ && r.random.below(turns_per_pause) == 0)
    pause_ = {unit, longest_pause, r.patience};
  return pause_.unit == unit;
}

// A pause ends early once the others have done all that they can without the paused ones.
void scheduler::count_down_pause(bool others_moved) {
  pause_.rounds_left -= 1;
  pause_.quiet_rounds = others_moved ? 0 : pause_.quiet_rounds + 1;
  if (pause_.rounds_left == 0 || pause_.quiet_rounds == pause_.patience || round_instructions_ == 0) {
    pause_ = {};
    may_pause_ = false;
  }
}

bool scheduler::run_cluster(run& r, cluster& c) {
  turn_order_.clear();
  for (block& b : c.blocks) {
    for (warp& w : b.warps) {
      if (w.runnable() != 0 && w.wakes_at() <= context_.now) turn_order_.push_back(&w);
    }
  }
  shuffle(turn_order_, r.random);

  const u64 changes_before = context_.changes;
  bool computes = false;
  bool polls = false;
  for (warp* w : turn_order_) {
    if (is_paused(r, *w)) continue;
    const u32 quantum = least_quantum + static_cast<u32>(r.random.below(quantum_spread));
    const u32 executed = w->run(quantum);
    round_instructions_ += executed;
    polls = polls || w->is_polling();
    computes = computes || (executed >= quantum && !w->is_polling());
    watch_.after_turn(*w);
  }
  round_has_work_ = round_has_work_ || computes;
  return computes || context_.changes != changes_before || (!polls && !turn_order_.empty());
}

void scheduler::retire(const run& r, cluster& c) {
  land_all_copies(c);
  if (context_.events != nullptr) context_.events->cluster_finished(c);
  for (const block& b : c.blocks) vacate(r, b.sm);
  context_.blocks_finished += c.blocks.size();
}

std::vector<cluster*> scheduler::resident_clusters() {
  std::vector<cluster*> clusters;
  for (run& r : runs_) {
    for (cluster& c : r.resident) clusters.push_back(&c);
  }
  return clusters;
}

scheduler::progress scheduler::run_round() {
  const u64 changes_before = context_.changes;
  const u64 clock_reads_before = context_.clock_reads;
  round_instructions_ = 0;
  round_has_work_ = false;
  watch_.before_round();

  // A cooperative launch must get all its blocks, so nothing may take SMs ahead of it.
  std::vector<bool> reserved(loads_.size());
  for (run& r : runs_) {
    if (!reserved[r.l.device]) admit(r);
    if (r.l.grid_workspace != 0 && r.started < r.cluster_count) reserved[r.l.device] = true;
    r.busy_warps = 0;
    r.resident.remove_if([&](cluster& c) {
      const bool busy = run_cluster(r, c);
      if (c.live_threads != 0) {
        r.busy_warps += busy ? c.live_threads / warp_size + 1 : 0;
        return false;
      }
      retire(r, c);
      return true;
    });
    r.l.finished = r.started == r.cluster_count && r.resident.empty();
  }
  runs_.remove_if([](const run& r) { return r.l.finished; });

  context_.now += round_instructions_ / instructions_per_nanosecond;
  round_read_clock_ = context_.clock_reads != clock_reads_before;
  if (context_.changes != changes_before) time_skipped_ = 0;
  clock_is_watched_ = round_read_clock_ || (clock_is_watched_ && context_.changes == changes_before);
  if (context_.changes != changes_before) may_pause_ = true;
  if (pause_.unit != nullptr) {
    count_down_pause(context_.changes != changes_before || round_has_work_);
    return progress::made;
  }
  const bool time_matters = round_read_clock_ && time_skipped_ < longest_skip;
  if (watch_.after_round(round_instructions_, round_has_work_ || time_matters,
                         [&] { return resident_clusters(); })) {
    return progress::stuck;
  }
  return context_.changes != changes_before || round_has_work_ ? progress::made : progress::idle;
}

void scheduler::skip_time(u64 limit) {
  constexpr u64 never = ~u64{0};
  u64 first_waking = never;
  u64 first_to_work = never;
  for_each_warp(runs_, [&](const warp& w) {
    if (w.runnable() == 0 || w.wakes_at() <= context_.now) return;
    first_waking = std::min(first_waking, w.wakes_at());
    if (!w.is_polling()) first_to_work = std::min(first_to_work, w.wakes_at());
  });

  // Growing by an eighth reaches any timeout in a few hundred rounds, and passes it by little.
  u64 next = context_.now + (round_read_clock_ && time_skipped_ < longest_skip ? time_skipped_ / 8 + 1 : 0);
  if (round_instructions_ == 0 && first_waking != never) next = first_waking;
  // A warp that merely sleeps will have work to do, which must not be late for those that wait for it.
  const u64 skipped = std::min(std::min(next, first_to_work) - context_.now, limit);
  time_skipped_ += skipped;
  context_.now += skipped;
}

report::finding scheduler::describe_deadlock() const {
  deadlock_report report;
  for (const run& r : runs_) {
    const u64 blocks = r.l.cluster.volume();
    report.add_launch(r.l, r.resident.size() * blocks, (r.cluster_count - r.started) * blocks);
  }
  for_each_warp(runs_, [&](const warp& w) { report.add_warp(w); });
  return report.finish(watch_.gave_up());
}

void scheduler::release_dependents(launch& l) {
  l.prerequisites_done = true;
  ++context_.changes;
  for_each_warp(runs_, [&](warp& w) {
    const lane_mask lanes = w.waiting(wait_reason::dependency);
    if (&w.launch != &l || lanes == 0) return;
    w.announce(lanes, {sync_kind::dependency_leave});
    w.resume(lanes);
  });
}

void scheduler::abort(int device) {
  ++context_.changes;
  loads_[device].assign(loads_[device].size(), {});
  runs_.remove_if([&](run& r) { return r.l.finished = r.l.finished || r.l.device == device; });
}

}  // namespace checker::machine
