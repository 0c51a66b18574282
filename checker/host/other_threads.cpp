#include "host/other_threads.hpp"

#include <algorithm>
#include <charconv>
#include <filesystem>
#include <fstream>
#include <map>
#include <sstream>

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

/// "state parent ...", from the line "id (name) state parent ...".
std::string status_at(const std::filesystem::path& folder) {
  std::string line;
  std::getline(std::ifstream(folder / "stat"), line);
  const std::size_t name_end = line.rfind(") ");
  return name_end != std::string::npos ? line.substr(name_end + 2) : "";
}

bool is_running_at(const std::filesystem::path& folder) { return status_at(folder).find_first_of("RD") == 0; }

/// They may come and go meanwhile.
std::map<pid_t, std::filesystem::path> numbered_folders_in(const std::filesystem::path& folder) {
  std::map<pid_t, std::filesystem::path> found;
  std::error_code error;
  for (std::filesystem::directory_iterator each(folder, error); !error && each != end(each);
       each.increment(error)) {
    const std::string name = each->path().filename();
    if (pid_t number = 0; std::from_chars(name.data(), name.data() + name.size(), number).ec == std::errc())
      found[number] = each->path();
  }
  return found;
}

}  // namespace

std::size_t threads_in_process() {
  struct stat folder{};
  // A folder has two links of its own.
  return stat(threads_folder, &folder) == 0 ? folder.st_nlink - 2 : SIZE_MAX;
}

bool is_running(pid_t thread) { return is_running_at(fmt::format("{}/{}", threads_folder, thread)); }

std::set<pid_t> running_threads_of(pid_t process, const std::set<pid_t>& excepted) {
  std::set<pid_t> running;
  for (const auto& [thread, folder] : numbered_folders_in(fmt::format("/proc/{}/task", process))) {
    if (!excepted.contains(thread) && is_running_at(folder)) running.insert(thread);
  }
  return running;
}

std::vector<pid_t> descendants_of(pid_t process) {
  std::multimap<pid_t, pid_t> children;
  for (const auto& [each, folder] : numbered_folders_in("/proc")) {
    char state = 0;
    pid_t parent = 0;
    std::istringstream(status_at(folder)) >> state >> parent;
    children.emplace(parent, each);
  }
  std::vector<pid_t> found{process};
  for (std::size_t i = 0; i < found.size(); ++i) {
    while (const auto child = children.extract(found[i])) found.push_back(child.mapped());
  }
  found.erase(found.begin());
  return found;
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
