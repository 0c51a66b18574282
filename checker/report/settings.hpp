#pragma once

#include <cstdint>
#include <string>
#include <vector>

namespace checker::report {

struct suppression {
  std::string kind;
  std::string function;
  /// It is for a race within one call of a vendor's library, so all the sites must be in the function, and in one stream.
  /// Otherwise one site in the function is enough.
  bool is_vendors = false;
  /// It covers only findings with that flag.
  bool is_from_triton = false;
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
  /// How long kernels that are stuck wait for a host thread that may yet help them.
  double host_wait_seconds = 10;
  /// For a test runner, which judges each test itself.
  std::vector<suppression> suppressions;
  /// Lasts for all schedules.
  std::string scratch_folder;
  /// The assembler that counts the registers of kernels that have only PTX. Empty if there is none.
  std::string ptxas;
};

}  // namespace checker::report
