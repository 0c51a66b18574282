#include "host/other_threads.hpp"

#include <algorithm>
#include <filesystem>
#include <fstream>

#include <fmt/core.h>
#include <sys/stat.h>
#include <sys/syscall.h>

namespace checker::host {
namespace {

constexpr const char* threads_folder = "/proc/self/task";

/// One look answers both, since a thread may fall asleep or wake between two looks.
bool runs_or_sleeps(pid_t thread) {
  std::string call;
  std::ifstream(fmt::format("{}/{}/syscall", threads_folder, thread)) >> call;
  return call == "running" || call == std::to_string(SYS_nanosleep) ||
         call == std::to_string(SYS_clock_nanosleep);
}

}  // namespace

std::size_t threads_in_process() {
  struct stat folder{};
  // A folder has two links of its own.
  return stat(threads_folder, &folder) == 0 ? folder.st_nlink - 2 : SIZE_MAX;
}

bool is_running(pid_t thread) {
  // "id (name) state ..."
  std::string line;
  std::getline(std::ifstream(fmt::format("{}/{}/stat", threads_folder, thread)), line);
  const std::size_t name_end = line.rfind(") ");
  return name_end != std::string::npos && line.find_first_of("RD", name_end) == name_end + 2;
}

bool is_any_thread_on_its_way(const std::set<pid_t>& excepted) {
  std::error_code ignored;
  return std::ranges::any_of(
      std::filesystem::directory_iterator(threads_folder, ignored), [&](const auto& entry) {
        const pid_t thread = std::stoi(entry.path().filename());
        return !excepted.contains(thread) && (runs_or_sleeps(thread) || is_running(thread));
      });
}

}  // namespace checker::host
