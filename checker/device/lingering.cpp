#include "device/lingering.hpp"

#include <thread>

#include <unistd.h>

#include "host/other_threads.hpp"

namespace checker::device {
namespace {

using namespace std::chrono_literals;

// A thread may also compute for good, as a pool's do. So all lingering together takes at most this, and then a small part of the run.
constexpr auto first_allowance = 500ms;
constexpr int share_of_run = 32;
constexpr auto time_between_looks = 100us;

}  // namespace

void lingering::linger(fair_lock& lock, const std::uint64_t& calls) {
  if (spent_ == clock::duration()) first_use_ = clock::now();
  threads_.insert(gettid());
  for (bool goes_on = true;
       goes_on && spent_ < first_allowance + (clock::now() - first_use_) / share_of_run;) {
    const clock::time_point start = clock::now();
    const std::uint64_t calls_before = calls;
    const std::set<pid_t> resting = threads_;
    lock.unlock();
    goes_on = host::is_any_thread_on_its_way(resting);
    if (goes_on) std::this_thread::sleep_for(time_between_looks);
    lock.lock();
    // A thread that waited for the lock seemed blocked.
    goes_on = goes_on || calls != calls_before;
    spent_ += clock::now() - start;
  }
  threads_.erase(gettid());
}

}  // namespace checker::device
