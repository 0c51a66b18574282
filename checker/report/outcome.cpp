#include "report/outcome.hpp"

#include <algorithm>
#include <utility>

#include "report/names.hpp"
#include "report/run_files.hpp"

namespace checker::report {
namespace {

bool same_place(const site& a, const site& b) {
  return a.kernel == b.kernel && a.lines == b.lines && (!a.lines.empty() || a.instruction == b.instruction);
}

bool same_places(const finding& a, const finding& b) {
  return a.kind == b.kind && std::ranges::is_permutation(a.sites, b.sites, same_place);
}

/// The instances of a template have one source, and so one cause.
bool have_one_cause(const finding& a, const finding& b) {
  const auto is_alike = [&](const site& x, const site& y) {
    const auto same_line = [](const source_line& p, const source_line& q) {
      return p.line == q.line && p.file == q.file;
    };
    if (x.kernel.empty() || y.kernel.empty()) return same_place(x, y);
    return split_name(x.kernel).short_name == split_name(y.kernel).short_name &&
           (!a.cause.empty() || (!x.lines.empty() && std::ranges::equal(x.lines, y.lines, same_line)));
  };
  return a.kind == b.kind && a.cause == b.cause && !a.fatal && !b.fatal && a.is_note() == b.is_note() &&
         std::ranges::is_permutation(a.sites, b.sites, is_alike);
}

void add_by_cause(std::vector<finding>& all, finding fresh) {
  const auto known =
      std::ranges::find_if(all, [&](const finding& each) { return have_one_cause(each, fresh); });
  (known != all.end() ? known->same_cause : all).push_back(std::move(fresh));
}

}  // namespace

void outcome::sort_out(const suppressions& known) {
  unused_suppressions = known.unused_by(findings);
  const std::vector<finding> all = std::exchange(findings, {});
  for (const finding& each : all) {
    const auto is_harmful_here = [&](const finding& other) {
      return !other.is_note() && same_places(each, other) && !known.covers(other);
    };
    if (each.is_note() && std::ranges::any_of(all, is_harmful_here)) continue;
    if (known.covers(each)) {
      ++suppressed;
    } else {
      add_by_cause(each.is_note() && !settings.is_strict ? notes : findings, each);
    }
  }
}

void outcome::add(finding fresh) {
  const auto known = std::ranges::find_if(findings, [&](const finding& each) {
    return each.is_note() == fresh.is_note() && each.shape == fresh.shape && same_places(each, fresh);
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
