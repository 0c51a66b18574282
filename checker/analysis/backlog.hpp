// What the analysis puts off while a batch of clusters runs ahead: the checks of global memory, which all clusters
// share, and the findings.
#pragma once

#include "analysis/access_rules.hpp"
#include "analysis/journal.hpp"

namespace checker::analysis {

/// Its members answer the events of the same names.
class backlog {
 public:
  backlog(const history& past, findings& out, access_rules& accesses)
      : past_(past), out_(out), accesses_(accesses) {}

  void batch_starting(std::size_t stints);
  void stint_starting(cluster_state& c, std::size_t place);
  static void stint_ended(cluster_state& c);
  machine::part_set parts_behind() const;
  void catch_up(std::size_t part);
  void batch_ended();

 private:
  struct alignas(64) stint {
    cluster_state* cluster = nullptr;
    journal accesses;
    findings::drafts found;
  };
  struct alignas(64) part {
    findings::drafts found;
  };

  std::span<const std::unique_ptr<stint>> stints() const { return {stints_.data(), stint_count_}; }

  const history& past_;
  findings& out_;
  access_rules& accesses_;
  /// Kept from batch to batch for their memory.
  std::vector<std::unique_ptr<stint>> stints_;
  std::size_t stint_count_ = 0;
  std::vector<part> parts_;
};

}  // namespace checker::analysis
