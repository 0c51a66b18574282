// The engine's part once its process has joined the others.
#include <csignal>
#include <mutex>
#include <thread>

#include <fmt/core.h>
#include <unistd.h>

#include "analysis/analyser.hpp"
#include "device/float_environment.hpp"
#include "device/processes/peer_group.hpp"
#include "ptx/errors.hpp"
#include "report/run_files.hpp"

namespace checker::device {
namespace {

constexpr int most_idle_steps_before_joining = 20'000;

engine* joined_engine = nullptr;

}  // namespace

// The work so far is run first, so that all that is left of it is what it has touched.
void engine::finish_before_joining() {
  const default_float_environment environment;
  for (int idle = 0; work.pending() != 0 && idle < most_idle_steps_before_joining;)
    idle += step(false) ? 0 : 1;
  if (work.pending() != 0) {
    throw refusal(
        "a process first shares memory or a communicator while it has work that waits for its host, which is "
        "not "
        "simulated. Share before that work is submitted");
  }
}

peer_group& engine::join_peers(int device) {
  if (peers == nullptr) finish_before_joining();
  // Another thread may have joined meanwhile.
  if (peers != nullptr) return *peers;
  peers = new peer_group(*this, folder_, settings_);
  lock.nest_in(*peers);
  const machine::u32 number = analysis::history::own_process = peers->own.number;
  world.memory.process_bits = machine::u64{number} << machine::address_space::process_shift;
  if (!has_rank_) world.process_name = fmt::format("process {}", number);
  peers->place.set_identity(std::string(world.process_name), has_rank_ ? rank_ : world.number_of(device));
  if (checks) {
    auto common = make_analyser(&peers->common.records);
    common->take_over(*checks);
    checks = std::move(common);
    world.events = checks.get();
    work.change_analyser(checks.get());
  }

  joined_engine = this;
  pthread_atfork(nullptr, nullptr, [] {
    if (is_copy_of_member_.exchange(true)) return;
    joined_engine->peers->place.leave_to_parent();
    host_messages::stop_following();
  });
  std::thread([this] { help_peers(); }).detach();
  return *peers;
}

void engine::set_rank(int rank) {
  if (std::exchange(has_rank_, true)) return;
  rank_ = rank;
  world.process_name = fmt::format("rank {}", rank);
  if (peers != nullptr) peers->place.set_identity(std::string(world.process_name), rank);
}

void engine::follow_ending() {
  const std::optional<int> status = peers->take_ending();
  if (!status) return;
  if (!survives) leave_process(*status);
  if (work.pending() != 0) fail_devices(error::launch_failed);
}

bool engine::step_among_peers(bool caller_waits, host_calls calls) {
  follow_ending();
  peers->bury_the_dead();
  peers->publish();
  if (!caller_waits) peers->turns.note_poll();
  for (const machine::u64 turns_before = peers->turns.taken();;) {
    const turns::answer answer = peers->turns.ask();
    if (answer == turns::answer::ours) return take_turn(caller_waits, calls);
    if (answer == turns::answer::unsettled && caller_waits) peers->turns.sleep_while_unsettled();
    // A poll must get its step, or it would take the work for stuck. But it does not wait for hosts.
    if (answer == turns::answer::unsettled || caller_waits) return false;
    // Another thread of ours may have taken that step, and left nothing to take turns at.
    if (peers->turns.taken() != turns_before) return peers->turns.did_last_get_on();
    if (work.pending() == 0) return false;
    follow_ending();
    peers->bury_the_dead();
    peers->turns.note_poll();
  }
}

bool engine::take_turn(bool caller_waits, host_calls calls) {
  if (peers->hangs.take_news()) scheduler.note_change_from_outside();
  quiet_since_ = std::max(quiet_since_, peers->hangs.quiet_since());
  has_changed_ = is_stuck_ = wants_rest_ = false;
  peers->turns.begin();
  const bool got_on = step_alone(caller_waits, calls);
  peers->turns.end(got_on);
  peers->publish();
  if (has_changed_) {
    peers->hangs.note_change();
  } else if (got_on && !scheduler.has_polled() && !scheduler.seems_endless()) {
    peers->hangs.note_busy();
  } else if (is_stuck_ && work.pending() != 0) {
    if (const auto hang = peers->hangs.on_stuck([this] { return describe_waits(); })) {
      peers->end_run(report::exit_findings);
      stop(*hang);
    }
  }
  if (wants_rest_ && peers->turns.are_all_idle()) {
    peers->hangs.look_for_busy_hosts();
    pause();
  }
  lock.let_others_in();
  return got_on;
}

report::finding engine::describe_waits() {
  report::finding waits = scheduler.describe_deadlock();
  if (scheduler.empty()) {
    waits.summary = "no stream can go on";
    waits.remedy = "make every rank reach the same exchanges in the same order";
  }
  std::ranges::move(work.describe_peer_calls(), std::back_inserter(waits.sites));
  return waits;
}

void engine::help_peers() {
  // The program's handlers belong on its own threads.
  sigset_t all;
  sigfillset(&all);
  pthread_sigmask(SIG_BLOCK, &all, nullptr);
  const default_float_environment environment;
  const std::scoped_lock held(lock);
  peers->own.helper_thread = gettid();
  for (;;) {
    follow_ending();
    if (!peers->turns.must_help()) {
      peers->turns.sleep_as_helper();
      continue;
    }
    take_turn(false, host_calls::started);
    serve_host([&] { watch.close_pages(); });
  }
}

}  // namespace checker::device
