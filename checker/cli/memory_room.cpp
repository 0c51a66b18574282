#include "cli/memory_room.hpp"

#include <algorithm>
#include <fstream>
#include <limits>
#include <optional>
#include <string>

namespace checker::cli {
namespace {

namespace fs = std::filesystem;
using std::uint64_t;

/// More than a run takes between two looks.
constexpr uint64_t reserve_bytes = 256 << 20;
constexpr uint64_t unlimited = std::numeric_limits<uint64_t>::max();

/// Nothing for a file that is missing, or says "max".
std::optional<uint64_t> number_in(const fs::path& file) {
  uint64_t value = 0;
  return std::ifstream(file) >> value ? std::optional(value) : std::nullopt;
}

std::optional<uint64_t> number_after(const fs::path& file, const std::string& key) {
  std::ifstream text(file);
  uint64_t value = 0;
  for (std::string word; text >> word;) {
    if (word == key && text >> value) return value;
  }
  return std::nullopt;
}

struct group_files {
  const char* limit;
  const char* used;
  /// In memory.stat: files' pages, which the system gives up before it kills.
  const char* cached;
  const char* cached_lately;
};

constexpr group_files version_1{"memory.limit_in_bytes", "memory.usage_in_bytes", "total_inactive_file",
                                "total_active_file"};
constexpr group_files version_2{"memory.max", "memory.current", "inactive_file", "active_file"};

uint64_t left_in_group(const fs::path& group, const group_files& names) {
  const auto limit = number_in(group / names.limit), used = number_in(group / names.used);
  if (!limit || !used) return unlimited;
  const uint64_t cached = number_after(group / "memory.stat", names.cached).value_or(0) +
                          number_after(group / "memory.stat", names.cached_lately).value_or(0);
  return *limit - std::min(*limit, *used - std::min(*used, cached));
}

}  // namespace

memory_room::memory_room(fs::path root) : root_(std::move(root)), at_start_(bytes_left()) {}

uint64_t memory_room::bytes_left() const {
  const fs::path machine = root_ / "proc/meminfo";
  const auto available = number_after(machine, "MemAvailable:");
  uint64_t left = available ? (*available + number_after(machine, "SwapFree:").value_or(0)) << 10 : unlimited;

  // "0::/group" in version 2, and "4:memory:/group" in version 1.
  std::ifstream groups(root_ / "proc/self/cgroup");
  for (std::string line; std::getline(groups, line);) {
    const bool is_old = line.find(":memory:/") != std::string::npos;
    if (!is_old && !line.starts_with("0::/")) continue;
    fs::path group = root_ / (is_old ? "sys/fs/cgroup/memory" : "sys/fs/cgroup");
    left = std::min(left, left_in_group(group, is_old ? version_1 : version_2));
    for (const fs::path& part : fs::path(line.substr(line.find('/') + 1)))
      left = std::min(left, left_in_group(group /= part, is_old ? version_1 : version_2));
  }
  return left;
}

bool memory_room::has_run_out() const { return bytes_left() < std::min(reserve_bytes, at_start_ / 4); }

}  // namespace checker::cli
