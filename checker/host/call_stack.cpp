#include "host/call_stack.hpp"

#include <algorithm>
#include <array>
#include <bit>
#include <filesystem>
#include <map>
#include <mutex>
#include <optional>
#include <regex>
#include <sstream>

#include <dlfcn.h>
#include <fcntl.h>
#include <fmt/core.h>
#include <link.h>
#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>
#include <unwind.h>

namespace checker::host {
namespace {

/// The checker's own frames are among them.
constexpr std::size_t most_frames = 24;

struct place_in_file {
  std::filesystem::path file;
  std::uintptr_t offset;
};

/// Nothing for the checker's own code and the C library's, which no user would look for a mistake in.
std::optional<place_in_file> place_of(std::uintptr_t address) {
  // Unlike dladdr this takes no lock, which a thread that waits for ours could hold.
  dl_find_object found{};
  if (_dl_find_object(std::bit_cast<void*>(address), &found) != 0) return std::nullopt;
  const link_map& loaded = *found.dlfo_link_map;
  std::error_code ignored;
  const std::filesystem::path file =
      loaded.l_name[0] != '\0' ? loaded.l_name : std::filesystem::read_symlink("/proc/self/exe", ignored);
  const std::string name = file.filename();
  if (name.starts_with("libwarpwise-") || name.starts_with("libc.so") || name.starts_with("libstdc++"))
    return std::nullopt;
  return place_in_file{file, address - loaded.l_addr};
}

/// Empty if the command cannot be run.
std::string output_of(std::vector<std::string> command) {
  std::vector<char*> words;
  words.reserve(command.size() + 1);
  for (std::string& each : command) words.push_back(each.data());
  words.push_back(nullptr);
  std::array<int, 2> ends{};
  if (pipe2(ends.data(), O_CLOEXEC) != 0) return "";
  posix_spawn_file_actions_t files;
  posix_spawn_file_actions_init(&files);
  posix_spawn_file_actions_adddup2(&files, ends[1], STDOUT_FILENO);
  posix_spawn_file_actions_addopen(&files, STDERR_FILENO, "/dev/null", O_WRONLY, 0);
  pid_t child = 0;
  // An empty environment keeps it from asking a server for debug information.
  const bool started = posix_spawnp(&child, words[0], &files, nullptr, words.data(), &words.back()) == 0;
  posix_spawn_file_actions_destroy(&files);
  close(ends[1]);
  std::string text;
  std::array<char, 4096> buffer{};
  for (ssize_t count = 0; (count = TEMP_FAILURE_RETRY(read(ends[0], buffer.data(), buffer.size()))) > 0;)
    text.append(buffer.data(), count);
  close(ends[0]);
  if (started) TEMP_FAILURE_RETRY(waitpid(child, nullptr, 0));
  return text;
}

/// With the functions that it is inlined into, the innermost first.
std::vector<report::source_line> look_up(const place_in_file& place) {
  std::istringstream text(output_of({"addr2line", "--functions", "--demangle", "--inlines",
                                     "--exe=" + place.file.string(), fmt::format("{:#x}", place.offset)}));
  const std::regex file_and_line(R"((.+):([1-9]\d{0,8})( \(.*)?)");
  std::vector<report::source_line> lines;
  for (std::string function, where; std::getline(text, function) && std::getline(text, where);) {
    if (std::smatch parts; std::regex_match(where, parts, file_and_line))
      lines.push_back({parts[1], std::stoi(parts[2]), function});
  }
  return lines;
}

bool is_in_library(const report::source_line& at) {
  static const auto* const headers =
      new std::regex(R"(^/usr/(include|lib)/|/include/(c\+\+|cccl|cuda|thrust|crt)/|/cuda_runtime\.h$)");
  return std::regex_search(at.file, *headers);
}

}  // namespace

call_stack capture_stack() {
  call_stack stack;
  stack.reserve(most_frames);
  const auto add_frame = [](_Unwind_Context* frame, void* to) {
    auto& frames = *static_cast<call_stack*>(to);
    int is_interrupted = 0;
    const std::uintptr_t next = _Unwind_GetIPInfo(frame, &is_interrupted);
    if (next != 0) frames.push_back(is_interrupted != 0 ? next : next - 1);
    return frames.size() < most_frames ? _URC_NO_REASON : _URC_END_OF_STACK;
  };
  _Unwind_Backtrace(add_frame, &stack);
  return stack;
}

std::vector<report::source_line> lines_of(const call_stack& stack) {
  // Never destroyed: kernels still run while the program exits.
  static auto* const known = new std::map<std::uintptr_t, std::vector<report::source_line>>;
  static std::mutex lock;
  const std::scoped_lock held(lock);
  std::vector<report::source_line> lines;
  for (const std::uintptr_t address : stack) {
    const auto [entry, is_new] = known->try_emplace(address);
    if (const auto place = is_new ? place_of(address) : std::nullopt) entry->second = look_up(*place);
    for (const report::source_line& each : entry->second) {
      lines.insert(lines.begin(), each);
      if (!is_in_library(each)) return lines;
    }
  }
  return lines;
}

std::string offset_of(const call_stack& stack) {
  for (const std::uintptr_t address : stack) {
    if (const auto place = place_of(address))
      return fmt::format("{}+{:#x}", place->file.filename().string(), place->offset);
  }
  return "an unknown place";
}

}  // namespace checker::host
