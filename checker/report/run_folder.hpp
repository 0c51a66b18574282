#pragma once

#include <atomic>
#include <filesystem>
#include <string>
#include <vector>

#include "report/finding.hpp"
#include "report/settings.hpp"

namespace checker::report {

/// Shared by all processes, so that a kernel that one of them never finished is noticed however it ended.
struct run_counters {
  std::atomic<std::uint64_t> launched;
  std::atomic<std::uint64_t> finished;
  /// Those of the finished that never started, because their device had failed.
  std::atomic<std::uint64_t> dropped;
  std::atomic<std::uint64_t> checked;
  /// Grows for as long as a kernel runs.
  std::atomic<std::uint64_t> heartbeats;
  /// The experiment that --force names has changed an access, or held back a thread.
  std::atomic<bool> has_forced;
  /// The error number of a write to the folder that failed, or 0. It needs no room on the disk.
  std::atomic<int> write_error;
  /// All of the program's processes descend from this one.
  std::atomic<int> supervisor;
};

/// One run's settings and results. Throws std::runtime_error if a file cannot be used.
class run_folder {
 public:
  /// Makes a folder, which lasts as long as this object.
  explicit run_folder(const settings& chosen);
  /// Opens the command's folder.
  explicit run_folder(std::filesystem::path existing);
  run_folder(const run_folder&) = delete;
  run_folder& operator=(const run_folder&) = delete;
  ~run_folder();

  const std::filesystem::path& path() const { return path_; }
  run_counters& counters() const { return *counters_; }

  settings read_settings() const;
  std::vector<finding> read_findings() const;
  std::vector<std::string> read_refusals() const;
  std::vector<std::string> read_unchecked() const;
  std::vector<std::string> read_gaps() const;
  std::vector<std::string> read_failed_calls() const;
  std::vector<int> read_targets() const;
  std::vector<std::string> read_running() const;

  void add(const finding& what) const;
  /// Adds a finding that counts unless `withdraw` is called with the same name, however the process ends.
  void add_for_now(const std::string& name, const finding& what) const;
  void withdraw(const std::string& name) const;
  void refuse(const std::string& message) const;
  void note_unchecked(const std::string& what) const;
  void note_gap(const std::string& what) const;
  void note_failed_call(const std::string& what) const;
  void note_target(int arch) const;
  /// Replaces this process's last word on where its kernels are. It may be killed at any time, and get no other.
  void note_running(const std::vector<std::string>& kernels) const;

  /// Findings and refusals then also go to that folder, for as long as it exists. Empty for none.
  void copy_results_to(std::filesystem::path other) { copy_ = std::move(other); }

 private:
  void map_counters();
  /// It never throws: a failure goes to `run_counters::write_error`.
  void append(const std::filesystem::path& file, const std::string& line) const;
  void add_result(const std::string& file, const std::string& line) const;

  std::filesystem::path path_;
  std::filesystem::path copy_;
  bool owned_ = false;
  run_counters* counters_ = nullptr;
};

}  // namespace checker::report
