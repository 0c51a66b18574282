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
  admission(launch& l, sm_table& sms);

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

  u64 queued() const { return cluster_count_ - admitted_; }

 private:
  bool wants_more(bool runs_ahead) const;
  bool admit_one(random_stream& random);

  launch& launch_;
  sm_table& sms_;
  device_model::footprint footprint_;
  u64 cluster_count_;
  u64 admitted_ = 0;
  /// The clusters of the current wave that have yet to start.
  std::vector<u64> wave_;
  int rounds_since_start_ = 0;
  bool is_hurried_ = false;
  u64 busy_warps_ = 0;
  u64 busy_clusters_ = 0;
};

}  // namespace checker::machine
