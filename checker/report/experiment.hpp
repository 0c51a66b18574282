// One way to force a race to go wrong. The analysis proposes them with each finding, and --force runs one.
#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <string>

namespace checker::report {

struct experiment {
  /// A launch's number, and an instruction's place in its kernel.
  struct place {
    std::uint64_t launch = 0;
    std::uint32_t pc = 0;
    bool operator==(const place&) const = default;
  };

  enum class methods {
    /// Wherever no order forbids it, the second access acts as if the first, which is a write, came after it.
    late_write,
    /// Some lanes make the first access only when all other threads have done what they can.
    late_thread,
  };

  methods method = methods::late_write;
  place first;
  /// For a late write.
  place second = {};
  /// For a late thread.
  std::array<std::uint32_t, 3> block{};
  std::uint32_t warp = 0;
  std::uint32_t lanes = 0;
};

std::string to_text(const experiment& plan);
/// Gives nothing if `to_text` could not have written it.
std::optional<experiment> experiment_from_text(const std::string& text);

}  // namespace checker::report
