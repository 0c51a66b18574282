// One rank of an NCCL communicator.
#pragma once

#include "device/collectives/team.hpp"
#include "device/platform.hpp"

namespace checker::device {

struct communicator {
  /// Adds the rank to the team of that id, but does not wait for the others.
  void join(platform& p, std::string its_id, int size, int own_rank, context& on);
  /// Holds the host until all have joined.
  void wait_for_team(platform& p) const;

  /// The two halves of ncclCommSplit. The first returns the split's number, and the second adds the rank to its new team, unless its colour is negative.
  std::uint64_t offer_split(int colour, int key);
  void finish_split(platform& p, std::uint64_t number, communicator& part) const;

  /// "ranks 1, 3", of those that a map by rank lacks.
  template <class ByRank>
  std::string absent_from(const ByRank& present) const {
    std::vector<int> absent;
    for (int each = 0; each < team->size; ++each) {
      if (!present.contains(each)) absent.push_back(each);
    }
    return name_of_ranks(absent);
  }
  static std::string name_of_ranks(const std::vector<int>& ranks);

  device::team* team = nullptr;
  std::string id;
  int rank = 0;
  context* owner = nullptr;
  /// Its exchanges then end at once.
  bool is_aborted = false;

  /// NCCL runs a communicator's calls in the order in which they are made, whatever their streams.
  std::vector<operation_ptr> last_operations;
  /// By sender and receiver, as in `team::meetings`.
  std::map<std::pair<int, int>, std::uint64_t> exchanges_so_far;
  std::uint64_t splits_so_far = 0;
};

}  // namespace checker::device
