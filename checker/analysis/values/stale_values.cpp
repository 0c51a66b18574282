#include "analysis/values/stale_values.hpp"

#include <algorithm>

namespace checker::analysis {
namespace {

constexpr std::size_t most_older_values = 8;
/// A value that more warps than this have seen counts as known to all.
constexpr std::size_t most_witnesses = 16;

bool is_strong_load_or_store(const machine::instruction& at) {
  return at.operation.is_strong &&
         at.operation.is(machine::operation_kind::load, machine::operation_kind::store);
}

/// It has seen or made the value after `older[index]`. Returns how many values have been dropped from the front.
std::size_t add_witness(std::vector<older_value>& older, std::size_t index, const record& what) {
  std::vector<record>& witnesses = older[index].witnesses;
  for (record& each : witnesses) {
    if (each.only(0) == what.only(0)) each.lanes |= what.lanes;
    // Whoever knows of a thread's later read knows of its earlier one too.
    if (each.actor == what.actor && each.warp == what.warp && (what.lanes & ~each.lanes) == 0) return 0;
  }
  witnesses.push_back(what);
  if (witnesses.size() <= most_witnesses) return 0;
  older.erase(older.begin(), older.begin() + static_cast<std::ptrdiff_t>(index) + 1);
  return index + 1;
}

}  // namespace

void stale_values::on_launch(task& fresh) {
  fresh.start_number = ++launches_.started;
  if (seed_ != 0 && std::ranges::any_of(fresh.launch->program.code, is_strong_load_or_store))
    launches_.can_tell.push_back(&fresh);
}

void stale_values::on_block_start(block_state& b) const {
  u64 own_seed = seed_;
  for (const u64 part :
       {b.source.launch.id, u64{b.source.index[0]}, u64{b.source.index[1]}, u64{b.source.index[2]}})
    own_seed = machine::random_stream(own_seed).next() + part;
  b.values.random = machine::random_stream(own_seed);
}

// Two fences are ordered if each one's scope reaches the other's thread. So a fence meets the earlier ones at every scope up to its own.
void stale_values::on_sc_fence(const machine::warp& w, lane_mask lanes, memory_scope scope) {
  if (!is_on()) return;
  warp_threads& threads = threads_of(w);
  threads.fence(lanes, {machine::memory_order::acquire, scope});
  view own = threads.release(lanes);
  own.by_fences.join(own.order);
  view news;
  for (const memory_scope each : std::span(all_scopes).first(static_cast<std::size_t>(scope) + 1)) {
    clock& so_far = each == memory_scope::block ? state_of(w.block).values.block_fences
                    : each == memory_scope::cluster
                        ? state_of(w.block.cluster).blocks[0]->values.cluster_fences
                        : launches_.wide_fences[{each, unit_of(threads.block.who, each)}];
    so_far.join(own.by_fences);
    news.by_fences.join(so_far);
  }
  threads.learn(lanes, news);
}

u64 stale_values::draw(const machine::warp& w, const machine::memory_access& what) const {
  // Programs rely on the whole of an aligned vector coming from one write, as it does on every GPU so far.
  if (!is_on() || what.bytes != what.element_bytes || !state_of(w.block).who.task->is_checked ||
      !is_strong_load_or_store(w.instruction_of(machine::first_lane(w.running()))))
    return 0;
  machine::random_stream& random = state_of(w.block).values.random;
  return random.below(2) == 0 ? 0 : 1 + random.below(2 * most_older_values);
}

void stale_values::drop_if_outdated(strong_location& place, shadow_memory& memory, const traits& how,
                                    u64 address) const {
  if (place.older.empty()) return;
  bool holds = is_on() && past_.traits_of(place.last_noted).element_bytes == how.element_bytes;
  memory.for_each_cell(address, how.element_bytes, false,
                       [&](const cell& c, u64) { holds = holds && c.last_write() == place.last_noted; });
  if (!holds) place.older = {};
}

bool stale_values::may_miss_next(const older_value& value, const current_access& now) const {
  const auto is_known = [&](const record& witness) {
    const clock& by_fences = now.known.by_fences;
    // Code that counts on a warp running in step is found from what its volatile loads see, so those must see their own warp's writes.
    const bool is_in_step =
        now.how.is_volatile && witness.actor == now.what.actor && witness.warp == now.what.warp;
    return is_in_step || races_.relate(witness, now).lanes != witness.lanes ||
           past_.actor_of(witness.actor).task->is_known_to(by_fences) ||
           unknown_lanes(by_fences, witness.actor, strand::accesses, witness.warp, witness.lanes,
                         witness.time) != witness.lanes;
  };
  return value.replaced_during >= now.who.task->start_number &&
         std::ranges::none_of(value.witnesses, is_known);
}

older_value* stale_values::on_load(strong_location& place, const current_access& now, u64 choice) const {
  std::vector<older_value>& older = place.older;
  std::size_t oldest = older.size();
  while (choice != 0 && oldest != 0 && may_miss_next(older[oldest - 1], now)) --oldest;
  std::size_t chosen = oldest == older.size() ? oldest : oldest + choice % (older.size() - oldest);
  if (chosen != 0) chosen -= add_witness(older, chosen - 1, now.what);
  return chosen != older.size() ? &older[chosen] : nullptr;
}

signal* stale_values::put_before_latest(strong_location& place, const current_access& now, u64 bits,
                                        u64 choice) const {
  if (choice == 0 || place.older.empty()) return nullptr;
  // Nothing can come between an atomic and the value that it read. The rules of volatile data must see each store as the latest.
  const traits& latest = past_.traits_of(place.last_write);
  if (latest.modifies || latest.is_volatile || now.how.is_volatile || !may_miss_next(place.older.back(), now))
    return nullptr;
  older_value& before = place.older.back();
  older_value own{bits, before.at_the_time, before.replaced_during,
                  std::exchange(before.witnesses, {now.what})};
  if (place.older.size() == most_older_values) place.older.erase(place.older.begin());
  place.last_noted = now.what;
  return &place.older.emplace_back(std::move(own)).at_the_time;
}

void stale_values::on_write(strong_location& place, const record& what, std::optional<u64> replaced) const {
  if (!is_on() || past_.traits_of(what).element_bytes > sizeof(u64)) return;
  std::vector<older_value>& older = place.older;
  place.last_noted = what;
  if (replaced) {
    if (older.size() == most_older_values) older.erase(older.begin());
    older.push_back({*replaced, place, launches_.started, {what}});
  } else if (!older.empty()) {
    add_witness(older, older.size() - 1, what);
  }
}

}  // namespace checker::analysis
