#include "machine/scheduling/turn.hpp"

#include <span>

#include "machine/memory/store_buffer.hpp"

namespace checker::machine {
namespace {

constexpr u32 least_quantum = 64;
constexpr u32 quantum_spread = 1024;
constexpr int most_warps = device_model::max_cluster_size * device_model::max_threads_per_block / warp_size;

}  // namespace

bool turn::give_to(cluster& c) const {
  if (c.stage == cluster::stages::admitted) c.start();
  std::array<warp*, most_warps> ready;
  std::size_t count = 0;
  c.for_each_warp([&](warp& w) {
    if (w.runnable() != 0 && w.wakes_at() <= w.world.now && (!only_held || w.is_held())) ready[count++] = &w;
  });
  std::span order(ready.data(), count);
  shuffle(order, random);

  const activity before = c.activity;
  bool polls = false;
  for (warp* w : order) {
    if ((outer_pause != nullptr && outer_pause->covers(*w)) || pause.holds_back(*w, policy, random)) continue;
    const u32 quantum = least_quantum + (only_held ? 0 : static_cast<u32>(random.below(quantum_spread)));
    const u32 executed = w->run(quantum);
    c.activity.instructions += executed;
    polls = polls || w->is_polling();
    if (executed >= quantum && !w->is_polling()) ++c.activity.full_turns;
    if (watch != nullptr) watch->after_turn(*w);
    if (c.stores != nullptr && c.stores->is_full()) break;
  }
  if (c.live_threads == 0) c.finish();
  return c.activity.full_turns != before.full_turns || c.activity.changes != before.changes ||
         (!polls && count != 0);
}

}  // namespace checker::machine
