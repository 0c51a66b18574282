#include "analysis/access/strong_accesses.hpp"

#include <cstring>

namespace checker::analysis {
namespace {

using machine::first_lane;

constexpr std::size_t flag_reads_kept = 8;

/// For one lane's strong write of an element, where `before` is what it meets.
word_change change_by(machine::warp& w, int lane, const machine::memory_access& what, std::size_t element,
                      u64 before) {
  const machine::instruction& at = w.instruction_of(lane);
  const std::vector<machine::reg>& operands = at.flow->inputs;
  if (what.element_bytes > 8 || element >= operands.size()) return {};
  const u64 mask = machine::low_bits(8 * what.element_bytes),
            operand = w.values(operands[element])[lane] & mask;
  const machine::update_kind update = at.operation.update;
  if (what.kind == machine::access_kind::store) return {before, operand};
  if (update == machine::update_kind::exchange) return {before, operand, true};
  if (update == machine::update_kind::compare_and_swap)
    return {before, before == operand ? w.values(operands[1])[lane] & mask : before, true};
  if (update == machine::update_kind::add || (update == machine::update_kind::add_floats && operand == 0))
    return {before, (before + operand) & mask};
  return {before, {}};
}

current_access as_of_now(const machine::warp& w, const record& what, const traits& how, u64 address) {
  const warp_threads& threads = threads_of(w);
  return access_by(w, threads.now(what.site, what.lanes), how, threads.views.of(first_lane(what.lanes)),
                   space_of(address));
}

}  // namespace

bool strong_accesses::host_can_see(u64 address) const {
  const machine::allocation* memory =
      world_.memory.has_host_visible() ? world_.memory.find(address) : nullptr;
  return memory != nullptr && memory->is_host_visible();
}

void strong_accesses::observe(const machine::warp& w, const record& what, machine::ordering how,
                              const signal* found, u64 address) {
  warp_threads& threads = threads_of(w);
  task& own = *threads.block.who.task;
  const int lane = first_lane(what.lanes);
  if (host_can_see(address)) {
    const view released{places_.hosts().released_at(address)};
    const bool acquires = how.acquires() && how.scope == memory_scope::system;
    acquires ? threads.learn(what.lanes, released)
             : threads.observe(what.lanes, memory_scope::system, released);
    own.has_learnt = true;
  }
  if (found == nullptr || !found->last_write) return;
  lock_rules::on_read(w, what, how, *found, address);
  found->read(threads, lane, how);
  if (found->is_foreign_to(own)) own.has_learnt = true;

  const traits& read = past_.traits_of(what);
  if (read.is_volatile && read.use == machine::value_use::data) return;
  const record& write = found->last_write;
  std::deque<flag_read>& seen = state_of(w.block).flag_reads;
  if (write.actor != what.actor) threads.block.who.last_wait = what.time;
  const bool is_own = write.actor == what.actor && write.warp == what.warp && write.lanes == what.lanes;
  if (is_own || (!seen.empty() && seen.front().write == write && seen.front().read.site == what.site)) return;
  seen.push_front({what, how, write, found->last_release});
  if (seen.size() > flag_reads_kept) seen.pop_back();
}

void strong_accesses::publish(const machine::warp& w, const element& access, const current_access& now,
                              signal& flag) {
  const std::optional<u64> stored = access.how.modifies ? std::nullopt : access.change.after;
  const bool unlocks = places_.locks().on_write(w, now, access.ordering, access.change, access.address);
  flag.write(threads_of(w), access.address, now.what, access.ordering, access.how.modifies, past_);
  flag.last_value = stored;
  flag.is_lock = flag.is_lock || unlocks;
  if (flag.last_release == memory_scope::system && host_can_see(access.address))
    places_.hosts().on_release_to_system(access.address, access.how.element_bytes,
                                         flag.released_to_system().order);
}

// The order matters: a load first chooses its value, then acquires what came with that, and is last checked with all that it has learnt.
std::optional<u64> strong_accesses::check_load(const machine::warp& w, const element& access) {
  const u64 address = access.address;
  record what = access.what;
  traits how = access.how;
  shadow_memory& memory = places_.shadow_at(w, address);
  const bool is_checked = state_of(w.block).who.task->is_checked,
             is_data = how.use == machine::value_use::data;
  strong_location* const place =
      is_checked && is_data ? &memory.signal_at(address) : memory.find_signal(address);
  older_value* stale = nullptr;
  if (place != nullptr && !place->older.empty()) {
    stale_.drop_if_outdated(*place, memory, how, address);
    stale = stale_.on_load(*place, as_of_now(w, what, how, address), access.choice);
  }
  signal* const seen = stale != nullptr ? &stale->at_the_time : place;
  if (is_checked && place != nullptr)
    volatiles_.on_load(*place, *seen, as_of_now(w, what, how, address), address);
  observe(w, what, access.ordering, seen, address);
  if (how.gives_data) stale_reads_.check(memory, as_of_now(w, what, how, address), address);
  if (stale != nullptr) {
    // To the shadow, a read that observes has seen every write so far.
    how.observes = false;
    what.site = past_.site_of(w, first_lane(what.lanes), how);
  }
  places_.check(w, as_of_now(w, what, how, address), address, how.element_bytes);
  return stale != nullptr ? std::optional(stale->bits) : std::nullopt;
}

// An atomic first acquires, is then checked with all that it has learnt, and last releases.
std::optional<u64> strong_accesses::check_write(const machine::warp& w, const element& access) {
  const auto& [what, how, ordering, address, change, replaced, choice] = access;
  shadow_memory& memory = places_.shadow_at(w, address);
  strong_location& place = memory.signal_at(address);
  stale_.drop_if_outdated(place, memory, how, address);
  if (how.observes) observe(w, what, ordering, &place, address);
  const current_access now = as_of_now(w, what, how, address);
  // An atomic that adds something, such as one that takes a slot in a queue, is content with any old value.
  if (how.gives_data && (change.is_exchange || change.after == change.before))
    stale_reads_.check(memory, now, address);
  places_.check(w, now, address, how.element_bytes);
  volatiles_.on_write(place, now, how.modifies ? std::nullopt : change.after, address);
  // The host always meets the latest value, and may pass on what it has seen.
  const bool may_be_late = stale_.is_on() && (how.scope != memory_scope::system || !host_can_see(address));
  signal* const early =
      may_be_late ? stale_.put_before_latest(place, now, change.after.value_or(0), choice) : nullptr;
  if (may_be_late && early == nullptr) stale_.on_write(place, now.what, replaced);
  publish(w, access, now, early != nullptr ? *early : place);
  return early != nullptr ? replaced : std::nullopt;
}

void strong_accesses::check(machine::warp& w, const warp_access& access, const machine::memory_access& made,
                            machine::per_lane<std::byte*>* contents) {
  const traits& how = access.how;
  const bool values_matter = how.writes && contents != nullptr &&
                             (how.is_volatile || how.gives_data || how.use != machine::value_use::data ||
                              stale_.is_on() || !state_of(w.block).locks.held.empty());
  // Lanes that store together may share an address, and then could not each go before the latest store.
  const u64 choice = !how.writes || std::has_single_bit(access.what.lanes) ? stale_.draw(w, made) : 0;
  // Memory does not yet show what the lanes before have written.
  std::map<u64, u64> pending;
  machine::for_each_lane(access.what.lanes, [&](int lane) {
    const record what = threads_of(w).now(access.what.site, machine::lane_bit(lane));
    for (int at = 0, number = 0; at < made.bytes; at += made.element_bytes, ++number) {
      element one{what, how, made.ordering, access.addresses[lane] + at};
      one.choice = choice;
      if (values_matter) {
        u64 before = 0;
        std::memcpy(&before, (*contents)[lane] + at, std::min(made.element_bytes, 8));
        const auto [word, is_first] = pending.try_emplace(one.address, before);
        one.change = change_by(w, lane, made, number, word->second);
        if (is_first) one.replaced = before;
        word->second = one.change.after.value_or(word->second);
      }
      if (const std::optional<u64> older = how.writes ? check_write(w, one) : check_load(w, one)) {
        (*contents)[lane] = state_of(w.block).values.spare_place(one.address);
        std::memcpy((*contents)[lane], &*older, made.element_bytes);
        // A poll that has missed a write has more to see, so neither a deadlock nor a timeout is due.
        ++w.activity.changes;
      }
    }
  });
}

}  // namespace checker::analysis
