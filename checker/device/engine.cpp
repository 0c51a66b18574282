#include "device/engine.hpp"

#include <cfenv>
#include <mutex>
#include <thread>
#include <utility>

#include <sys/stat.h>
#include <unistd.h>

#include "analysis/analyser.hpp"
#include "ptx/errors.hpp"
#include "report/run_files.hpp"

namespace checker::device {
namespace {

using namespace std::chrono_literals;
using progress = machine::scheduler::progress;

constexpr auto host_absence = 20ms;
constexpr auto pause_length = 100us;
constexpr auto time_between_notes = 100ms;
constexpr int steps_per_poll = 64;

/// The program may have changed the rounding mode, or flush subnormals.
class default_float_environment {
 public:
  default_float_environment() {
    std::fegetenv(&saved_);
    std::fesetenv(FE_DFL_ENV);
  }
  default_float_environment(const default_float_environment&) = delete;
  default_float_environment& operator=(const default_float_environment&) = delete;
  ~default_float_environment() { std::fesetenv(&saved_); }

 private:
  std::fenv_t saved_;
};

std::size_t threads_in_process() {
  struct stat folder{};
  // A folder has two links of its own.
  return stat("/proc/self/task", &folder) == 0 ? folder.st_nlink - 2 : SIZE_MAX;
}

machine::context make_context(const report::settings& chosen) {
  machine::context context;
  context.model = {chosen.arch, chosen.sms, chosen.devices};
  context.workers = machine::worker_pool(chosen.jobs);
  return context;
}

[[noreturn]] void end_process(int status) {
  std::fflush(nullptr);
  _exit(status);
}

}  // namespace

engine::engine(const report::run_folder& folder, const report::settings& chosen)
    : context(make_context(chosen)),
      scheduler(context, chosen.seed),
      checks(chosen.check ? std::make_unique<analysis::analyser>(
                                context, chosen, [this](const report::finding& what) { record(what); })
                          : nullptr),
      work(context, scheduler, folder.counters(), checks.get()),
      folder_(folder),
      settings_(chosen) {
  context.events = checks.get();
}

engine::~engine() = default;

void engine::record(report::finding what) const {
  what.seed = settings_.seed;
  folder_.add(what);
}

void engine::fail_devices(error cause) {
  for (int device = 0; device < context.model.devices; ++device) work.fail(device, cause);
}

void engine::stop(const report::finding& what) {
  const bool is_stuck = what.kind == "deadlock";
  if (checks) checks->take_last_look(is_stuck);
  record(what);
  if (!survives) end_process(report::exit_findings);
  fail_devices(is_stuck ? error::launch_failed : error::illegal_address);
}

void engine::refuse(const std::string& message) const {
  folder_.refuse(message);
  if (!survives) end_process(report::exit_refused);
}

void engine::recover() {
  wait([&] { return work.pending() == 0; });
  for (int device = 0; device < context.model.devices; ++device) work.sticky_error(device) = error::none;
}

void engine::pause() {
  lock.unlock();
  std::this_thread::sleep_for(pause_length);
  lock.lock();
}

bool engine::host_may_help(bool caller_waits) const {
  if (clock::now() - quiet_since_ > std::chrono::duration<double>(settings_.host_wait_seconds)) return false;
  const bool about_to_return = std::ranges::any_of(waiters_, [](const auto* done) { return (*done)(); });
  return !caller_waits || about_to_return ||
         threads_in_process() > waiters_.size() + context.workers.threads() + (has_own_thread_ ? 1 : 0);
}

void engine::note_progress(clock::time_point now) {
  if (scheduler.empty() ? !has_note_ : now - last_note_ < time_between_notes) return;
  folder_.note_running(scheduler.describe_progress());
  ++folder_.counters().heartbeats;
  has_note_ = !scheduler.empty();
  last_note_ = now;
}

void engine::run_kernels(bool caller_waits) {
  const progress made = scheduler.run_round();
  folder_.counters().blocks += std::exchange(context.blocks_finished, 0);
  const clock::time_point now = clock::now();
  note_progress(now);
  const auto elapsed =
      static_cast<machine::u64>(std::chrono::nanoseconds(now - std::exchange(last_round_, now)).count());
  if (std::exchange(changes_seen_, context.changes) != context.changes) quiet_since_ = now;

  if (made == progress::idle) {
    // A timeout must not fire early while the host could still answer in time.
    scheduler.skip_time(scheduler.clock_is_watched() && host_may_help(caller_waits) ? elapsed
                                                                                    : ~machine::u64{0});
  } else if (made == progress::stuck) {
    if (!host_may_help(caller_waits)) return stop(scheduler.describe_deadlock());
    // The host may write to memory without a word, so the verdict has to be reached afresh.
    changes_seen_ = ++context.changes;
    pause();
  }
}

void engine::step(bool caller_waits) try {
  const bool retired = work.advance();
  if (!scheduler.empty()) {
    run_kernels(caller_waits);
  } else if (!retired) {
    pause();
  }
  lock.let_others_in();
} catch (const machine::kernel_abort& abort) {
  work.fail(abort.device, abort.assertion ? error::assertion : error::launch_failed);
} catch (const machine::fault& fault) {
  stop(fault.finding);
} catch (const std::exception& problem) {
  refuse(problem.what());
  fail_devices(error::not_supported);
}

void engine::wait(const std::function<bool()>& done) {
  if (done()) return;
  const default_float_environment environment;
  const auto place = waiters_.insert(waiters_.end(), &done);
  while (!done()) step(true);
  waiters_.erase(place);
}

bool engine::poll(const std::function<bool()>& done) {
  const default_float_environment environment;
  for (int i = 0; i < steps_per_poll && !done(); ++i) step(false);
  return done();
}

void engine::leave_call() {
  ++calls_;
  if (has_own_thread_ || work.pending() == 0 || !(context.memory.has_host_visible() || work.has_host_calls()))
    return;
  has_own_thread_ = true;
  std::thread([this] { run_unattended(); }).detach();
}

void engine::run_unattended() {
  const default_float_environment environment;
  std::unique_lock held(lock);
  while (work.pending() != 0) {
    const machine::u64 calls_before = calls_;
    held.unlock();
    std::this_thread::sleep_for(host_absence);
    held.lock();
    while (calls_ == calls_before && waiters_.empty() && work.pending() != 0) step(false);
  }
  has_own_thread_ = false;
}

}  // namespace checker::device
