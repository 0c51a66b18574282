#include "cli/report_file.hpp"

#include <cstring>
#include <fstream>

#include <fmt/core.h>
#include <unistd.h>

#include "report/json.hpp"

namespace checker::cli {
namespace {

namespace fs = std::filesystem;

[[noreturn]] void fail(const fs::path& path, int error) {
  throw std::runtime_error(fmt::format("cannot write {}: {}", path.string(), std::strerror(error)));
}

bool put(const fs::path& file, const std::string& text) {
  return !(std::ofstream(file) << text << std::flush).fail();
}

bool remove_if_plain(const fs::path& path) {
  std::error_code error;
  return fs::is_regular_file(fs::symlink_status(path, error)) && fs::remove(path, error);
}

}  // namespace

report_file::report_file(fs::path path) : path_(std::move(path)) {
  // Closing a pipe would send its reader away.
  if (!fs::is_fifo(path_) && !put(path_, "")) fail(path_, errno);
  is_written_in_place_ = !remove_if_plain(path_);
}

void report_file::write(const std::string& text) const {
  const fs::path draft =
      is_written_in_place_ ? path_ : fs::path(fmt::format("{}.{}", path_.string(), getpid()));
  if (put(draft, text) && (is_written_in_place_ || std::rename(draft.c_str(), path_.c_str()) == 0)) return;
  const int cause = errno;
  std::error_code ignored;
  if (is_written_in_place_) {
    fs::resize_file(draft, 0, ignored);
  } else {
    fs::remove(draft, ignored);
  }
  fail(path_, cause);
}

void remove_if_report(const fs::path& path) {
  std::error_code ignored;
  if (!fs::is_regular_file(path, ignored)) return;
  if (std::ifstream file(path); report::is_json_report(file) && !remove_if_plain(path)) put(path, "");
}

}  // namespace checker::cli
