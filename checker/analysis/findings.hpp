#pragma once

#include <functional>
#include <map>
#include <tuple>

#include "analysis/history.hpp"
#include "report/kinds.hpp"

namespace checker::analysis {

struct wording {
  std::string summary;
  std::string remedy;
  /// What each of the records did.
  std::string first_action;
  std::string second_action = {};
};

/// Passes on one finding for each kind and pair of sites, and counts the rest.
class findings {
 public:
  using sink = std::function<void(const report::finding&)>;

  findings(const history& past, sink out) : past_(past), out_(std::move(out)) {}

  /// `first` may be empty. `explain` is called only for a new finding.
  template <class Explain>
  void add(std::string_view kind, const record& first, const record& second, Explain explain) {
    if (!past_.actor_of(second.actor).task->is_checked) return;
    const auto [entry, is_new] = known_.try_emplace({kind, first.site, second.site});
    if (is_new) return add_new(entry->second, kind, first, second, explain());
    ++entry->second.count;
    has_counts_ = true;
  }

  /// Passes on how often each has been seen again.
  void flush();

 private:
  void add_new(report::finding& kept, std::string_view kind, const record& first, const record& second,
               wording text);

  const history& past_;
  sink out_;
  std::map<std::tuple<std::string_view, u32, u32>, report::finding> known_;
  bool has_counts_ = false;
};

}  // namespace checker::analysis
