#pragma once

#include <array>
#include <cstdint>
#include <string>
#include <vector>

namespace checker::report {

struct source_line {
  std::string file;
  int line = 0;
  std::string function;
  bool operator==(const source_line&) const = default;
};

/// Threads at one place in the code.
struct site {
  std::string kernel;
  /// What they do there: "reads 4 bytes", "waits at barrier 1".
  std::string action;
  /// The first of them.
  std::array<std::uint32_t, 3> block{};
  std::array<std::uint32_t, 3> thread{};
  std::uint64_t thread_count = 1;
  std::string instruction;
  /// The kernel's own line first, then each call down to the instruction. Empty without -lineinfo.
  std::vector<source_line> lines;
};

struct finding {
  /// A fixed name, such as "out-of-bounds".
  std::string kind;
  std::string summary;
  std::vector<site> sites;
  std::string remedy;
  /// The program could not go on after it.
  bool fatal = false;
  std::uint64_t seed = 0;
  std::uint64_t count = 1;
  /// Threads that hold copies of one element all store it to shared memory, in code that Triton has generated.
  bool is_compilers = false;
};

}  // namespace checker::report
