// Which clusters of a launch become resident, when, and on which SMs.
#pragma once

#include <list>
#include <optional>
#include <vector>

#include "machine/grid.hpp"

namespace checker::machine {

/// What the SMs of one device hold.
class sm_table {
 public:
  explicit sm_table(const device_model& model) : model_(model), loads_(model.sms) {}

  /// An SM for each of the blocks, or none at all.
  std::vector<int> claim(device_model::footprint block, u64 blocks);
  void vacate(device_model::footprint block, const std::vector<int>& sms);
  void vacate_all() { loads_.assign(loads_.size(), {}); }

 private:
  struct load {
    int blocks = 0;
    int warps = 0;
    u64 shared = 0;
    int registers = 0;
  };

  std::optional<int> claim_one(device_model::footprint block);

  const device_model& model_;
  std::vector<load> loads_;
};

/// One launch's clusters, from the queue to their retirement.
class admission {
 public:
  /// The seed decides only how a kernel that cancels clusters fares. Seed 0 fails a request only when no cluster is left.
  admission(launch& l, sm_table& sms, u64 seed);

  /// Their blocks are made at their first turn.
  std::list<cluster> resident;

  /// Once in each round. Returns how many clusters became resident.
  u64 admit(random_stream& random, bool runs_ahead);
  /// The cluster had work in this round, and so takes the place of one that could start in the next.
  void note_busy(const cluster& c);
  /// The caller then removes it.
  void retire(const cluster& c);

  /// From now on, all that fit become resident. Returns false if that changes nothing.
  bool hurry() { return queued() != 0 && !std::exchange(is_hurried_, true); }

  /// Those that have been kept back, so that others could cancel them, may start. Returns false if there are none.
  bool stop_keeping_back() { return queued() != 0 && std::exchange(most_resident_, no_limit) != no_limit; }

  /// A request of cluster launch control. If it succeeds, it returns the index of the first block of a cluster that will never start.
  std::optional<extent> cancel_for(cluster& asking);

  u64 queued() const { return cluster_count_ - admitted_; }

 private:
  static constexpr u64 no_limit = ~u64{0};

  bool wants_more(bool runs_ahead) const;
  bool admit_one(random_stream& random);

  launch& launch_;
  sm_table& sms_;
  device_model::footprint footprint_;
  u64 cluster_count_;
  /// With those that have been cancelled.
  u64 admitted_ = 0;
  u64 most_resident_ = no_limit;
  /// Set if requests to cancel may fail while clusters are left.
  std::optional<random_stream> early_failures_;
  /// The clusters of the current wave that have yet to start.
  std::vector<u64> wave_;
  int rounds_since_start_ = 0;
  bool is_hurried_ = false;
  u64 busy_warps_ = 0;
  u64 busy_clusters_ = 0;
};

}  // namespace checker::machine
