#include "report/outcome.hpp"

#include <algorithm>
#include <utility>

#include "report/kinds.hpp"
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

/// Where its two sites are in the kernel's text, the earlier first.
std::array<std::vector<int>, 2> span_of(const finding& race) {
  std::array<std::vector<int>, 2> ends;
  for (std::size_t i = 0; i < ends.size(); ++i)
    std::ranges::transform(race.sites[i].lines, std::back_inserter(ends[i]), &source_line::line);
  std::ranges::sort(ends);
  return ends;
}

bool could_share_a_barrier(const finding& a, const finding& b) {
  if (!a.lacks_barrier || !b.lacks_barrier) return true;
  const auto one = span_of(a), other = span_of(b);
  return one == other || (one[0] < other[1] && other[0] < one[1]);
}

/// A read that comes before the write with which it races may find nothing written.
bool follows_from(const finding& effect, const finding& race) {
  const auto is_its_read = [&](const site& each) { return same_place(each, effect.sites[0]); };
  const bool may_follow =
      effect.kind == kind::unwritten_tensor_memory
          ? race.kind == kind::data_race || race.kind == kind::missing_wait
          : (effect.kind == kind::unwritten_shared || effect.kind == kind::unwritten_global) &&
                race.kind == kind::data_race;
  return may_follow && !race.is_note() && std::ranges::any_of(race.sites, is_its_read);
}

void add_by_cause(std::vector<finding>& all, finding fresh) {
  const auto is_its_cause = [&](const finding& cause) {
    const auto explains = [&](const finding& each) { return follows_from(fresh, each); };
    const auto fits = [&](const finding& each) { return could_share_a_barrier(each, fresh); };
    return explains(cause) || std::ranges::any_of(cause.same_cause, explains) ||
           (have_one_cause(cause, fresh) && fits(cause) && std::ranges::all_of(cause.same_cause, fits));
  };
  const auto known = std::ranges::find_if(all, is_its_cause);
  (known != all.end() ? known->same_cause : all).push_back(std::move(fresh));
}

}  // namespace

void outcome::sort_out(const suppressions& known) {
  unused_suppressions = known.unused_by(findings);
  // A cause must be there before its effects.
  std::vector<finding> all, effects;
  for (const finding& each : findings) {
    const auto is_its_cause = [&](const finding& race) { return follows_from(each, race); };
    (std::ranges::any_of(findings, is_its_cause) ? effects : all).push_back(each);
  }
  std::ranges::move(effects, std::back_inserter(all));
  findings.clear();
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
