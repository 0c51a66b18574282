#include "host/absence.hpp"

#include <atomic>

#include <pthread.h>
#include <unistd.h>

#include "host/other_threads.hpp"

namespace checker::host {
namespace {

using namespace std::chrono_literals;

constexpr auto least_sleep = 10ms;
constexpr auto longest_work_between_calls = 500ms;
constexpr unsigned most_pauses_between_calls = 3;

constinit std::atomic<pthread_t> watched_thread = 0;
/// Each pause of the watched thread counts at its start and at its end, so this is odd during one.
constinit std::atomic<unsigned> edges_of_pauses = 0;

std::chrono::nanoseconds duration_of(timespec time) {
  return std::chrono::seconds(time.tv_sec) + std::chrono::nanoseconds(time.tv_nsec);
}

}  // namespace

void absence::note_caller() {
  thread_ = gettid();
  pthread_getcpuclockid(pthread_self(), &clock_);
  watched_thread = pthread_self();
  edges_of_pauses = 0;
}

std::chrono::nanoseconds absence::time_computed() const {
  timespec spent{};
  return clock_gettime(clock_, &spent) == 0 ? duration_of(spent) : -1ns;
}

void absence::start() { computed_at_start_ = time_computed(); }

bool absence::is_away() const {
  return time_computed() - computed_at_start_ >= least || !is_running(thread_);
}

bool absence::is_waiting() const {
  const unsigned edges = edges_of_pauses;
  if (edges > 2 * most_pauses_between_calls ||
      time_computed() - computed_at_start_ >= longest_work_between_calls)
    return true;
  return edges % 2 == 0 && !is_running(thread_) && edges == edges_of_pauses;
}

void absence::before_pause() {
  if (watched_thread == pthread_self()) ++edges_of_pauses;
}

void absence::after_pause(timespec duration) {
  if (watched_thread == pthread_self()) ++edges_of_pauses;
  pauses& own = pauses_of_this_thread();
  own = {true, own.has_slept || duration_of(duration) >= least_sleep};
}

absence::pauses& absence::pauses_of_this_thread() {
  static thread_local constinit pauses own;
  return own;
}

}  // namespace checker::host
