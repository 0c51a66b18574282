#include "machine/scheduling/worker_pool.hpp"

#include <algorithm>
#include <cfenv>
#include <csignal>
#include <mutex>
#include <system_error>
#include <thread>
#include <vector>

#include <unistd.h>

namespace checker::machine {
namespace {

using namespace std::chrono_literals;
using wall_clock = std::chrono::steady_clock;

/// The least work that pays for waking a thread, and for starting one.
constexpr auto work_per_waking = 50us;
constexpr auto work_per_start = 500us;

/// Batches come in quick succession, and waking from a sleep takes longer than the gap between two.
constexpr auto longest_spin = 200us;

template <class Value>
void wait_while_equal(const std::atomic<Value>& watched, Value old) {
  const wall_clock::time_point end = wall_clock::now() + longest_spin;
  while (watched == old && wall_clock::now() < end) std::this_thread::yield();
  watched.wait(old);
}

/// A thread that starts meanwhile takes none of the signals that the program expects on its own threads.
class blocked_signals {
 public:
  blocked_signals() {
    sigset_t blocked;
    sigfillset(&blocked);
    for (const int fault : {SIGSEGV, SIGBUS, SIGFPE, SIGILL}) sigdelset(&blocked, fault);
    pthread_sigmask(SIG_SETMASK, &blocked, &saved_);
  }
  blocked_signals(const blocked_signals&) = delete;
  blocked_signals& operator=(const blocked_signals&) = delete;
  ~blocked_signals() { pthread_sigmask(SIG_SETMASK, &saved_, nullptr); }

 private:
  sigset_t saved_;
};

}  // namespace

struct worker_pool::batch {
  const std::function<void(std::size_t)>& run;
  const std::size_t count;
  std::atomic<std::size_t> next;
  std::mutex failure_lock = {};
  std::exception_ptr failure = nullptr;

  /// Returns how many items this thread took.
  std::size_t drain() {
    std::size_t taken = 0;
    for (std::size_t item = next++; item < count; item = next++, ++taken) {
      try {
        run(item);
      } catch (...) {
        const std::scoped_lock held(failure_lock);
        failure = std::current_exception();
      }
    }
    return taken;
  }
};

class worker_pool::crew {
 public:
  crew() = default;
  crew(const crew&) = delete;
  crew& operator=(const crew&) = delete;
  ~crew() {
    is_dismissed_ = true;
    announce();
  }

  /// False in the child of a fork, which has none of the threads.
  bool is_here() const { return process_ == getpid(); }
  std::size_t size() const { return threads_.size(); }

  /// Returns false if the system has no more threads to give.
  bool grow_to(std::size_t wanted) try {
    if (size() >= wanted) return true;
    const blocked_signals blocked;
    while (size() < wanted) threads_.emplace_back([this] { serve(); });
    return true;
  } catch (const std::system_error&) {
    return false;
  }

  void offer(batch& work) {
    offered_ = &work;
    announce();
  }

  /// Waits only for workers that have joined in, since one that has yet to wake may be waiting for a core.
  void withdraw() {
    offered_ = nullptr;
    for (unsigned inside = inside_; inside != 0; inside = inside_) wait_while_equal(inside_, inside);
  }

 private:
  void announce() {
    ++announcements_;
    announcements_.notify_all();
  }

  void serve() {
    // A thread inherits the rounding mode of the one that started it.
    std::fesetenv(FE_DFL_ENV);
    for (unsigned seen = announcements_; !is_dismissed_; seen = announcements_) {
      ++inside_;
      if (batch* work = offered_) work->drain();
      if (--inside_ == 0) inside_.notify_one();
      wait_while_equal(announcements_, seen);
    }
  }

  const pid_t process_ = getpid();
  std::atomic<batch*> offered_ = nullptr;
  std::atomic<unsigned> announcements_ = 0;
  std::atomic<unsigned> inside_ = 0;
  std::atomic<bool> is_dismissed_ = false;
  std::vector<std::jthread> threads_;
};

void worker_pool::dismiss::operator()(crew* which) const {
  if (which->is_here()) delete which;
}

worker_pool::worker_pool(int jobs) : jobs_(jobs) {}
worker_pool::worker_pool(worker_pool&&) noexcept = default;
worker_pool& worker_pool::operator=(worker_pool&&) noexcept = default;
worker_pool::~worker_pool() = default;

std::size_t worker_pool::threads() const { return crew_ && crew_->is_here() ? crew_->size() : 0; }

void worker_pool::for_each(std::size_t count, estimate& cost, const std::function<void(std::size_t)>& run) {
  const wall_clock::time_point start = wall_clock::now();
  for (std::size_t done = 0; done < count;) {
    const auto left = static_cast<std::ptrdiff_t>(count - done);
    const auto work_left = cost.per_item * left;
    if (jobs_ > 1 && left > 1 && work_left >= 2 * (crew_ ? work_per_waking : work_per_start)) {
      batch work{run, count, done};
      return share(work, cost, std::min<std::ptrdiff_t>({jobs_, left, work_left / work_per_waking}) - 1);
    }
    run(done++);
    if (jobs_ > 1) cost.per_item = (wall_clock::now() - start) / done;
  }
}

void worker_pool::share(batch& work, estimate& cost, std::size_t helpers) {
  if (!crew_ || !crew_->is_here()) crew_.reset(new crew);
  ++busy_pools;
  crew_->offer(work);
  if (!crew_->grow_to(helpers)) jobs_ = static_cast<int>(crew_->size()) + 1;
  const wall_clock::time_point start = wall_clock::now();
  if (const std::size_t taken = work.drain(); taken != 0) cost.per_item = (wall_clock::now() - start) / taken;
  crew_->withdraw();
  --busy_pools;
  if (work.failure) std::rethrow_exception(work.failure);
}

}  // namespace checker::machine
