#include "analysis/analyser.hpp"

#include "analysis/rules/block_exit.hpp"
#include "analysis/rules/pool_rules.hpp"
#include "machine/memory/early_loads.hpp"

namespace checker::analysis {
namespace {

using machine::sync_kind;

traits traits_of(const machine::copy_event& copy, bool writes) {
  traits how{
      .writes = writes, .is_asynchronous = true, .proxy = copy.is_bulk ? proxy::async : proxy::generic};
  how.is_answer = copy.is_answer;
  if (copy.barrier == 0)
    how.strand = !copy.is_bulk ? strand::small_copies : writes ? strand::bulk_writes : strand::bulk_reads;
  if (writes && copy.element_bytes != 0) {
    how.strong = how.modifies = true;
    how.scope = memory_scope::device;
    how.element_bytes = static_cast<u8>(copy.element_bytes);
  }
  return how;
}

/// For threads that have passed griddepcontrol.wait, after which the task's clock no longer changes.
const clock& prerequisites_of(cluster_state& c) {
  return c.prerequisites ? *c.prerequisites : c.prerequisites.emplace(c.task.prerequisites.private_copy());
}

// The trigger publishes nothing by itself. But what had finished when a thread passed its own wait has finished
// before the next launch starts, and a fence before the trigger releases to that launch.
void on_trigger(cluster_state& c, warp_threads& threads, lane_mask lanes) {
  lanes &= ~std::exchange(threads.has_triggered, threads.has_triggered | lanes);
  if ((threads.has_waited & lanes) != 0) c.at_trigger.join(prerequisites_of(c));
  const clock released = threads.fenced(lanes, memory_scope::device).order;
  c.at_trigger.join(released);
  threads.block.who.has_published = threads.block.who.has_published || !released.empty();
  if (c.journal == nullptr) c.tell_task();
}

void on_group(const machine::warp& w, lane_mask lanes, const machine::sync_event& event) {
  const auto kind = static_cast<machine::async_kind>(event.object);
  const bool commits = event.kind == sync_kind::group_commit,
             is_bulk = kind == machine::async_kind::bulk_copy;
  if (kind == machine::async_kind::product)
    return commits ? warpgroup_rules::on_commit(w) : warpgroup_rules::on_wait(w, event.count);
  if (commits) return threads_of(w).commit_copies(lanes, is_bulk);
  if (event.kind == sync_kind::group_wait_for_async_proxy)
    return threads_of(w).wait_in_async_proxy(lanes, event.count);
  threads_of(w).wait_for_copies(lanes, is_bulk, event.count, event.kind == sync_kind::group_wait_for_reads);
}

void on_exit(cluster_state& c, const warp_threads& threads, lane_mask lanes) {
  if ((threads.has_waited & lanes & ~threads.has_triggered) != 0) c.at_trigger.join(prerequisites_of(c));
  if (c.task.has_learnt) c.learnt.join(threads.known(lanes).order);
  if (c.journal == nullptr) c.tell_task();
}

}  // namespace

analyser::analyser(machine::world& where, const report::settings& chosen, findings::sink out, records* common)
    : world_(where),
      own_records_(common == nullptr ? std::make_unique<records>() : nullptr),
      records_(common != nullptr ? *common : *own_records_),
      out_(past_, std::move(out)),
      places_(where, records_, out_, host),
      stale_(past_, places_.races(), records_.launches, chosen.seed),
      accesses_(where, past_, out_, places_, stale_, chosen.volatile_is_plain),
      unwritten_(where.memory, records_.unwritten),
      backlog_(where.memory, past_, out_, places_) {
  if (!chosen.kernel_pattern.empty()) kernel_pattern_.emplace(chosen.kernel_pattern);
  if (const auto plan = report::experiment_from_text(chosen.forced))
    forced_.emplace(past_, places_.races(), *plan);
  where.pieces.describe = describe_piece;
  where.pieces.on_unwritten = [this](u64 address, u64 bytes) { unwritten_.forget_written(address, bytes); };
}

task& analyser::add_task(std::string name, const report::submission& sent, const clock& before) {
  task& fresh = past_.add_task();
  fresh.name = std::move(name);
  fresh.process_number = history::own_process;
  static_cast<report::submission&>(fresh) = sent;
  fresh.start = fresh.at_trigger = before;
  places_.on_task_start(fresh);
  return fresh;
}

task& analyser::start_launch(machine::launch& l, const clock& before, bool overlaps) {
  task& fresh = add_task(l.program.name, l.submission(), before);
  timelines_.add(fresh);
  fresh.may_wait_for_others = l.program.polls_global_memory;
  fresh.shape = l;
  fresh.launch = &l;
  fresh.pool_time = l.pieces.time;
  fresh.code = l.program.code.data();
  fresh.overlaps = overlaps;
  fresh.is_checked = !kernel_pattern_ || std::regex_search(fresh.name, *kernel_pattern_);
  l.observer_data = &fresh;
  masked_.on_launch(l.program);
  stale_.on_launch(fresh);
  if (forced_) forced_->on_launch(l);
  return fresh;
}

clock analyser::finish(task& done) {
  out_.flush();
  stale_.on_finish(done);
  done.launch = nullptr;
  clock after(key::of_timeline(done.timeline), done.sequence);
  for (clock* each : {&done.start, &done.prerequisites, &done.learnt}) after.join(std::exchange(*each, {}));
  return after;
}

u32 analyser::add_host_actor(task& own) {
  own.is_hosts = true;
  return past_.add_actor(
      {.task = &own, .block = past_.next_actor(), .cluster = past_.next_actor(), .finished = true});
}

clock analyser::run_host_task(const char* name, const report::submission& sent,
                              const host::call_stack& called_from, const clock& before,
                              std::span<const host_range> ranges, u64 pool_time) {
  task& copy = add_task(name, sent, before);
  copy.pool_time = pool_time;
  const bool follows_all = timelines_.add(copy);
  const u32 number = add_host_actor(copy);
  for (const host_range& each : ranges) {
    const u32 site = past_.site_of_host({.writes = each.writes, .lifetime = each.lifetime}, called_from);
    places_.check_host_range(number, site, each, follows_all);
  }
  return copy.after = finish(copy);
}

clock analyser::run_host_access(u32 site, const host_range& range, bool is_in_host_function) {
  task& access = add_task(report::host_thread, {.process = world_.process_name}, host);
  timelines_.add_host_access(access, is_in_host_function);
  places_.check_host_range(add_host_actor(access), site, range, false);
  host = finish(access);
  if (range.writes) hosts().on_write(range.address, range.bytes);
  return {key::of_timeline(access.timeline), access.sequence};
}

bool analyser::forget_if_settled() {
  // Other processes may know less.
  if (!own_records_ || !is_settled()) return false;
  host = {};
  timelines_.forget();
  places_.forget_global_memory();
  stale_.forget_fences();
  if (forced_) forced_->forget_writes();
  past_.forget_tasks();
  return true;
}

void analyser::abandon(const task& dropped) {
  stale_.on_finish(dropped);
  std::erase_if(clusters_, [&](const auto& entry) { return &entry.second.task == &dropped; });
}

void analyser::take_last_look(bool is_stuck) {
  for (auto& [number, c] : clusters_) {
    for (const auto& b : c.blocks) {
      if (is_stuck) mbarriers_.on_last_look(*b);
    }
  }
  out_.flush();
}

void analyser::cluster_admitted(const machine::cluster& c) {
  task& own = *static_cast<task*>(c.launch.observer_data);
  const u32 first = past_.next_actor();
  for (u32 rank = 0; rank < c.sms.size(); ++rank)
    past_.add_actor({&own, c.block_index(rank), first + rank, first});
  c.observer_data = &clusters_.emplace_hint(clusters_.end(), first, cluster_state{own, first})->second;
}

void analyser::cluster_started(const machine::cluster& c) {
  cluster_state& state = state_of(c);
  for (const machine::block& b : c.blocks) {
    state.blocks.push_back(std::make_unique<block_state>(b, past_.actor_of(state.first_actor + b.rank)));
    b.observer_data = state.blocks.back().get();
    shared_intervals::on_block_start(*state.blocks.back());
    masked_.on_block_start(*state.blocks.back());
    stale_.on_block_start(*state.blocks.back());
  }
}

void analyser::cluster_finished(const machine::cluster& c) {
  cluster_state& state = state_of(c);
  launch_control_.on_cluster_end(c);
  for (const auto& b : state.blocks) {
    mbarriers_.on_last_look(*b);
    check_block_exit(*b, past_, places_.races(), out_);
  }
  if (std::ranges::all_of(state.blocks, [](const auto& b) { return b->flag_reads.empty(); })) {
    state.blocks = decltype(state.blocks)();
  }
  state.prerequisites.reset();
}

void analyser::cluster_retired(const machine::cluster& c) {
  const u32 first = state_of(c).first_actor;
  // Only now, since a finished block's accesses are merged with those of others.
  for (u32 rank = 0; rank < c.sms.size(); ++rank) past_.actor_of(first + rank).finished = true;
  clusters_.erase(first);
}

bool analyser::must_see_each_access_at_once(const machine::cluster& c) const {
  const auto has_lock = [](const auto& b) { return b->locks.is_handed_over; };
  return std::ranges::any_of(state_of(c).blocks, has_lock) || (forced_ && forced_->concerns(c.launch));
}

void analyser::accessed(machine::warp& w, lane_mask lanes, const machine::memory_access& what,
                        const machine::per_lane<u64>& addresses, machine::per_lane<std::byte*>* contents) {
  if (forced_ && contents != nullptr) [[unlikely]]
    forced_->on_access(w, lanes, what, addresses, *contents);
  accesses_.on_access(w, lanes, what, addresses, contents);
  if (!what.by_warp) undefined_.on_access(w, lanes, what, addresses, contents);
}

void analyser::strayed(const machine::warp& w, int lane, u64 address, u64 bytes, bool writes) {
  // Explaining takes a search of all pieces, so a cluster does it once for each instruction.
  const auto [known, is_new] = state_of(w.block.cluster).strays.try_emplace(&w.instruction_of(lane));
  if (is_new) known->second = w.world.pieces.explain(address, bytes, writes, w.launch.pieces);
  const record here = threads_of(w).now(past_.site_of(w, lane, {.writes = writes}), machine::lane_bit(lane));
  out_.add(kind_of(known->second), {}, here, [&] {
    wording text = explain(known->second);
    if (const std::optional<std::string> cause = machine::blame_early_load(w, lane)) {
      text.summary += *cause;
      text.remedy = machine::remedy_for_early_load;
    }
    return text;
  });
}

void analyser::check_copy(const machine::copy_event& copy, std::span<const machine::byte_range> sources,
                          std::span<const machine::byte_range> destinations) {
  const record on_barrier = copy.barrier != 0 ? mbarriers_.on_copy(copy) : record{};
  const record* as = copy.barrier != 0 ? &on_barrier : nullptr;
  for (const bool writes : {false, true}) {
    for (const auto& [address, bytes] : writes ? destinations : sources)
      accesses_.on_range(*copy.issuer, machine::lane_bit(copy.lane), traits_of(copy, writes), address, bytes,
                         as);
  }
  undefined_.on_copy(copy, sources, destinations);
}

void analyser::copy_issued(const machine::copy_event& copy) {
  const machine::byte_range source{copy.source + copy.ignored_before,
                                   copy.source_bytes - copy.ignored_before - copy.ignored_after},
      destination{copy.destination, copy.bytes};
  check_copy(copy, {&source, 1}, {&destination, 1});
  undefined_.on_plain_copy(copy);
}

void analyser::tensor_copy_issued(const machine::tensor_copy_event& event) {
  if (event.map != 0) maps_.on_use(event.copy, event.map);
  check_copy(event.copy, event.sources, event.destinations);
}

void analyser::synchronised(const machine::warp& w, lane_mask lanes, const machine::sync_event& event) {
  warp_threads& threads = threads_of(w);
  cluster_state& own = state_of(w.block.cluster);
  const auto id = static_cast<u32>(event.object);
  switch (event.kind) {
    case sync_kind::fence:
      if (event.ordering.order == machine::memory_order::seq_cst)
        stale_.on_sc_fence(w, lanes, event.ordering.scope);
      threads.fence(lanes, event.ordering);
      if (event.ordering.scope == memory_scope::system) hosts().on_system_fence(threads, lanes);
      return lock_rules::on_fence(w, event.ordering);
    case sync_kind::init_fence: return threads.fence_inits(lanes);
    case sync_kind::proxy_fence:
      if (static_cast<ptx::state_space>(id) != ptx::state_space::global)
        threads.fence_proxy(lanes, memory_space::shared);
      if (static_cast<ptx::state_space>(id) <= ptx::state_space::global)
        threads.fence_proxy(lanes, memory_space::global);
      if (event.ordering.order == machine::memory_order::release) threads.fence_shared_reads(lanes);
      return;
    case sync_kind::proxy_fence_of_reads: return threads.fence_shared_reads(lanes);
    case sync_kind::collective: return barriers_.on_collective(w, lanes, id);
    case sync_kind::warp_barrier:
      threads.learn(lanes, threads.release(lanes));
      return lock_rules::on_barrier(w);
    case sync_kind::barrier_arrive: return barriers_.on_arrive(w, lanes, id, event.count);
    case sync_kind::barrier_leave: lock_rules::on_barrier(w); return barrier_rules::on_leave(w, lanes, id);
    case sync_kind::cluster_arrive: return barriers_.on_cluster_arrive(w, lanes, event.ordering);
    case sync_kind::cluster_leave: lock_rules::on_barrier(w); return barriers_.on_cluster_leave(w, lanes);
    case sync_kind::group_commit:
    case sync_kind::group_wait:
    case sync_kind::group_wait_for_async_proxy:
    case sync_kind::group_wait_for_reads: return on_group(w, lanes, event);
    case sync_kind::product_started: return warpgroup_rules::on_started(w);
    case sync_kind::products_fence: return warpgroup_rules::on_fence(w);
    case sync_kind::register_request: return warpgroups_.on_register_request(w, lanes, id, event.count);
    case sync_kind::map_release: return tensor_map_rules::on_release(w, lanes, event.ordering.scope);
    case sync_kind::map_acquire: return maps_.on_acquire(w, lanes, event.object);
    case sync_kind::tensor: return tensor_memory_.on_sync(w, lanes, static_cast<machine::tensor_sync>(id));
    case sync_kind::dependency_trigger: return on_trigger(own, threads, lanes);
    case sync_kind::dependency_leave:
      threads.has_waited |= lanes;
      return threads.learn(lanes, {prerequisites_of(own)});
    case sync_kind::exit: return on_exit(own, threads, lanes);
  }
}

}  // namespace checker::analysis
