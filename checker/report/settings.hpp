#pragma once

#include <cstdint>
#include <string>

namespace checker::report {

/// What the command tells the runtime.
struct settings {
  int arch = 90;
  int sms = 16;
  int devices = 1;
  std::uint64_t seed = 0;
  bool check = true;
  /// A regular expression for the kernels to check; empty for all.
  std::string kernel_pattern;
  bool volatile_is_plain = false;
  /// How long kernels that are stuck wait for a host thread that may yet help them.
  double host_wait_seconds = 10;
};

}  // namespace checker::report
