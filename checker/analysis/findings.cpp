#include "analysis/findings.hpp"

namespace checker::analysis {

void findings::add_new(report::finding& kept, std::string_view kind, const record& first,
                       const record& second, wording text) {
  kept.kind = kind;
  kept.summary = std::move(text.summary);
  kept.remedy = std::move(text.remedy);
  if (first) kept.sites.push_back(past_.describe(first, std::move(text.first_action)));
  kept.sites.push_back(past_.describe(second, std::move(first ? text.second_action : text.first_action)));
  out_(kept);
  kept.count = 0;
}

void findings::flush() {
  if (!std::exchange(has_counts_, false)) return;
  for (auto& [where, each] : known_) {
    if (each.count != 0) out_(each);
    each.count = 0;
  }
}

}  // namespace checker::analysis
