// The ranks of an all-reduce in one process. Each has a device of its own as far as there are any, and otherwise only a stream.
#pragma once

#include <cstdlib>
#include <deque>

#include <warpwise/kernels/all_reduce.cuh>

#include "support/device_buffer.hpp"
#include "support/runtime.hpp"

namespace test {

/// A GPU has 8 queues by default. Two ranks whose streams shared a queue could be held behind each other.
// NOLINTNEXTLINE(bugprone-throwing-static-initialization): setenv throws nothing.
inline const int has_many_queues = setenv("CUDA_DEVICE_MAX_CONNECTIONS", "32", 0);

class ranks {
 public:
  ranks(int count, std::size_t workspace_bytes) : peers_{{}, workspace_bytes, count} {
    check(cudaGetDeviceCount(&devices_));
    for (int rank = 0; rank < count; ++rank) {
      choose(rank);
      // Access that an earlier test has enabled is refused, as is a device's access to itself.
      for (int other = 0; other < devices_; ++other) static_cast<void>(cudaDeviceEnablePeerAccess(other, 0));
      static_cast<void>(cudaGetLastError());
      streams_.emplace_back();
      peers_.of_rank[rank] = workspaces_.emplace_back(workspace_bytes).data();
    }
    zero_workspaces();
  }
  ranks(const ranks&) = delete;
  ranks& operator=(const ranks&) = delete;

  ~ranks() {
    try {
      // Reading a workspace checks the bytes round it.
      for_each([&](int rank) { workspaces_[rank].read(); });
    } catch (const std::exception& error) {
      ADD_FAILURE() << error.what();
    }
    cudaSetDevice(0);
  }

  int count() const { return peers_.ranks; }
  void choose(int rank) const { check(cudaSetDevice(rank % devices_)); }
  cudaStream_t stream_of(int rank) const { return streams_[rank]; }

  warpwise::peer_workspaces seen_by(int rank) const {
    warpwise::peer_workspaces peers = peers_;
    peers.rank = rank;
    return peers;
  }

  /// Calls `action(rank)` with each rank's device current.
  template <class Action>
  void for_each(Action action) const {
    for (int rank = 0; rank < count(); ++rank) {
      choose(rank);
      action(rank);
    }
  }

  void synchronise() const {
    for_each([](int) { check(cudaDeviceSynchronize()); });
  }

  void zero_workspaces() const {
    synchronise();
    for_each([&](int rank) { check(cudaMemset(peers_.of_rank[rank], 0, peers_.bytes)); });
    synchronise();
  }

  /// Call it once the rank's calls have finished.
  warpwise::all_reduce_faults faults_of(int rank) const {
    warpwise::all_reduce_faults faults{};
    check(cudaMemcpy(&faults, peers_.of_rank[rank], sizeof faults, cudaMemcpyDeviceToHost));
    return faults;
  }

 private:
  warpwise::peer_workspaces peers_;
  int devices_ = 0;
  std::deque<stream> streams_;
  std::deque<device_buffer<char>> workspaces_;
};

}  // namespace test
