#include "device/engine.hpp"

#include <mutex>
#include <thread>
#include <utility>

#include <unistd.h>

#include "analysis/analyser.hpp"
#include "device/float_environment.hpp"
#include "device/processes/peer_group.hpp"
#include "host/other_threads.hpp"
#include "ptx/errors.hpp"
#include "report/kinds.hpp"
#include "report/problems.hpp"
#include "report/run_files.hpp"

namespace checker::device {
namespace {

using namespace std::chrono_literals;
using progress = machine::scheduler::progress;

constexpr int most_pauses_for_host_call = 5000;
constexpr int most_steps_past_host_call = 1024;
constexpr auto pause_length = 100us;
constexpr auto time_between_notes = 100ms;
constexpr int steps_per_poll = 64;
constexpr int polling_rounds_per_catch_up = 64;

machine::world make_world(const report::settings& chosen) {
  machine::world world;
  world.model = {chosen.arch, chosen.sms, chosen.devices};
  world.memory.capacity = world.model.memory_bytes();
  world.workers = machine::worker_pool(chosen.jobs);
  return world;
}

bool looks_for_host_races(const report::settings& chosen) {
  return chosen.check && std::ranges::none_of(chosen.suppressions, [](const report::suppression& each) {
           return each.kind == report::kind::host_race && each.function == "*" && each.origin.empty();
         });
}

}  // namespace

engine::engine(const report::run_folder& folder, const report::settings& chosen)
    : folder_(folder),
      settings_(chosen),
      world(make_world(chosen)),
      scheduler(world, chosen.seed),
      checks(chosen.check ? make_analyser(nullptr) : nullptr),
      work(world, scheduler, folder.counters(), checks.get()),
      watch(*this, looks_for_host_races(chosen)) {
  world.events = checks.get();
}

std::unique_ptr<analysis::analyser> engine::make_analyser(analysis::records* common) {
  return std::make_unique<analysis::analyser>(
      world, settings_, [this](const report::finding& what) { record(what); }, common);
}

void engine::leave_process(int status) {
  std::fflush(nullptr);
  _exit(status);
}

void engine::end_process(int status) const {
  if (peers != nullptr) peers->end_run(status);
  leave_process(status);
}

engine::~engine() = default;

void engine::record(report::finding what) const {
  what.seed = settings_.seed;
  // One process needs no name, though it has joined for the sake of a second mapping.
  const bool is_alone = peers != nullptr && peers->common.member_count == 1 && !has_rank_;
  for (report::site& each : what.sites) {
    if (is_alone || each.process.empty()) each.process = is_alone ? "" : world.process_name;
  }
  folder_.add(what);
}

void engine::fail_devices(error cause) {
  for (int device = 0; device < world.model.devices; ++device) work.fail(device, cause);
}

void engine::stop(const report::finding& what) {
  const bool is_stuck = what.kind == "deadlock" || what.kind == "endless-loop";
  if (checks) checks->take_last_look(is_stuck);
  record(what);
  if (!survives) end_process(report::exit_findings);
  fail_devices(is_stuck ? error::launch_failed : error::illegal_address);
}

void engine::refuse(const std::string& message) const {
  folder_.refuse(message);
  if (!survives) end_process(report::exit_refused);
}

void engine::refuse(const std::exception& problem) {
  if (dynamic_cast<const std::bad_alloc*>(&problem) != nullptr) reserve_.reset();
  refuse(report::message_of(problem));
}

void engine::recover() {
  wait([&] { return work.pending() == 0; });
  for (int device = 0; device < world.model.devices; ++device) work.sticky_error(device) = error::none;
}

void engine::pause() {
  lock.unlock();
  std::this_thread::sleep_for(pause_length);
  lock.lock();
}

// Among peers it is put off until the turn is over, since another may have something to do.
void engine::rest() {
  wants_rest_ = true;
  if (peers == nullptr) pause();
}

bool engine::host_may_help(bool caller_waits) const {
  if (clock::now() - quiet_since_ > std::chrono::duration<double>(settings_.host_wait_seconds)) return false;
  const bool about_to_return = std::ranges::any_of(waiters_, [](const auto* done) { return (*done)(); });
  return peers != nullptr || !caller_waits || about_to_return || has_more_threads_than(waiters_.size());
}

bool engine::has_more_threads_than(std::size_t count) const {
  return host::threads_in_process() >
         count + world.workers.threads() + (has_own_thread_ ? 1 : 0) + (peers != nullptr ? 1 : 0);
}

void engine::let_other_threads_submit() {
  if (checks && has_more_threads_than(waiters_.size() + 1)) lingering_.linger(lock, calls_);
}

void engine::note_progress(clock::time_point now) {
  if (scheduler.empty() ? !has_note_ : now - last_note_ < time_between_notes) return;
  folder_.note_running(scheduler.describe_progress());
  ++folder_.counters().heartbeats;
  has_note_ = !scheduler.empty();
  last_note_ = now;
}

// The wall clock decides only when a step is taken, and never what it does, so that a seed replays under any load.
// So a host function takes no time, unless it seems to wait for a kernel.
bool engine::awaits_host_call() {
  const operation* call = work.fresh_host_call();
  if (call != nullptr && !call->returned && ++pauses_for_host_call_ < most_pauses_for_host_call) return true;
  pauses_for_host_call_ = 0;
  return false;
}

// As late as it can be: see `work_graph::has_ready_host_call`.
bool engine::is_host_call_due(bool has_retired) {
  if (!work.has_ready_host_call()) return steps_past_host_call_ = 0, false;
  return (!has_retired && (scheduler.empty() || may_kernels_wait_)) ||
         ++steps_past_host_call_ > most_steps_past_host_call;
}

// A timeout must not fire early while the host could still answer in time.
bool engine::awaits_wall_clock(bool caller_waits) const {
  return changes_seen_ == world.changes && clock::now() - quiet_since_ < scheduler.time_waited_on_clock() &&
         (host_may_help(caller_waits) || (peers != nullptr && peers->may_another_submit()));
}

bool engine::run_kernels(bool caller_waits) {
  may_kernels_wait_ = true;
  if (awaits_wall_clock(caller_waits)) return rest(), false;
  const machine::u64 changes_before = world.changes;
  const progress made = scheduler.run_round();
  has_changed_ = has_changed_ || (world.changes != changes_before && !scheduler.seems_endless());
  may_kernels_wait_ = made != progress::made || scheduler.has_polled();
  if (world.has_forced) folder_.counters().has_forced = true;
  const clock::time_point now = clock::now();
  note_progress(now);
  if (std::exchange(changes_seen_, world.changes) != world.changes && !scheduler.seems_endless())
    quiet_since_ = now;

  if (made != progress::made && work.has_ready_host_call()) {
    // The host function may be what the kernels wait for.
    changes_seen_ = ++world.changes;
  } else if (made == progress::idle) {
    scheduler.skip_time();
  } else if (made == progress::stuck) {
    is_stuck_ = true;
    if (peers == nullptr && !host_may_help(caller_waits)) return stop(scheduler.describe_deadlock()), false;
    // The host may write to memory without a word, so the verdict has to be reached afresh.
    changes_seen_ = ++world.changes;
    rest();
  } else if (made == progress::endless) {
    // Twice, since the host may have helped just before the first.
    is_stuck_ = wants_rest_ = true;
    const bool is_hopeless = peers == nullptr && !host_may_help(caller_waits);
    if (std::exchange(was_hopeless_, is_hopeless) && is_hopeless) stop(scheduler.describe_deadlock());
  }
  was_hopeless_ = was_hopeless_ && scheduler.seems_endless();
  return made == progress::made;
}

bool engine::step(bool caller_waits, host_calls calls) {
  if (peers != nullptr) return step_among_peers(caller_waits, calls);
  const bool got_on = step_alone(caller_waits, calls);
  lock.let_others_in();
  return got_on;
}

bool engine::step_alone(bool caller_waits, host_calls calls) try {
  if (awaits_host_call()) return pause(), false;
  bool got_on = has_changed_ = work.advance();
  if (got_on) watch.after_progress();
  if (calls == host_calls::started && is_host_call_due(got_on)) {
    work.start_host_call();
    may_kernels_wait_ = false;
  } else if (!scheduler.empty()) {
    got_on = run_kernels(caller_waits) || got_on;
  } else if (!got_on && calls == host_calls::started) {
    is_stuck_ = !work.has_host_calls();
    rest();
  }
  return got_on;
} catch (const machine::kernel_abort& abort) {
  record(abort.finding);
  work.fail(abort.device, abort.by_assertion ? error::assertion : error::launch_failed);
  return true;
} catch (const machine::fault& fault) {
  stop(fault.finding);
  return true;
} catch (const std::exception& problem) {
  refuse(problem);
  fail_devices(error::not_supported);
  return true;
}

void engine::wait(const std::function<bool()>& done) {
  if (done()) return;
  const default_float_environment environment;
  const auto place = waiters_.insert(waiters_.end(), &done);
  // The process may join others meanwhile, on another thread.
  bool is_announced = false;
  while (!done()) {
    if (peers != nullptr && !std::exchange(is_announced, true)) peers->turns.start_waiting();
    step(true);
  }
  if (is_announced) peers->turns.stop_waiting();
  waiters_.erase(place);
}

bool engine::poll(const std::function<bool()>& done) {
  const default_float_environment environment;
  for (int i = 0; i < steps_per_poll && !done(); ++i) {
    step(false);
    if (peers != nullptr && !peers->common.turns.is_settled) break;
  }
  return done();
}

void engine::catch_up(host_calls calls) {
  const default_float_environment environment;
  for (int rounds = 0; work.pending() != 0 && rounds < polling_rounds_per_catch_up && step(false, calls);)
    rounds += scheduler.has_polled() ? 1 : 0;
}

void engine::leave_call(std::string_view name) {
  ++calls_;
  if (peers != nullptr && !name.empty()) peers->own.last_call = name;
  serve_host([&] { watch.close_pages(); });
}

void engine::serve_host(const std::function<void()>& body) try {
  body();
  attend_if_needed();
} catch (const std::exception& problem) {
  refuse(problem);
  fail_devices(error::not_supported);
}

bool engine::needs_attending() const {
  return work.pending() != 0 &&
         (work.has_host_calls() || (world.memory.has_host_visible() && !watch.sees_every_poll()));
}

void engine::attend_if_needed() {
  if (!needs_attending()) return;
  if (work_graph::host_call_of_this_thread() == nullptr) absence_.note_caller();
  if (has_own_thread_) return;
  std::thread([this] { run_unattended(); }).detach();
  has_own_thread_ = true;
}

// To start a host function hides the host's races with the work before it. So where there may be any, the host must
// really seem to wait for that function, at least once.
bool engine::is_host_away() {
  if (!work.has_unawaited_host_calls() || !watch.may_find_race()) return absence_.is_away();
  if (!absence_.is_waiting()) return false;
  work.note_host_calls_awaited();
  return true;
}

void engine::run_unattended() {
  const default_float_environment environment;
  std::unique_lock held(lock);
  while (needs_attending()) {
    const machine::u64 calls_before = calls_;
    const auto is_alone = [&] { return calls_ == calls_before && waiters_.empty() && needs_attending(); };
    absence_.start();
    do {
      held.unlock();
      std::this_thread::sleep_for(host::absence::least);
      held.lock();
    } while (is_alone() && !is_host_away());
    if (!is_alone()) continue;
    while (is_alone()) {
      if (!step(false) && peers != nullptr) pause();
    }
    serve_host([&] { watch.close_pages(); });
  }
  has_own_thread_ = false;
}

}  // namespace checker::device
