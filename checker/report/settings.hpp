#pragma once

#include <cstdint>

namespace checker::report {

/// What the command tells the runtime.
struct settings {
  int arch = 90;
  int sms = 16;
  int devices = 1;
  std::uint64_t seed = 0;
  bool check = true;
  /// How long kernels that are stuck wait for a host thread that may yet help them.
  double host_wait_seconds = 10;
};

}  // namespace checker::report
