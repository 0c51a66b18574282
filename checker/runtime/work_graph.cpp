#include "runtime/work_graph.hpp"

#include <thread>

#include "ptx/errors.hpp"

namespace checker::runtime {
namespace {

constexpr machine::u64 nanoseconds_per_task = 1000;
constexpr machine::u64 grid_workspace_bytes = 64;

}  // namespace

work_graph::work_graph(machine::context& where, machine::scheduler& kernels, report::run_counters& counters)
    : context_(where),
      scheduler_(kernels),
      counters_(counters),
      sticky_errors_(where.model.devices, cudaSuccess) {}

operation_ptr work_graph::submit(task work, const operation_ptr& previous, std::vector<operation_ptr> after) {
  auto op = std::make_shared<operation>();
  op->work = std::move(work);
  op->number = ++submitted_;
  const kernel_call* kernel = op->work.kernel();
  if (kernel != nullptr && kernel->may_overlap && previous && !previous->done &&
      previous->work.kernel() != nullptr) {
    op->overlapped = previous;
    if (!previous->triggered) previous->early_dependents.push_back(op);
    op->unmet = previous->triggered ? 0 : 1;
  } else {
    after.push_back(previous);
  }
  for (const operation_ptr& each : after) {
    if (!each || each->done) continue;
    each->dependents.push_back(op);
    ++op->unmet;
  }
  if (op->unmet == 0) active_.push_back(op);

  ++pending_;
  if (kernel != nullptr) {
    ++kernels_;
    ++counters_.launched;
  }
  if (std::holds_alternative<host_call>(op->work.what)) ++host_calls_;
  return op;
}

void work_graph::start_kernel(operation& op, kernel_call& call) {
  op.launch = std::make_unique<machine::launch>(context_, *call.code, call.shape);
  machine::launch& l = *op.launch;
  l.parameters = std::move(call.parameters);
  l.device = op.work.device;
  l.id = op.number;
  l.prerequisites_done = !op.overlapped || op.overlapped->done;
  if (call.cooperative) {
    const machine::allocation* barrier = context_.memory.allocate(
        machine::memory_kind::variable, grid_workspace_bytes, l.device, "that holds the grid's barrier");
    if (barrier == nullptr) throw refusal("there is no memory left for a cooperative launch");
    l.grid_workspace = barrier->address();
  }
  scheduler_.start(l);
}

void work_graph::start(const operation_ptr& op) {
  op->started = true;
  const cudaError_t status = sticky_errors_[op->work.device];
  if (const auto* call = std::get_if<host_call>(&op->work.what); call != nullptr && !skips_host_calls_) {
    // On a thread of its own, as it may wait for one that is inside the runtime.
    std::thread([op, status, run = call->run] {
      run(status);
      op->returned = true;
    }).detach();
    return;
  }
  op->returned = true;
  if (status != cudaSuccess) return;
  if (auto* call = std::get_if<kernel_call>(&op->work.what)) start_kernel(*op, *call);
  if (const auto* call = std::get_if<memory_call>(&op->work.what)) {
    call->run();
    ++context_.changes;
  }
}

void work_graph::release(std::vector<operation_ptr>& waiting) {
  for (operation_ptr& each : waiting) {
    if (--each->unmet == 0) active_.push_back(std::move(each));
  }
  waiting.clear();
}

bool work_graph::is_finished(operation& op) {
  if (op.overlapped && op.overlapped->done) {
    op.overlapped.reset();
    if (op.launch && !op.launch->prerequisites_done) scheduler_.release_dependents(*op.launch);
  }
  if (op.launch && op.launch->untriggered_blocks == 0) {
    op.triggered = true;
    release(op.early_dependents);
  }
  return !op.overlapped && (op.launch ? op.launch->finished : op.returned.load());
}

void work_graph::retire(operation& op) {
  if (op.launch && op.launch->grid_workspace != 0)
    context_.memory.release(*context_.memory.find(op.launch->grid_workspace));
  if (op.work.kernel() != nullptr) {
    --kernels_;
    ++counters_.finished;
  }
  if (std::holds_alternative<host_call>(op.work.what)) --host_calls_;
  --pending_;
  op.launch.reset();
  op.work.what = {};
  op.done = true;
  op.finished_at = context_.now += nanoseconds_per_task;
  release(op.early_dependents);
  release(op.dependents);
}

bool work_graph::advance() {
  const std::size_t pending_before = pending_;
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

}  // namespace checker::runtime
