#include "report/run_folder.hpp"

#include <algorithm>
#include <fstream>
#include <system_error>

#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

#include "report/json.hpp"
#include "report/run_files.hpp"

namespace checker::report {
namespace {

namespace fs = std::filesystem;

constexpr const char* settings_file = "settings";
constexpr const char* findings_file = "findings";
constexpr const char* unchecked_file = "unchecked";
constexpr const char* running_extension = ".running";
constexpr const char* counters_file = "counters";

void expect(bool succeeded, const fs::path& file) {
  if (!succeeded) throw std::system_error(errno, std::generic_category(), "cannot use " + file.string());
}

/// One write, so that the lines of several processes do not mix.
void append_line(const fs::path& file, std::string line) {
  std::ranges::replace(line, '\n', ' ');
  line += '\n';
  const int descriptor = open(file.c_str(), O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC, 0600);
  expect(descriptor >= 0, file);
  const bool whole = write(descriptor, line.data(), line.size()) == static_cast<ssize_t>(line.size());
  close(descriptor);
  expect(whole, file);
}

std::vector<std::string> read_lines(const fs::path& file) {
  std::vector<std::string> lines;
  std::ifstream in(file);
  for (std::string line; std::getline(in, line);) lines.push_back(line);
  return lines;
}

}  // namespace

run_folder::run_folder(const settings& chosen) : owned_(true) {
  std::string name = fs::absolute(fs::temp_directory_path() / "warpwise-check-XXXXXX");
  expect(mkdtemp(name.data()) != nullptr, name);
  path_ = name;
  append_line(path_ / settings_file, to_line(chosen));
  std::ofstream(path_ / counters_file) << std::string(sizeof(run_counters), '\0');
  map_counters();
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
  return findings;
}

std::vector<std::string> run_folder::read_refusals() const { return read_lines(path_ / refusals_file); }

std::vector<std::string> run_folder::read_unchecked() const { return read_lines(path_ / unchecked_file); }

std::vector<std::string> run_folder::read_running() const {
  std::vector<std::string> kernels;
  for (const fs::path& file : fs::directory_iterator(path_)) {
    if (file.extension() == running_extension) std::ranges::move(read_lines(file), back_inserter(kernels));
  }
  return kernels;
}

void run_folder::note_running(const std::vector<std::string>& kernels) const {
  const fs::path draft = path_ / std::to_string(getpid());
  const fs::path note = draft.string() + running_extension;
  if (kernels.empty()) {
    fs::remove(note);
    return;
  }
  for (const std::string& each : kernels) append_line(draft, each);
  fs::rename(draft, note);
}

void run_folder::add_result(const char* file, const std::string& line) const {
  append_line(path_ / file, line);
  if (!copy_.empty() && fs::exists(copy_)) append_line(copy_ / file, line);
}

void run_folder::add(const finding& what) const { add_result(findings_file, to_line(what)); }
void run_folder::refuse(const std::string& message) const { add_result(refusals_file, message); }
void run_folder::note_unchecked(const std::string& what) const { append_line(path_ / unchecked_file, what); }

}  // namespace checker::report
