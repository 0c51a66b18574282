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

bool is_plain(const fs::path& path) { return fs::is_regular_file(fs::symlink_status(path)); }

}  // namespace

// The caller may hold the file open, so it is never replaced by another: an earlier report is moved aside, to be
// written over and moved back. An empty file, a link, a device and a mounted file stay where they are.
report_file::report_file(fs::path path) : path_(std::move(path)) {
  const bool is_new = !fs::exists(fs::symlink_status(path_));
  const bool moves = is_new || (is_plain(path_) && !fs::is_empty(path_));
  // Closing a pipe would send its reader away.
  if (!fs::is_fifo(path_) && !put(path_, "")) fail(path_, errno);
  const fs::path aside = fmt::format("{}.{}", path_.string(), getpid());
  if (!moves || fs::exists(aside) || std::rename(path_.c_str(), aside.c_str()) != 0) return;
  draft_ = aside;
  if (is_new) fs::remove(draft_);
}

report_file::~report_file() {
  std::error_code ignored;
  fs::remove(draft_, ignored);
}

void report_file::write(const std::string& text) const {
  if (draft_.empty() ? put(path_, text)
                     : put(draft_, text) && std::rename(draft_.c_str(), path_.c_str()) == 0)
    return;
  const int cause = errno;
  std::error_code ignored;
  fs::resize_file(path_, 0, ignored);
  fail(path_, cause);
}

void remove_if_report(const fs::path& path) {
  std::error_code ignored;
  if (!fs::is_regular_file(path, ignored)) return;
  if (std::ifstream file(path); !report::is_json_report(file)) return;
  if (!is_plain(path) || !fs::remove(path, ignored)) put(path, "");
}

}  // namespace checker::cli
