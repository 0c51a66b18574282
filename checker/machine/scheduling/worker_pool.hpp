// Threads that help the caller through a batch of independent items. They start when a batch first proves long
// enough to pay for them, and sleep between batches.
#pragma once

#include <atomic>
#include <chrono>
#include <cstddef>
#include <functional>
#include <memory>

namespace checker::machine {

class worker_pool {
 public:
  /// `jobs` counts the caller.
  explicit worker_pool(int jobs = 1);
  worker_pool(worker_pool&&) noexcept;
  worker_pool& operator=(worker_pool&&) noexcept;
  ~worker_pool();

  /// What an item took the last time, which a caller keeps for each kind of batch.
  struct estimate {
    std::chrono::nanoseconds per_item{};
  };

  /// Calls `run(i)` for each i below `count`, on any thread and in any order, and returns when all are done. If
  /// items throw, one of their exceptions is passed on. For one caller at a time.
  void for_each(std::size_t count, estimate& cost, const std::function<void(std::size_t)>& run);

  /// How many threads it has in this process.
  std::size_t threads() const;

  /// While this is false, data that workers share needs no atomic operations.
  static bool any_is_busy() { return busy_pools.load(std::memory_order_relaxed) != 0; }

 private:
  struct batch;
  class crew;
  struct dismiss {
    void operator()(crew* which) const;
  };

  void share(batch& work, estimate& cost, std::size_t helpers);

  alignas(64) static inline std::atomic<int> busy_pools = 0;

  int jobs_;
  std::unique_ptr<crew, dismiss> crew_;
};

}  // namespace checker::machine
