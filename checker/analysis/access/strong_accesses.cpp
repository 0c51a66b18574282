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
  return update == machine::update_kind::add ? word_change{before, (before + operand) & mask}
                                             : word_change{before, {}};
}

}  // namespace

bool strong_accesses::host_can_see(u64 address) const {
  const machine::allocation* memory =
      context_.memory.has_host_visible() ? context_.memory.find(address) : nullptr;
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
  volatiles_.on_write(flag, now, stored, access.address);
  const bool unlocks = places_.locks().on_write(w, now, access.ordering, access.change, access.address);
  flag.write(threads_of(w), access.address, now.what, access.ordering, access.how.modifies, past_);
  flag.last_value = stored;
  flag.is_lock = flag.is_lock || unlocks;
  if (flag.last_release == memory_scope::system && host_can_see(access.address))
    places_.hosts().on_release_to_system(access.address, access.how.element_bytes,
                                         flag.released_to_system().order);
}

// The order matters: an access first acquires, is then checked with all that it has learnt, and last releases.
void strong_accesses::check_element(const machine::warp& w, const element& access) {
  const auto& [what, how, ordering, address, change] = access;
  warp_threads& threads = threads_of(w);
  shadow_memory& memory = places_.shadow_at(w, address);
  const auto present = [&] {
    return access_by(w, threads.now(access.what.site, access.what.lanes), access.how,
                     threads.views.of(first_lane(access.what.lanes)), space_of(access.address));
  };
  if (!how.writes && threads.block.who.task->is_checked) {
    signal* place =
        how.use == machine::value_use::data ? &memory.signal_at(address) : memory.find_signal(address);
    if (place != nullptr) volatiles_.on_load(*place, present(), address);
  }
  if (how.observes) observe(w, what, ordering, memory.find_signal(address), address);
  const current_access now = present();
  // An atomic that adds something, such as one that takes a slot in a queue, is content with any old value.
  const bool only_reads = !how.writes || change.is_exchange || change.after == change.before;
  if (how.gives_data && only_reads) stale_reads_.check(memory, now, address);
  places_.check(w, now, address, how.element_bytes);
  if (how.writes) publish(w, access, now, memory.signal_at(address));
}

void strong_accesses::check(machine::warp& w, const warp_access& access, const machine::memory_access& made,
                            const machine::per_lane<std::byte*>* contents) {
  const traits& how = access.how;
  const bool values_matter = how.writes && contents != nullptr &&
                             (how.is_volatile || how.gives_data || how.use != machine::value_use::data ||
                              !state_of(w.block).locks.held.empty());
  // Memory does not yet show what the lanes before have written.
  std::map<u64, u64> pending;
  machine::for_each_lane(access.what.lanes, [&](int lane) {
    const record what = threads_of(w).now(access.what.site, machine::lane_bit(lane));
    for (int at = 0, number = 0; at < made.bytes; at += made.element_bytes, ++number) {
      element one{what, how, made.ordering, access.addresses[lane] + at, {}};
      if (values_matter) {
        u64 before = 0;
        std::memcpy(&before, (*contents)[lane] + at, std::min(made.element_bytes, 8));
        u64& word = pending.try_emplace(one.address, before).first->second;
        one.change = change_by(w, lane, made, number, word);
        word = one.change.after.value_or(word);
      }
      check_element(w, one);
    }
  });
}

}  // namespace checker::analysis
