// What the analysis puts off while a batch of clusters runs ahead: the checks of global memory, which all clusters
// share, and the findings.
#pragma once

#include "analysis/access/journal.hpp"
#include "analysis/access/locations.hpp"

namespace checker::analysis {

/// Its members answer the events of the same names.
class backlog {
 public:
  backlog(machine::address_space& memory, const history& past, findings& out, locations& places)
      : memory_(memory), past_(past), out_(out), places_(places) {}

  void batch_starting(std::size_t slices);
  void slice_starting(const machine::cluster& c, std::size_t place);
  static void slice_ended(cluster_state& c);
  machine::part_set parts_behind() const;
  void catch_up(std::size_t part);
  void batch_ended();

 private:
  struct alignas(64) slice {
    cluster_state* cluster = nullptr;
    journal accesses;
    findings::drafts found;
  };
  struct alignas(64) part {
    findings::drafts found;
  };

  std::span<const std::unique_ptr<slice>> slices() const { return {slices_.data(), slice_count_}; }

  machine::address_space& memory_;
  const history& past_;
  findings& out_;
  locations& places_;
  /// Kept from batch to batch for their memory.
  std::vector<std::unique_ptr<slice>> slices_;
  std::size_t slice_count_ = 0;
  std::vector<const machine::store_buffer*> stores_;
  std::vector<part> parts_;
};

}  // namespace checker::analysis
