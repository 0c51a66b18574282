#include "device/processes/hang_watch.hpp"

#include <thread>

#include <fmt/format.h>
#include <unistd.h>

#include "host/other_threads.hpp"

namespace checker::device {
namespace {

using namespace std::chrono_literals;

constexpr auto time_between_looks_for_busy = 100ms;
/// Finding the lines takes a while, and most waits for a slow rank are over before this.
constexpr std::chrono::duration<double> time_before_describing = 1s;

constexpr const char* early_finding = "hang";

std::string activity_of(const member& idle) {
  if (idle.has_left) return fmt::format("{} has exited", idle.name);
  if (!idle.is_alive) return fmt::format("{} has died", idle.name);
  return fmt::format("{} has no work on its devices, and has made no call since {}", idle.name,
                     idle.last_call);
}

}  // namespace

void hang_watch::note_change() {
  changes_seen_ = ++common_.changes;
  common_.changed_at = wall_clock::now();
  withdraw_early_finding();
}

bool hang_watch::take_news() {
  if (std::exchange(changes_seen_, common_.changes) == common_.changes) return false;
  withdraw_early_finding();
  return true;
}

void hang_watch::withdraw_early_finding() {
  if (std::exchange(has_early_finding_, false)) folder_.withdraw(early_finding);
}

// The lock is held, so a thread that only polls its device soon blocks. One that computes is still running at the second look.
void hang_watch::look_for_busy_hosts() {
  const wall_clock::time_point now = wall_clock::now();
  if (now < common_.next_look_for_busy || now - common_.changed_at < time_between_looks_for_busy) return;
  common_.next_look_for_busy = now + time_between_looks_for_busy;
  std::set<pid_t> excepted{gettid()};
  for (const member* each : common_.living) excepted.insert(each->helper_thread);
  for (const pid_t process : host::descendants_of(folder_.counters().supervisor)) {
    const std::set<pid_t> first = host::running_threads_of(process, excepted);
    if (first.empty()) continue;
    std::this_thread::sleep_for(5ms);
    if (std::ranges::any_of(host::running_threads_of(process, excepted),
                            [&](pid_t each) { return first.contains(each); }))
      return note_busy();
  }
}

bool hang_watch::do_all_with_work_agree(machine::u64 member::* when) const {
  return std::ranges::all_of(
      common_.living, [&](const member* each) { return !each->has_work || each->*when == common_.changes; });
}

std::optional<report::finding> hang_watch::on_stuck(
    const std::function<report::finding()>& describe_own_waits) {
  own_.stuck_at = common_.changes;
  if (!do_all_with_work_agree(&member::stuck_at)) return std::nullopt;
  const wall_clock::time_point now = wall_clock::now();
  const std::chrono::duration<double> patience(settings_.host_wait_seconds), quiet = now - quiet_since();
  const bool has_lost_one =
      std::ranges::any_of(std::span(common_.members).first(common_.member_count), [&](const member* each) {
        return (each->has_left || !each->is_alive) && now - each->ended_at < patience;
      });
  if (!has_lost_one && quiet < std::min(patience, time_before_describing)) return std::nullopt;
  if (std::exchange(own_.described_at, common_.changes) != common_.changes) own_.waits = describe_own_waits();
  if (!do_all_with_work_agree(&member::described_at)) return std::nullopt;

  if (quiet > patience) return folder_.withdraw(early_finding), describe_all();
  // A launcher kills the other ranks as soon as one has failed, so the finding must be there already.
  const auto first_with_work = std::ranges::find(common_.living, true, &member::has_work);
  if (has_lost_one && *first_with_work == &own_ && !std::exchange(has_early_finding_, true))
    folder_.add_for_now(early_finding, describe_all());
  return std::nullopt;
}

report::finding hang_watch::describe_all() const {
  if (common_.member_count == 1) return own_.waits;
  std::vector<const member*> all(
      common_.members.begin(),
      common_.members.begin() + static_cast<std::ptrdiff_t>(common_.member_count.load()));
  // Of members with one place, the first to join comes first.
  std::ranges::sort(all, {}, [&](const member* each) {
    return std::pair(each->place, std::ranges::find(common_.members, each) - common_.members.begin());
  });
  // Ranks of an earlier test have nothing to do with it.
  const auto is_long_gone = [&](const member* each) {
    return !each->is_alive && each->ended_at + 1min < common_.changed_at;
  };
  std::erase_if(all, is_long_gone);

  report::finding hang{"deadlock",
                       "",
                       {},
                       "make every rank reach the same exchanges in the same order, and have each write the "
                       "value that the others wait for",
                       true,
                       settings_.seed};
  std::vector<std::string> waiting, others;
  for (const member* each : all) {
    const bool waits = each->is_alive && each->has_work;
    (waits ? waiting : others).push_back(waits ? each->name : activity_of(*each));
    if (!waits) continue;
    for (report::site at : each->waits.sites) {
      at.process = each->name;
      hang.sites.push_back(std::move(at));
    }
  }
  others.insert(others.begin(), fmt::format("the work of {} cannot go on", fmt::join(waiting, ", ")));
  hang.summary = fmt::format("{}", fmt::join(others, "; "));
  return hang;
}

}  // namespace checker::device
