#include "cli/report_file.hpp"

#include <cstring>
#include <fstream>

#include <fmt/core.h>
#include <sys/stat.h>
#include <unistd.h>

#include "report/json.hpp"

namespace checker::cli {
namespace {

namespace fs = std::filesystem;

[[noreturn]] void fail(const fs::path& path, int error) {
  throw std::runtime_error(fmt::format("cannot write {}: {}", path.string(), std::strerror(error)));
}

bool put(const fs::path& file, const std::string& text, std::ios::openmode mode = std::ios::trunc) {
  return !(std::ofstream(file, mode) << text << std::flush).fail();
}

bool is_plain(const fs::path& path) { return fs::is_regular_file(fs::symlink_status(path)); }

/// Whether the path is a name such as /dev/stdout, behind which may lie a log that the report must be added to.
bool names_our_output(const fs::path& path) {
  struct stat named{};
  struct stat own{};
  const auto is_named = [&](int descriptor) {
    return fstat(descriptor, &own) == 0 && own.st_dev == named.st_dev && own.st_ino == named.st_ino;
  };
  return stat(path.c_str(), &named) == 0 && (is_named(STDOUT_FILENO) || is_named(STDERR_FILENO));
}

bool is_report(const fs::path& path) {
  std::error_code ignored;
  if (!fs::is_regular_file(path, ignored)) return false;
  std::ifstream file(path);
  return report::is_our_report(file);
}

bool holds_other_data(const fs::path& path) {
  return fs::is_block_file(path) || (fs::is_regular_file(path) && !fs::is_empty(path) && !is_report(path));
}

}  // namespace

// The caller may hold the file open, so it is never replaced by another: an earlier report is moved aside, to be
// written over and moved back. An empty file, a link, a device and a mounted file stay where they are.
report_file::report_file(fs::path path) : path_(std::move(path)), appends_(names_our_output(path_)) {
  if (appends_) return;
  if (holds_other_data(path_)) {
    throw std::runtime_error(
        fmt::format("{} exists and is not a report of warpwise-check, so it is left alone. Name another file "
                    "after --json or --sarif, or delete this one",
                    path_.string()));
  }
  const bool is_new = !fs::exists(fs::symlink_status(path_));
  const bool moves = is_new || (is_plain(path_) && !fs::is_empty(path_));
  // Closing a pipe would send its reader away.
  if (!fs::is_fifo(path_) && !put(path_, "")) fail(path_, errno);
  const fs::path aside = fmt::format("{}.{}", path_.string(), getpid());
  if (!moves || fs::exists(fs::symlink_status(aside)) || std::rename(path_.c_str(), aside.c_str()) != 0)
    return;
  draft_ = aside;
  if (is_new) fs::remove(draft_);
}

report_file::~report_file() {
  std::error_code ignored;
  fs::remove(draft_, ignored);
}

void report_file::write(const std::string& text) const {
  if (appends_) return put(path_, text, std::ios::app) ? void() : fail(path_, errno);
  if (holds_other_data(path_)) {
    throw std::runtime_error(fmt::format(
        "{} was written during the run, so it is left alone. Name another file after --json or --sarif",
        path_.string()));
  }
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
  if (is_report(path) && (!is_plain(path) || !fs::remove(path, ignored))) put(path, "");
}

}  // namespace checker::cli
