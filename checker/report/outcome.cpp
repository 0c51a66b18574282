#include "report/outcome.hpp"

#include <algorithm>

#include "report/run_files.hpp"

namespace checker::report {
namespace {

bool same_place(const site& a, const site& b) {
  return a.kernel == b.kernel && a.lines == b.lines && (!a.lines.empty() || a.instruction == b.instruction);
}

}  // namespace

void outcome::add(finding fresh) {
  const auto known = std::ranges::find_if(findings, [&](const finding& each) {
    return each.kind == fresh.kind && each.is_from_triton == fresh.is_from_triton &&
           std::ranges::is_permutation(each.sites, fresh.sites, same_place);
  });
  if (known == findings.end()) {
    findings.push_back(std::move(fresh));
  } else {
    known->count += fresh.count;
  }
}

void outcome::refuse(std::string message) {
  if (std::ranges::count(refusals, message) == 0) refusals.push_back(std::move(message));
}

int outcome::exit_status() const {
  if (!refusals.empty()) return exit_refused;
  if (!findings.empty()) return exit_findings;
  return interruption.empty() ? program_status : interrupted_status;
}

}  // namespace checker::report
