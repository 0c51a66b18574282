#include "device/processes/turns.hpp"

#include <climits>

#include <linux/futex.h>
#include <unistd.h>

#include "host/bare_system_call.hpp"
#include "host/other_threads.hpp"

namespace checker::device {
namespace {

using namespace std::chrono_literals;

/// A process that gets on keeps its turn for this many steps, or with a seed for up to twice as many.
constexpr machine::u64 steps_in_turn = 16;
/// A host that polls again within this time does nothing else.
constexpr auto time_of_poll = 20ms;
/// One settling takes at most the first. All together take at most the second, and then a share of the run.
constexpr auto longest_settling = 2s, first_allowance_for_settling = 10s;
constexpr int share_of_run_for_settling = 4;
constexpr wall_clock::duration shortest_sleep = 200us, longest_sleep = 10ms;

void ring(std::atomic<machine::u32>& bell) {
  ++bell;
  host::bare_system_call(SYS_futex, &bell, FUTEX_WAKE, INT_MAX);
}

void wake(member& who) {
  ring(who.waiters_bell);
  if (who.waiters == 0) ring(who.helpers_bell);
}

}  // namespace

void turns::sleep_on(std::atomic<machine::u32>& bell, wall_clock::duration longest) {
  const machine::u32 rung = bell;
  const timespec limit{longest / 1s, longest % 1s / 1ns};
  lock_.unlock();
  host::bare_system_call(SYS_futex, &bell, FUTEX_WAIT, rung, &limit);
  lock_.lock();
}

void turns::stop_waiting() {
  --own_.waiters;
  unsettle();
}

void turns::unsettle() {
  ++common_.turns.stirrings;
  common_.turns.is_settled = false;
}

void turns::note_poll() {
  const wall_clock::time_point now = wall_clock::now();
  if (now - std::exchange(own_.last_poll, now) < time_of_poll) own_.spins_until = now + time_of_poll;
  common_.turns.polled_until = now + time_of_poll;
}

bool turns::is_driven() const {
  return std::ranges::any_of(common_.living, [](const member* each) { return each->waiters != 0; }) ||
         wall_clock::now() < common_.turns.polled_until;
}

member* turns::holder() const {
  const std::vector<member*>& all = common_.living;
  for (std::size_t i = 0; i < all.size(); ++i) {
    if (member* each = all[(common_.turns.next + i) % all.size()]; each->has_work) return each;
  }
  return nullptr;
}

bool turns::are_hosts_at_rest() {
  const wall_clock::time_point now = wall_clock::now();
  std::vector<pid_t> hosts;
  std::set<pid_t> excepted{gettid()};
  for (const member* each : common_.living) {
    if (each->waiters == 0 && now >= each->spins_until && !each->has_left) hosts.push_back(each->process);
    excepted.insert(each->helper_thread);
  }
  if (hosts.empty()) return true;
  if (now < common_.turns.next_look) return false;
  common_.turns.next_look = now + shortest_sleep;
  const machine::u64 stirrings = common_.turns.stirrings;
  const auto is_running = [&](pid_t each) { return !host::running_threads_of(each, excepted).empty(); };
  // Without the lock, or a host that is about to make a call would seem blocked. Twice, since one may wake another and then block.
  lock_.unlock();
  const bool is_quiet = std::ranges::none_of(hosts, is_running) && std::ranges::none_of(hosts, is_running);
  lock_.lock();
  return is_quiet && stirrings == common_.turns.stirrings;
}

bool turns::settle() {
  common_state::turn_state& state = common_.turns;
  if (state.is_settled) return true;
  const bool is_at_rest = are_hosts_at_rest();
  const wall_clock::time_point now = wall_clock::now();
  const wall_clock::duration waited =
      now - state.unsettled_since.emplace(state.unsettled_since.value_or(now));
  if (!is_at_rest && waited < longest_settling &&
      state.spent + waited <
          first_allowance_for_settling + (now - state.first_use) / share_of_run_for_settling)
    return false;
  // Only what was waited in vain counts against the allowance.
  if (!is_at_rest) state.spent += waited;
  state.unsettled_since.reset();
  return state.is_settled = true;
}

turns::answer turns::ask() {
  if (!settle()) return answer::unsettled;
  member* const next = holder();
  if (next == nullptr || next == &own_) return answer::ours;
  if (common_.in_turn != next) wake(*next);
  sleep_on(own_.waiters_bell, longest_sleep);
  return answer::anothers;
}

void turns::sleep_while_unsettled() {
  const wall_clock::time_point now = wall_clock::now();
  sleep_on(own_.waiters_bell, std::clamp((now - common_.turns.unsettled_since.value_or(now)) / 8,
                                         shortest_sleep, longest_sleep));
}

bool turns::must_help() const {
  return own_.waiters == 0 && common_.turns.is_settled && holder() == &own_ && is_driven();
}

void turns::sleep_as_helper() {
  if (member* next = holder(); next != nullptr && next != &own_ && common_.turns.is_settled && is_driven())
    wake(*next);
  sleep_on(own_.helpers_bell, 1s);
}

void turns::end(bool got_on) {
  common_state::turn_state& state = common_.turns;
  common_.in_turn = nullptr;
  ++taken_;
  did_last_get_on_ = got_on;
  state.idle_turns = got_on ? 0 : state.idle_turns + 1;
  state.next = std::ranges::find(common_.living, &own_) - common_.living.begin();
  if (got_on && state.steps_left-- != 0) return;
  ++state.next;
  state.steps_left = are_random_ ? state.random.below(2 * steps_in_turn) : steps_in_turn;
}

bool turns::are_all_idle() const {
  return common_.turns.idle_turns >=
         static_cast<std::size_t>(std::ranges::count(common_.living, true, &member::has_work));
}

void turns::wake_everybody() const {
  for (member* each : common_.living) {
    ring(each->waiters_bell);
    ring(each->helpers_bell);
  }
}

}  // namespace checker::device
