#include "report/run_folder.hpp"

#include <algorithm>
#include <fstream>
#include <set>
#include <system_error>

#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

#include "report/json.hpp"
#include "report/run_files.hpp"
#include "report/source_text.hpp"

namespace checker::report {
namespace {

namespace fs = std::filesystem;

constexpr const char* settings_file = "settings";
constexpr const char* findings_file = "findings";
constexpr const char* unchecked_file = "unchecked";
constexpr const char* gaps_file = "gaps";
constexpr const char* failed_calls_file = "failed_calls";
constexpr const char* targets_file = "targets";
constexpr const char* findings_extension = ".findings";
constexpr const char* running_extension = ".running";
constexpr const char* counters_file = "counters";

void expect(bool succeeded, const fs::path& file) {
  if (!succeeded)
    throw std::system_error(
        errno, std::generic_category(),
        "cannot use " + file.string() + ", in the folder for temporary files that TMPDIR names");
}

/// One write, so that the lines of several processes do not mix.
bool append_line(const fs::path& file, std::string line) {
  std::ranges::replace(line, '\n', ' ');
  line += '\n';
  const int descriptor = open(file.c_str(), O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC, 0600);
  if (descriptor < 0) return false;
  const ssize_t written = write(descriptor, line.data(), line.size());
  const int cause = written < 0 ? errno : ENOSPC;
  close(descriptor);
  errno = cause;
  return written == std::ssize(line);
}

std::vector<std::string> read_lines(const fs::path& file) {
  std::vector<std::string> lines;
  std::ifstream in(file);
  // A line with no end was cut short by a full disk.
  for (std::string line; std::getline(in, line) && !in.eof();) lines.push_back(line);
  return lines;
}

/// In the order of the files' names.
std::vector<std::string> read_lines_of_all(const fs::path& folder, const char* extension) {
  std::vector<std::string> lines;
  for (const fs::path& file : std::set<fs::path>(fs::directory_iterator(folder), {})) {
    if (file.extension() == extension) std::ranges::move(read_lines(file), back_inserter(lines));
  }
  return lines;
}

}  // namespace

run_folder::run_folder(const settings& chosen) : owned_(true) {
  std::string name = fs::absolute(fs::temp_directory_path() / "warpwise-check-XXXXXX");
  expect(mkdtemp(name.data()) != nullptr, name);
  path_ = name;
  try {
    expect(append_line(path_ / settings_file, to_line(chosen)), path_);
    expect(append_line(path_ / counters_file, std::string(sizeof(run_counters), '\0')), path_);
    map_counters();
  } catch (const std::system_error&) {
    fs::remove_all(path_);
    throw;
  }
}

run_folder::run_folder(fs::path existing) : path_(std::move(existing)) { map_counters(); }

run_folder::~run_folder() {
  munmap(counters_, sizeof(run_counters));
  std::error_code ignored;
  if (owned_) fs::remove_all(path_, ignored);
}

void run_folder::map_counters() {
  const fs::path file = path_ / counters_file;
  const int descriptor = open(file.c_str(), O_RDWR | O_CLOEXEC);
  expect(descriptor >= 0, file);
  void* mapping = mmap(nullptr, sizeof(run_counters), PROT_READ | PROT_WRITE, MAP_SHARED, descriptor, 0);
  close(descriptor);
  expect(mapping != MAP_FAILED, file);
  counters_ = static_cast<run_counters*>(mapping);
}

settings run_folder::read_settings() const {
  return settings_from_line(read_lines(path_ / settings_file).at(0));
}

std::vector<finding> run_folder::read_findings() const {
  std::vector<finding> findings;
  for (const std::string& line : read_lines(path_ / findings_file))
    findings.push_back(finding_from_line(line));
  for (const std::string& line : read_lines_of_all(path_, findings_extension))
    findings.push_back(finding_from_line(line));
  return findings;
}

std::vector<std::string> run_folder::read_refusals() const { return read_lines(path_ / refusals_file); }

std::vector<std::string> run_folder::read_unchecked() const { return read_lines(path_ / unchecked_file); }

std::vector<std::string> run_folder::read_gaps() const { return read_lines(path_ / gaps_file); }

std::vector<std::string> run_folder::read_failed_calls() const {
  return read_lines(path_ / failed_calls_file);
}

std::vector<int> run_folder::read_targets() const {
  std::vector<int> targets;
  for (const std::string& line : read_lines(path_ / targets_file)) targets.push_back(std::stoi(line));
  return targets;
}

std::vector<std::string> run_folder::read_running() const {
  return read_lines_of_all(path_, running_extension);
}

void run_folder::note_running(const std::vector<std::string>& kernels) const {
  const fs::path draft = path_ / std::to_string(getpid());
  const fs::path note = draft.string() + running_extension;
  // The note is only a courtesy, so it may fail.
  std::error_code ignored;
  for (const std::string& each : kernels) append_line(draft, each);
  kernels.empty() ? static_cast<void>(fs::remove(note, ignored)) : fs::rename(draft, note, ignored);
}

void run_folder::append(const fs::path& file, const std::string& line) const {
  if (!append_line(file, line)) counters_->write_error = errno;
}

void run_folder::add_result(const std::string& file, const std::string& line) const {
  append(path_ / file, line);
  if (!copy_.empty() && fs::exists(copy_)) append(copy_ / file, line);
}

void run_folder::add(const finding& what) const {
  add_result(findings_file, to_line(with_source_text(what)));
}

void run_folder::add_for_now(const std::string& name, const finding& what) const {
  add_result(name + findings_extension, to_line(with_source_text(what)));
}

void run_folder::withdraw(const std::string& name) const {
  std::error_code ignored;
  fs::remove(path_ / (name + findings_extension), ignored);
  if (!copy_.empty()) fs::remove(copy_ / (name + findings_extension), ignored);
}

void run_folder::refuse(const std::string& message) const { add_result(refusals_file, message); }
void run_folder::note_unchecked(const std::string& what) const { append(path_ / unchecked_file, what); }
void run_folder::note_gap(const std::string& what) const { append(path_ / gaps_file, what); }
void run_folder::note_failed_call(const std::string& what) const { append(path_ / failed_calls_file, what); }
void run_folder::note_target(int arch) const { append(path_ / targets_file, std::to_string(arch)); }

}  // namespace checker::report
