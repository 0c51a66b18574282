#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "report/finding.hpp"

namespace checker::report {

struct suppression {
  std::string kind;
  std::string function;
  /// Set for a known race within one call of a vendor's library. A finding must then have that shape, and all its sites must be in the
  /// function and in one stream. Otherwise one site in the function is enough.
  race_shape vendors_shape = race_shape::other;
  /// The file and line, for one that a user wrote.
  std::string origin = {};
};

/// What the command tells the runtime.
struct settings {
  int arch = 90;
  int sms = 16;
  int devices = 1;
  std::uint64_t seed = 0;
  /// Threads to simulate on, which changes no result.
  int jobs = 1;
  bool check = true;
  /// A regular expression for the kernels to check; empty for all.
  std::string kernel_pattern;
  bool volatile_is_plain = false;
  /// Notes count as findings.
  bool is_strict = false;
  /// The text of an `experiment`, or empty.
  std::string forced;
  /// How long kernels that are stuck wait for a host thread that may yet help them.
  double host_wait_seconds = 10;
  /// For a test runner, which judges each test itself.
  std::vector<suppression> suppressions;
  /// Lasts for all schedules.
  std::string scratch_folder;
  /// Lasts between runs.
  std::string cache_folder;
  /// The assembler that counts the registers of kernels that have only PTX. Empty if there is none.
  std::string ptxas;
};

}  // namespace checker::report
