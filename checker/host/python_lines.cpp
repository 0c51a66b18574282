#include "host/python_lines.hpp"

#include <algorithm>
#include <charconv>
#include <csignal>
#include <map>
#include <mutex>

#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

namespace checker::host {
namespace {

/// No address of a program has this bit.
constexpr std::uintptr_t line_mark = std::uintptr_t{1} << 63;

struct reader {
  std::mutex lock;
  void (*write_frames)(int) = nullptr;
  int signal = 0;
  int descriptor = -1;
  ino_t file = 0;
  std::vector<std::string> installed;
  /// Each frame's text, and its place in `frames`.
  std::map<std::string, std::size_t, std::less<>> numbers;
  std::vector<std::string_view> frames;

  bool is_installed(std::string_view name) const {
    return std::ranges::any_of(installed, [&](const std::string& each) { return name.starts_with(each); });
  }
};

/// Never destroyed: kernels still run while the program exits.
reader& the_reader() {
  static auto* const only = new reader;
  return *only;
}

ino_t file_behind(int descriptor) {
  struct stat about{};
  return fstat(descriptor, &about) == 0 ? about.st_ino : 0;
}

/// A line for each frame, the innermost first: `  File "name", line 12 in function`.
std::string traceback_from(const reader& from) {
  // The program may have closed our file, and opened one of its own under that number.
  if (file_behind(from.descriptor) != from.file) return "";
  lseek(from.descriptor, 0, SEEK_SET);
  from.write_frames(from.signal);
  std::string text(std::max<off_t>(lseek(from.descriptor, 0, SEEK_CUR), 0), '\0');
  // Past the C library, whose reads the loader watches.
  text.resize(std::max<long>(syscall(SYS_pread64, from.descriptor, text.data(), text.size(), 0), 0));
  return text;
}

/// faulthandler writes a character outside ASCII as \xe9, \u4e2d or \U0001f600.
std::string unescaped(std::string_view text) {
  std::u32string characters;
  while (!text.empty()) {
    const std::size_t digits = text.starts_with("\\x")   ? 2
                               : text.starts_with("\\u") ? 4
                               : text.starts_with("\\U") ? 8
                                                         : 0;
    std::uint32_t code = static_cast<unsigned char>(text[0]);
    const std::size_t length = digits != 0 && text.size() >= digits + 2 ? digits + 2 : 1;
    if (length != 1) std::from_chars(&text[2], &text[2] + digits, code, 16);
    characters += static_cast<char32_t>(code);
    text.remove_prefix(length);
  }
  return std::filesystem::path(characters).string();
}

}  // namespace

void start_reading_python(int signal, int descriptor, std::vector<std::string> installed) {
  reader& own = the_reader();
  const std::scoped_lock held(own.lock);
  struct sigaction action{};
  sigaction(signal, nullptr, &action);
  own.write_frames = action.sa_handler;
  own.signal = signal;
  own.descriptor = descriptor;
  own.file = file_behind(descriptor);
  own.installed = std::move(installed);
}

void stop_reading_python() {
  const std::scoped_lock held(the_reader().lock);
  the_reader().write_frames = nullptr;
}

std::optional<std::uintptr_t> capture_python_line() {
  reader& own = the_reader();
  const std::scoped_lock held(own.lock);
  if (own.write_frames == nullptr) return std::nullopt;
  const std::string text = traceback_from(own);
  constexpr std::string_view opening = "  File \"";
  // If every frame is a package's, the outermost says most.
  std::string_view chosen;
  for (std::size_t at = 0; (at = text.find(opening, at)) != std::string::npos;) {
    at += opening.size();
    chosen = std::string_view(text).substr(at, text.find('\n', at) - at);
    if (!own.is_installed(chosen.find('\\') == std::string_view::npos ? chosen : unescaped(chosen))) break;
  }
  if (chosen.empty()) return std::nullopt;
  const auto [entry, is_new] = own.numbers.try_emplace(std::string(chosen), own.frames.size());
  if (is_new) own.frames.emplace_back(entry->first);
  return line_mark | entry->second;
}

std::optional<report::source_line> python_line_at(std::uintptr_t address) {
  if ((address & line_mark) == 0) return std::nullopt;
  const std::scoped_lock held(the_reader().lock);
  const std::string frame = unescaped(the_reader().frames.at(address & ~line_mark));
  constexpr std::string_view before_line = "\", line ", before_function = " in ";
  const std::size_t line = frame.rfind(before_line), function = frame.rfind(before_function);
  if (line == std::string::npos || function == std::string::npos) return std::nullopt;
  report::source_line result{frame.substr(0, line), 0, frame.substr(function + before_function.size())};
  std::from_chars(&frame[line + before_line.size()], &frame[function], result.line);
  return result;
}

bool is_part_of_python(const std::filesystem::path& file) {
  const std::scoped_lock held(the_reader().lock);
  std::error_code ignored;
  return the_reader().is_installed(file.string()) ||
         the_reader().is_installed(std::filesystem::canonical(file, ignored).string());
}

}  // namespace checker::host
