#include "device/work_graph.hpp"

#include <thread>

#include "analysis/analyser.hpp"
#include "ptx/errors.hpp"

namespace checker::device {
namespace {

constexpr machine::u64 nanoseconds_per_task = 1000;
constexpr machine::u64 grid_workspace_bytes = 64;
/// A GPU runs no more at once either.
constexpr std::size_t most_kernels_on_device = 128;

thread_local constinit operation* own_host_call = nullptr;

bool is_copy(const submitted_work& work) {
  const auto* call = std::get_if<memory_call>(&work.what);
  return call != nullptr && !call->ranges.empty();
}

}  // namespace

work_graph::work_graph(machine::world& where, machine::scheduler& kernels, report::run_counters& counters,
                       analysis::analyser* checks)
    : world_(where),
      scheduler_(kernels),
      counters_(counters),
      checks_(checks),
      slots_(where.model.devices),
      sticky_errors_(where.model.devices, error::none) {}

operation_ptr work_graph::submit(submitted_work work, const operation_ptr& previous,
                                 std::vector<operation_ptr> after) {
  auto op = std::make_shared<operation>();
  op->work = std::move(work);
  op->number = ++submitted_;
  const kernel_call* kernel = op->work.kernel();
  if (checks_ != nullptr) op->before = checks_->host;
  // Even if the other is done by now: on a GPU it might not be.
  if (kernel != nullptr && kernel->may_overlap && previous && previous->is_kernel) {
    op->overlapped = previous;
    op->before.join(in_present_terms(*previous, previous->at_trigger));
    if (!previous->triggered) previous->early_dependents.push_back(op);
    op->unmet = previous->triggered ? 0 : 1;
  } else {
    after.push_back(previous);
  }
  for (const operation_ptr& each : after) {
    if (each && !is_known_to_host(*each)) op->before.join(in_present_terms(*each, each->after));
    if (!each || each->done) continue;
    each->dependents.push_back(op);
    ++op->unmet;
    op->last_device_work = std::max(op->last_device_work, each->last_device_work);
  }

  ++pending_;
  if (kernel != nullptr) {
    op->is_kernel = true;
    op->launch_number = ++launched_;
    ++kernels_;
    ++counters_.launched;
  }
  if (const auto* call = std::get_if<host_call>(&op->work.what)) ++host_calls_[call->function];
  if (kernel != nullptr || is_copy(op->work)) op->last_device_work = op->number;
  if (is_copy(op->work)) {
    ++copies_;
    if (world_.memory.has_host_visible()) note_host_ranges(std::get<memory_call>(op->work.what));
  }
  if (op->unmet == 0) make_ready(op);
  return op;
}

analysis::clock work_graph::in_present_terms(const operation& op, const analysis::clock& known) const {
  return op.number <= last_of_earlier_analyser_ ? checks_->renumbered(known) : known;
}

void work_graph::change_analyser(analysis::analyser* checks) {
  checks_ = checks;
  last_of_earlier_analyser_ = submitted_;
}

std::vector<report::site> work_graph::describe_peer_calls() const {
  std::vector<report::site> sites;
  for (const operation_ptr& op : active_) {
    const auto* call = std::get_if<peer_call>(&op->work.what);
    if (call == nullptr || !call->describe_wait) continue;
    sites.push_back(site_of_call(call->name, call->describe_wait(), op->work, call->called_from));
    sites.back().device = world_.number_of(op->work.device);
  }
  return sites;
}

void work_graph::note_host_ranges(const memory_call& call) {
  for (const analysis::host_range& each : call.ranges) {
    machine::allocation* memory = world_.memory.find(each.address);
    if (memory == nullptr || !memory->is_host_visible()) continue;
    memory->is_in_use = true;
    new_host_ranges.push_back({each.address, each.bytes});
  }
}

void work_graph::make_ready(operation_ptr op) {
  if (std::holds_alternative<host_call>(op->work.what) && !skips_host_calls_)
    return ready_host_calls_.push_back(std::move(op));
  if (op->is_kernel) {
    kernel_slots& slots = slots_[op->work.device];
    if (slots.taken == most_kernels_on_device) return slots.queue.push_back(std::move(op));
    ++slots.taken;
  }
  active_.push_back(std::move(op));
}

void work_graph::start_kernel(operation& op, kernel_call& call) {
  op.launch = std::make_unique<machine::launch>(world_, *call.code, call.shape);
  machine::launch& l = *op.launch;
  l.parameters = std::move(call.parameters);
  l.device = op.work.device;
  l.id = op.number;
  l.stream = op.work.stream;
  l.number = op.launch_number;
  l.prerequisites_done = !op.overlapped || op.overlapped->done;
  l.started_early = !l.prerequisites_done;
  if (call.cooperative) {
    const machine::allocation* barrier = world_.memory.allocate(
        machine::memory_kind::variable, grid_workspace_bytes, l.device, "that holds the grid's barrier");
    if (barrier == nullptr) throw refusal("there is no memory left for a cooperative launch");
    l.grid_workspace = barrier->address();
  }
  if (checks_ != nullptr) op.checked = &checks_->start_launch(l, op.before, op.overlapped != nullptr);
  scheduler_.start(l);
}

void work_graph::start_host_call() {
  const operation_ptr op = fresh_host_call_ = std::move(ready_host_calls_.front());
  ready_host_calls_.pop_front();
  active_.push_back(op);
  running_host_calls_.insert(op.get());
  op->started = true;
  if (checks_ != nullptr) checks_->host.join(op->before);
  // On a thread of its own, as it may wait for one that is inside a call.
  std::thread([own = op.get(), status = sticky_errors_[op->work.device],
               run = std::get<host_call>(op->work.what).run] {
    own_host_call = own;
    run(status);
    own_host_call = nullptr;
    own->returned = true;
  }).detach();
}

const operation* work_graph::host_call_of_this_thread() { return own_host_call; }

void work_graph::note_host_access(const analysis::clock& access) {
  if (own_host_call != nullptr) return own_host_call->before.join(access);
  for (operation* each : running_host_calls_) each->ran_beside_host = true;
}

bool work_graph::has_unawaited_host_calls() const {
  return std::ranges::any_of(host_calls_,
                             [&](const auto& each) { return !awaited_functions_.contains(each.first); });
}

void work_graph::note_host_calls_awaited() {
  for (const auto& [function, count] : host_calls_) awaited_functions_.insert(function);
}

void work_graph::skip_host_calls() {
  skips_host_calls_ = true;
  for (operation_ptr& each : std::exchange(ready_host_calls_, {})) active_.push_back(std::move(each));
}

void work_graph::start(const operation_ptr& op) {
  op->started = true;
  const error status = sticky_errors_[op->work.device];
  op->returned = true;
  if (status != error::none && op->is_kernel) ++counters_.dropped;
  if (status != error::none) return;
  if (auto* call = std::get_if<kernel_call>(&op->work.what)) start_kernel(*op, *call);
  if (const auto* call = std::get_if<memory_call>(&op->work.what)) run_memory_call(*op, *call);
}

void work_graph::run_memory_call(operation& op, const memory_call& call) {
  if (checks_ != nullptr && !call.ranges.empty())
    op.before = checks_->run_host_task(
        call.name.c_str(), {world_.number_of(op.work.device), op.work.stream, 0, world_.process_name},
        call.called_from, op.before, call.ranges, call.pool_time);
  call.run();
  ++world_.changes;
  if (call.then) run_memory_call(op, call.then(call));
}

void work_graph::release(std::vector<operation_ptr>& waiting, const analysis::clock& known) {
  for (operation_ptr& each : waiting) {
    each->before.join(known);
    if (--each->unmet == 0) make_ready(std::move(each));
  }
  waiting.clear();
}

bool work_graph::is_finished(operation& op) {
  if (op.overlapped && op.overlapped->done) {
    (op.checked != nullptr ? op.checked->prerequisites : op.before)
        .join(in_present_terms(*op.overlapped, op.overlapped->after));
    op.overlapped.reset();
    if (op.launch && !op.launch->prerequisites_done) scheduler_.release_dependents(*op.launch);
  }
  if (op.launch && op.launch->untriggered_blocks == 0 && !op.triggered) {
    op.triggered = true;
    if (op.checked != nullptr) op.at_trigger = op.checked->at_trigger;
    release(op.early_dependents, op.at_trigger);
  }
  if (const auto* call = std::get_if<peer_call>(&op.work.what))
    return sticky_errors_[op.work.device] != error::none || call->try_to_finish(op.before);
  return !op.overlapped && (op.launch ? op.launch->finished : op.returned.load());
}

void work_graph::retire(operation& op) {
  if (op.launch && op.launch->grid_workspace != 0)
    world_.memory.release(*world_.memory.find(op.launch->grid_workspace));
  if (op.is_kernel) {
    --kernels_;
    kernel_slots& slots = slots_[op.work.device];
    --slots.taken;
    if (!slots.queue.empty()) {
      make_ready(std::move(slots.queue.front()));
      slots.queue.pop_front();
    }
    ++counters_.finished;
    if (op.checked != nullptr && op.checked->is_checked) ++counters_.checked;
  }
  if (const auto* call = std::get_if<host_call>(&op.work.what)) {
    if (--host_calls_[call->function] == 0) host_calls_.erase(call->function);
    running_host_calls_.erase(&op);
    if (op.ran_beside_host) op.before.join(checks_->host);
  }
  if (is_copy(op.work)) --copies_;
  --pending_;
  op.launch.reset();
  op.work.what = {};
  op.after = op.checked != nullptr ? checks_->finish(*std::exchange(op.checked, nullptr)) : op.before;
  op.before = {};
  op.done = op.triggered = true;
  op.finished_at = world_.now += nanoseconds_per_task;
  release(op.early_dependents, op.after);
  release(op.dependents, op.after);
}

void work_graph::tell_host(operation& op) {
  if (checks_ == nullptr) return;
  if (!is_known_to_host(op)) checks_->host.join(in_present_terms(op, op.after));
  op.is_known_to_host = true;
  if (pending_ == 0 && checks_->forget_if_settled()) forgotten_ = submitted_;
}

bool work_graph::has_host_waited_for(const operation& op) const {
  if (is_known_to_host(op)) return true;
  analysis::clock both = checks_->host;
  both.join(in_present_terms(op, op.after));
  return both == checks_->host;
}

void work_graph::fail(int device, error cause) {
  sticky_errors_[device] = cause;
  for (const operation_ptr& op : active_) {
    if (op->work.device == device && op->checked != nullptr) checks_->abandon(*op->checked);
  }
  scheduler_.abort(device);
}

bool work_graph::advance() {
  const std::size_t pending_before = pending_;
  fresh_host_call_.reset();
  for (auto next = active_.begin(); next != active_.end();) {
    if (!(*next)->started) start(*next);
    if (is_finished(**next)) {
      retire(**next);
      next = active_.erase(next);
    } else {
      ++next;
    }
  }
  return pending_ != pending_before;
}

}  // namespace checker::device
