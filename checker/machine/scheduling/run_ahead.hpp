// Runs many clusters at once, with a result that does not depend on the threads that do it. Each cluster runs as if
// it were alone: its stores to global memory wait in a buffer, and a warp is held before any instruction that
// communicates. Then the buffers are committed, and the observer catches up, in the order of the clusters.
#pragma once

#include <memory>
#include <span>
#include <vector>

#include "machine/memory/store_buffer.hpp"
#include "machine/scheduling/pause.hpp"

namespace checker::machine {

/// Decides whether a launch's clusters run ahead, from how much they have lately communicated.
class ahead_gauge {
 public:
  /// Unless it starts ahead, a small launch never gets there, and pays for no buffers.
  explicit ahead_gauge(bool starts_ahead) : runs_ahead_(starts_ahead) {}

  bool runs_ahead() const { return runs_ahead_; }
  void add(const activity& more);

 private:
  bool runs_ahead_;
  activity lately_;
};

/// One cluster's time ahead.
struct slice {
  machine::cluster& cluster;
  const pause_policy& policy;
  u64 seed;

  u64 turns = 0;
  u64 instructions = 0;
  bool had_work = false;
  /// Some warp is held.
  bool must_communicate = false;
};

class ahead_runner {
 public:
  explicit ahead_runner(world& where) : world_(where) {}

  /// Warps under `outer_pause` sit it out. What a cluster throws is left in its `failure`.
  void run(std::span<slice> slices, const pause& outer_pause);

 private:
  void run_batch(std::span<slice> slices, const pause& outer_pause);
  void run_one(slice& one, std::size_t place, const pause& outer_pause);
  void commit(std::size_t count);

  world& world_;
  /// One for each place in a batch.
  std::vector<std::unique_ptr<store_buffer>> buffers_;
  worker_pool::estimate slice_cost_;
  worker_pool::estimate part_cost_;
};

}  // namespace checker::machine
