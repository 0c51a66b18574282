#include "host/call_stack.hpp"

#include <algorithm>
#include <bit>
#include <filesystem>
#include <map>
#include <mutex>
#include <optional>
#include <regex>
#include <sstream>

#include <dlfcn.h>
#include <fmt/core.h>
#include <link.h>
#include <unwind.h>

#include "host/command_output.hpp"
#include "host/python_lines.hpp"

namespace checker::host {
namespace {

/// The checker's own frames are among them.
constexpr std::size_t most_frames = 24;

/// With the functions that it is inlined into, the innermost first.
std::vector<report::source_line> look_up(const place_in_file& place) {
  std::istringstream text(output_of({"addr2line", "--functions", "--demangle", "--inlines",
                                     "--exe=" + place.file.string(), fmt::format("{:#x}", place.offset)}));
  const std::regex file_and_line(R"((.+):([1-9]\d{0,8})( \(.*)?)");
  std::vector<report::source_line> lines;
  for (std::string function, next; std::getline(text, next); function = next) {
    if (std::smatch parts; std::regex_match(next, parts, file_and_line))
      lines.push_back({parts[1], std::stoi(parts[2]), function});
  }
  return lines;
}

bool is_in_library(const report::source_line& at) {
  static const auto* const headers = new std::regex(
      R"(^/usr/(include|lib)/|/include/(c\+\+|cccl|cuda|thrust|crt)/|/include/warpwise/|/cuda_runtime\.h$|\.stub\.c$)");
  return std::regex_search(at.file, *headers);
}

}  // namespace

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

call_stack capture_stack() {
  call_stack stack;
  stack.reserve(most_frames + 1);
  const auto add_frame = [](_Unwind_Context* frame, void* to) {
    auto& frames = *static_cast<call_stack*>(to);
    int is_interrupted = 0;
    const std::uintptr_t next = _Unwind_GetIPInfo(frame, &is_interrupted);
    if (next != 0) frames.push_back(is_interrupted != 0 ? next : next - 1);
    return frames.size() < most_frames ? _URC_NO_REASON : _URC_END_OF_STACK;
  };
  _Unwind_Backtrace(add_frame, &stack);
  if (const std::optional<std::uintptr_t> line = capture_python_line()) stack.push_back(*line);
  return stack;
}

portable_stack::portable_stack(const call_stack& stack) {
  for (const std::uintptr_t address : stack) {
    python_line = python_line_at(address);
    if (python_line) return;
    if (auto place = place_of(address)) frames.push_back(std::move(*place));
  }
}

std::vector<report::source_line> lines_of(const call_stack& stack, const line_test& is_passed_over) {
  return lines_of(portable_stack(stack), is_passed_over);
}

std::vector<report::source_line> lines_of(const portable_stack& stack, const line_test& is_passed_over) {
  // Never destroyed: kernels still run while the program exits.
  static auto* const known =
      new std::map<std::pair<std::string, std::uintptr_t>, std::vector<report::source_line>>;
  static std::mutex lock;
  const std::scoped_lock held(lock);
  std::vector<report::source_line> lines;
  for (const place_in_file& place : stack.frames) {
    const auto [entry, is_new] = known->try_emplace({place.file, place.offset});
    if (is_new && !is_part_of_python(place.file)) entry->second = look_up(place);
    for (const report::source_line& each : entry->second) {
      lines.insert(lines.begin(), each);
      if (!is_in_library(each) && !(is_passed_over && is_passed_over(each))) return lines;
    }
  }
  if (stack.python_line) lines.insert(lines.begin(), *stack.python_line);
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
