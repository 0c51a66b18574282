// Known findings. Each line of a file is a kind and a function's name, in which * stands for anything.
#pragma once

#include <string>
#include <vector>

#include "report/finding.hpp"
#include "report/settings.hpp"

namespace checker::report {

class suppressions {
 public:
  explicit suppressions(std::vector<suppression> rules = {}) : rules_(std::move(rules)) {}
  const std::vector<suppression>& rules() const { return rules_; }

  /// Throws std::runtime_error, with the line and the cause, if the file is malformed.
  void read(const std::string& file);
  void ignore(const std::string& kind) { rules_.push_back({kind, "*"}); }

  /// Races inside the toolkit's own libraries and Triton's own code, which no user can mend; docs/findings.md describes them.
  void add_known_vendor_races();

  bool covers(const finding& what) const;

  /// The lines of files that cover none of these.
  std::vector<std::string> unused_by(const std::vector<finding>& findings) const;

 private:
  std::vector<suppression> rules_;
};

/// Appends a line for each finding that the file does not cover yet. Throws std::runtime_error.
void add_suppressions(const std::string& file, const std::vector<finding>& findings);

}  // namespace checker::report
