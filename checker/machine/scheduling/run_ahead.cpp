#include "machine/scheduling/run_ahead.hpp"

#include <algorithm>
#include <utility>

#include "machine/scheduling/turn.hpp"

namespace checker::machine {
namespace {

constexpr u64 instructions_per_verdict = 4096;
/// With fewer, holding warps and coming back to them costs more than other cores give.
constexpr u64 least_instructions_per_communication = 64;

/// Long enough to pay for bringing a cluster into a core's cache, and short enough for the host to get a word in.
constexpr u64 instructions_per_slice = 1 << 15;
/// Bounds the memory that buffers take.
constexpr std::size_t largest_batch = 256;

bool has_held_warp(cluster& c) {
  bool found = false;
  c.for_each_warp([&](const warp& w) { found = found || w.is_held(); });
  return found;
}

void take_turns(slice& one, const pause& outer_pause) {
  cluster& c = one.cluster;
  random_stream random(one.seed);
  pause own_pause;
  const turn next{random, one.policy, own_pause, &outer_pause};
  activity total = std::exchange(c.activity, {});
  for (bool goes_on = true; goes_on; ++one.turns) {
    one.had_work = next.give_to(c);
    const bool was_paused = own_pause.is_on();
    own_pause.after_round(c.activity);
    const bool ran = c.activity.instructions != 0;
    one.instructions += c.activity.instructions;
    total += std::exchange(c.activity, {});
    goes_on =
        (was_paused || (one.had_work && ran)) && c.stage == cluster::stages::running &&
        one.instructions < instructions_per_slice && !c.stores->is_full() &&
        // Going on would always put the held warp last, and a schedule with pauses is there to vary the order.
        !(one.policy.ever_pauses() && has_held_warp(c));
    // Time must not jump past a warp that has only been kept from its work.
    if (!goes_on && (was_paused || c.stores->is_full())) ++total.turns_cut_short;
  }
  c.activity = total;
  one.must_communicate = has_held_warp(c);
}

}  // namespace

void ahead_gauge::add(const activity& more) {
  lately_ += more;
  if (lately_.instructions < instructions_per_verdict) return;
  runs_ahead_ = lately_.instructions >= least_instructions_per_communication * lately_.communications;
  lately_ = {};
}

void ahead_runner::run(std::span<slice> slices, const pause& outer_pause) {
  for (std::size_t done = 0; done < slices.size(); done += largest_batch)
    run_batch(slices.subspan(done, std::min(largest_batch, slices.size() - done)), outer_pause);
}

void ahead_runner::run_batch(std::span<slice> slices, const pause& outer_pause) {
  if (buffers_.size() < slices.size()) buffers_.resize(slices.size());
  if (world_.events != nullptr) world_.events->batch_starting(slices.size());
  world_.workers.for_each(slices.size(), slice_cost_,
                          [&](std::size_t place) { run_one(slices[place], place, outer_pause); });
  commit(slices.size());
}

void ahead_runner::run_one(slice& one, std::size_t place, const pause& outer_pause) {
  cluster& c = one.cluster;
  if (!buffers_[place]) buffers_[place] = std::make_unique<store_buffer>();
  c.stores = buffers_[place].get();
  c.stores->clear();
  random_stream preemption(~one.seed);
  random_stream* const usual_preemption = c.preemption;
  if (usual_preemption != nullptr) c.preemption = &preemption;
  if (world_.events != nullptr) world_.events->slice_starting(c, place);
  try {
    take_turns(one, outer_pause);
  } catch (...) {
    c.failure = std::current_exception();
  }
  if (world_.events != nullptr) world_.events->slice_ended(c);
  c.preemption = usual_preemption;
  c.stores = nullptr;
}

void ahead_runner::commit(std::size_t count) {
  const std::span buffers(buffers_.data(), count);
  observer* events = world_.events;
  part_set used = events != nullptr ? events->parts_behind() : part_set();
  for (const auto& each : buffers) used |= each->parts();
  std::vector<std::size_t> parts;
  for (std::size_t part = 0; part < part_count; ++part) {
    if (used[part]) parts.push_back(part);
  }
  world_.workers.for_each(parts.size(), part_cost_, [&](std::size_t i) {
    for (const auto& each : buffers) each->commit(parts[i]);
    if (events != nullptr) events->catch_up(parts[i]);
  });
  if (events != nullptr) events->batch_ended();
}

}  // namespace checker::machine
