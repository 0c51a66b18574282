#pragma once

#include <algorithm>
#include <mutex>
#include <thread>
#include <vector>

#include "machine/basics.hpp"

namespace checker::machine {

/// The registers of a launch's finished blocks, for its next ones. Any thread may call it.
class spare_registers {
 public:
  /// For each warp of a block.
  using files = std::vector<std::vector<u64>>;

  void give(files used) {
    const std::scoped_lock held(lock_);
    spares_.push_back({std::this_thread::get_id(), std::move(used)});
  }

  /// Prefers those that this thread gave last, which are in its cache. Empty if there are none.
  files take() {
    const std::scoped_lock held(lock_);
    if (spares_.empty()) return {};
    const auto own =
        std::ranges::find(spares_.rbegin(), spares_.rend(), std::this_thread::get_id(), &spare::giver);
    if (own != spares_.rend()) std::swap(*own, spares_.back());
    files taken = std::move(spares_.back().registers);
    spares_.pop_back();
    return taken;
  }

 private:
  struct spare {
    std::thread::id giver;
    files registers;
  };

  std::mutex lock_;
  std::vector<spare> spares_;
};

}  // namespace checker::machine
