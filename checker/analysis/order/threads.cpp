#include "analysis/order/threads.hpp"

#include <algorithm>

#include "ptx/errors.hpp"

namespace checker::analysis {

block_threads::block_threads(const machine::block& b, actor& of) : who(of) {
  const clock start = b.cluster.stores != nullptr ? who.task->start.private_copy() : who.task->start;
  warps.reserve(b.warps.size());
  for (const machine::warp& each : b.warps) warps.emplace_back(*this, each.index, each.live(), start);
}

u32 block_threads::tick() {
  if (time == ~u32{0})
    throw refusal(
        "a block has synchronised more often than can be checked. Shorten the run, or pass --no-check");
  return time++;
}

warp_threads::warp_threads(block_threads& owner, int index_in_block, lane_mask lanes, const clock& start)
    : block(owner), index(index_in_block), existing_(lanes) {
  views.assign(machine::all_lanes, {start});
}

warp_threads::extras& warp_threads::more() {
  if (!extras_) extras_ = std::make_unique<extras>();
  return *extras_;
}

record warp_threads::now(u32 site, lane_mask lanes) const {
  return {block.who.block, block.time, site, static_cast<u32>(index), lanes};
}

clock warp_threads::entries(strand which, lane_mask lanes, u32 time) const {
  if (time == 0) return {};
  if (lanes == existing_) return {key::of_warp(block.who.block, which, index), time};
  clock result;
  machine::for_each_lane(
      lanes, [&](int lane) { result.join({key::of_thread(block.who.block, which, index, lane), time}); });
  return result;
}

clock warp_threads::mark(strand which, lane_mask lanes) { return entries(which, lanes, block.tick()); }

void warp_threads::learn(lane_mask lanes, const view& news) {
  // Lanes that do not exist go along, so that a short warp keeps one value.
  views.update(lanes == existing_ ? machine::all_lanes : lanes, [&](view& known) { known.join(news); });
}

clock warp_threads::entries(const own_marks& marks, lane_mask lanes) const {
  clock result;
  for (const strand which :
       {strand::accesses, strand::small_copies, strand::bulk_reads, strand::bulk_writes, strand::map_reads}) {
    result.join(entries(which, lanes, marks.of(which)));
  }
  return result;
}

template <class Visit>
void warp_threads::for_each_state(lane_mask lanes, u32 time, Visit visit) const {
  views.for_each(lanes, [&](lane_mask alike, const view& known) {
    own_.waited_for.for_each(alike, [&](lane_mask same, own_marks marks) {
      marks.accesses = time;
      visit(same, snapshot{known, marks});
    });
  });
}

void warp_threads::add_own_proxy_fences(view& to, lane_mask lanes, u32 until) const {
  if (!own_.has_proxy_fence) return;
  for (const memory_space space : all_spaces) {
    own_.proxy_marks[space].for_each(lanes, [&](lane_mask alike, const own_marks& marks) {
      if (marks.accesses <= until) to.proxied[space].join(entries(marks, alike));
    });
  }
}

view warp_threads::known(lane_mask lanes) const {
  view result;
  views.for_each(lanes, [&](lane_mask, const view& each) { result.join(each); });
  own_.waited_for.for_each(
      lanes, [&](lane_mask alike, const own_marks& marks) { result.order.join(entries(marks, alike)); });
  add_own_proxy_fences(result, lanes, block.time);
  return result;
}

clock warp_threads::known_or_observed() const {
  clock all;
  const auto add = [&](lane_mask, const view& each) { all.join(each.order); };
  views.for_each(existing_, add);
  for (std::size_t scope = 0; extras_ && scope < all_scopes.size(); ++scope)
    extras_->observed[all_scopes[scope]].for_each(existing_, add);
  return all;
}

view warp_threads::release(lane_mask lanes) {
  view result = known(lanes);
  result.order.join(mark(strand::accesses, lanes));
  return result;
}

view warp_threads::fenced(lane_mask lanes, memory_scope scope) const {
  view result;
  if (!has_fenced()) return result;
  extras_->fenced[scope].for_each(lanes, [&](lane_mask alike, const snapshot& each) {
    result.join(each.known);
    result.order.join(entries(each.own, alike));
    add_own_proxy_fences(result, alike, each.own.accesses);
  });
  if (scope <= memory_scope::cluster) {
    extras_->init_times.for_each(lanes, [&](lane_mask alike, u32 time) {
      result.order.join(entries(strand::barrier_inits, alike, time));
    });
    extras_->before_tensor_fence.for_each(lanes,
                                          [&](lane_mask, const clock& each) { result.order.join(each); });
  }
  return result;
}

void warp_threads::release_on(u64 address, int lane, memory_scope scope) {
  std::fill_n(more().released[{address, lane}].begin(), static_cast<int>(scope) + 1,
              release(machine::lane_bit(lane)));
}

const by_scope<view>* warp_threads::released_on(u64 address, int lane) const {
  if (!extras_) return nullptr;
  const auto found = extras_->released.find({address, lane});
  return found != extras_->released.end() ? &found->second : nullptr;
}

void warp_threads::observe(lane_mask lanes, memory_scope scope, const view& seen) {
  more().observed[scope].update(lanes, [&](view& each) { each.join(seen); });
}

void warp_threads::fence(lane_mask lanes, machine::ordering how) {
  extras& state = more();
  const std::span reached(all_scopes.data(), static_cast<std::size_t>(how.scope) + 1);
  for (const memory_scope scope : how.acquires() ? reached : reached.first(0)) {
    state.observed[scope].for_each(lanes, [&](lane_mask alike, const view& seen) { learn(alike, seen); });
    state.observed[scope].assign(lanes, {});
  }
  if (!how.releases()) return;
  state.has_fenced = true;
  const u32 time = block.tick();
  for_each_state(lanes, time, [&](lane_mask alike, const snapshot& present) {
    for (const memory_scope scope : reached) state.fenced[scope].assign(alike, present);
  });
}

void warp_threads::fence_inits(lane_mask lanes) {
  more().has_fenced = true;
  more().init_times.assign(lanes, block.tick());
}

void warp_threads::fence_proxy(lane_mask lanes, memory_space space) {
  own_.has_proxy_fence = true;
  for_each_state(lanes, block.tick(), [&](lane_mask alike, const snapshot& present) {
    own_.proxy_marks[space].assign(alike, present.own);
  });
  views.update(lanes, [&](view& each) { each.proxied[space] = each.order; });
}

clock warp_threads::tensor_part_of(const clock& all) const {
  constexpr int bits_of_four_strands = key::unit_bits + 2;
  clock found;
  for (u32 rank = 0; rank < block.who.task->shape.cluster.volume(); ++rank)
    found.join(all.part(key::of_strand(block.who.cluster + rank, strand::tensor_work), bits_of_four_strands));
  return found;
}

void warp_threads::fence_tensor_work_before(lane_mask lanes) {
  learn(lanes, {mark(strand::tensor_fences, lanes)});
  more().has_fenced = true;
  views.for_each(lanes, [&](lane_mask alike, const view& known) {
    extras_->before_tensor_fence.assign(alike, tensor_part_of(known.order));
  });
}

void warp_threads::fence_tensor_work_after(lane_mask lanes) {
  extras& state = more();
  for (const memory_scope scope : all_scopes) {
    state.observed[scope].for_each(lanes, [&](lane_mask alike, const view& seen) {
      if (!seen.order.empty()) learn(alike, {tensor_part_of(seen.order)});
    });
  }
  views.for_each(lanes, [&](lane_mask alike, const view& known) {
    state.after_tensor_fence.assign(alike, tensor_part_of(known.order));
  });
}

clock warp_threads::known_at_tensor_fence(lane_mask lanes) const {
  clock all;
  if (extras_)
    extras_->after_tensor_fence.for_each(lanes, [&](lane_mask, const clock& each) { all.join(each); });
  return all;
}

void warp_threads::fence_shared_reads(lane_mask lanes) {
  const clock reads = mark(strand::fenced_reads, lanes);
  learn(lanes, {reads});
  finished_work.join(reads);
}

void warp_threads::wait_in_async_proxy(lane_mask lanes, u64 kept) {
  more().commits[1].for_each(lanes, [&](lane_mask alike, const pending_groups& groups) {
    learn(alike, {entries(strand::async_groups, alike, groups.last_before(kept))});
  });
}

void warp_threads::commit_copies(lane_mask lanes, bool bulk) {
  more().commits[bulk ? 1 : 0].update(lanes,
                                      [time = block.tick()](pending_groups& groups) { groups.commit(time); });
}

void warp_threads::wait_for_copies(lane_mask lanes, bool bulk, u64 kept, bool only_reads) {
  lane_values<pending_groups>& commits = more().commits[bulk ? 1 : 0];
  commits.for_each(lanes, [&](lane_mask alike, const pending_groups& groups) {
    const u32 time = groups.last_before(kept);
    if (time == 0) return;
    own_.waited_for.update(alike, [&](own_marks& marks) {
      u32& read = bulk ? marks.bulk_reads : marks.small_copies;
      read = std::max(read, time);
      if (bulk && !only_reads) marks.bulk_writes = time;
    });
  });
  if (!only_reads) commits.update(lanes, [&](pending_groups& groups) { groups.drop_all_but(kept); });
}

}  // namespace checker::analysis
