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
  /// What the line says. Empty if that is not known.
  std::string text = {};
  bool operator==(const source_line&) const = default;
};

/// Where the host sent a kernel or a copy.
struct submission {
  int device = 0;
  /// 0 for a default stream. The others count from 1, in the order of their creation.
  std::uint64_t stream = 0;
  /// The kernels of a process count from 1. 0 for anything else.
  std::uint64_t launch = 0;
  /// "rank 1" or "process 2". Empty for a process that has no rank and shares nothing.
  std::string process = {};
  bool operator==(const submission&) const = default;
};

/// What a site of one of the host's own threads has for an instruction.
inline constexpr const char* host_thread = "the host";

/// Threads at one place in the code.
struct site : submission {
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

/// The shapes of race that vendors' libraries are known to have. The analysis tells them from the accesses and their values.
enum class race_shape {
  other,
  /// Two threads store the same value to shared memory.
  equal_shared_stores,
  /// The same with one instruction, in code that Triton has generated. Copies of a sum may differ in their rounding.
  triton_copies,
  /// A launch reads what the launch before it has written, but has not waited for that launch.
  read_before_wait,
  /// A launch overwrites what it has already read through the read-only cache.
  overwritten_input,
  /// A thread uses an mbarrier of its own block after another has initialised it, but nothing has released the init.
  unreleased_init,
  /// A copy overwrites the word in which Triton has passed the address of its tensor memory round.
  triton_tensor_address,
};

/// What came of forcing a finding to go wrong.
struct harm {
  /// Empty unless --show-harm was given.
  std::string summary;
  bool is_shown = false;
  /// The command that gives the wrong result again.
  std::string replay = {};
};

struct finding {
  /// A fixed name, such as "out-of-bounds".
  std::string kind;
  std::string summary;
  std::vector<site> sites;
  /// Empty where no change is known to be safe.
  std::string remedy;
  /// The program could not go on after it.
  bool fatal = false;
  std::uint64_t seed = 0;
  std::uint64_t count = 1;
  race_shape shape = race_shape::other;
  /// Set in a note, which is a breach of the memory model that this run's values show to be harmless.
  std::string harmless_because = {};
  /// Findings of one kind and in the same kernels have one cause if they agree in this, or if it is empty and they agree in their lines.
  std::string cause = {};
  /// A barrier between its sites would mend it. Two such findings then have one cause only if one barrier could mend both.
  bool lacks_barrier = false;
  /// Each is the text of an `experiment`.
  std::vector<std::string> experiments = {};
  report::harm harm = {};
  /// The others that have its cause.
  std::vector<finding> same_cause = {};

  bool is_note() const { return !harmless_because.empty(); }
};

}  // namespace checker::report
