#include "cli/schedules.hpp"

#include <algorithm>
#include <cstring>
#include <deque>
#include <fstream>
#include <iostream>

#include <fmt/core.h>
#include <sys/stat.h>
#include <unistd.h>

#include "cli/caches.hpp"
#include "cli/child_process.hpp"
#include "cli/interruption.hpp"
#include "cli/progress.hpp"
#include "report/run_files.hpp"
#include "report/run_folder.hpp"

namespace checker::cli {
namespace {

bool output_and_errors_share_a_file() {
  struct stat output{};
  struct stat errors{};
  return fstat(STDOUT_FILENO, &output) == 0 && fstat(STDERR_FILENO, &errors) == 0 &&
         output.st_dev == errors.st_dev && output.st_ino == errors.st_ino;
}

/// One file for both keeps their order where the user would see it.
held_output files_in(const std::filesystem::path& folder) {
  return {folder / "output", folder / (output_and_errors_share_a_file() ? "output" : "errors")};
}

void print_file(const std::filesystem::path& file, std::ostream& to) {
  std::ifstream text(file, std::ios::binary);
  // Copying nothing would mark the stream as failed.
  if (text.peek() != EOF) to << text.rdbuf() << std::flush;
}

void gather(const report::run_folder& folder, report::outcome& result) {
  const std::vector<report::finding> findings = folder.read_findings();
  for (const report::finding& each : findings) result.add(each);
  for (const std::string& each : folder.read_refusals()) result.refuse(each);
  for (const std::string& each : folder.read_unchecked()) result.unchecked.insert(each);
  for (const std::string& each : folder.read_gaps()) result.gaps.insert(each);
  for (const std::string& each : folder.read_failed_calls()) result.failed_calls.insert(each);
  for (const int each : folder.read_targets()) result.ptx_targets.insert(each);
  const report::run_counters& counters = folder.counters();
  if (counters.write_error != 0) {
    result.refuse(
        fmt::format("results were lost, since {} could not be written to: {}. Make room there, or "
                    "name another folder in TMPDIR",
                    folder.path().parent_path().string(), std::strerror(counters.write_error)));
  }
  if (counters.dropped != 0) {
    result.gaps.insert(fmt::format(
        "{} of the launched kernels, which never ran since an earlier one had failed their device",
        counters.dropped.load()));
  }
  result.kernels += counters.finished - counters.dropped;
  result.launched_kernels += counters.launched;
  result.has_forced = result.has_forced || counters.has_forced;
  result.checked_kernels += counters.checked;
  if (interrupting_signal() != 0) {
    result.running_kernels = folder.read_running();
  } else if (counters.finished != counters.launched && result.program_status == 0 &&
             result.refusals.empty() && std::ranges::none_of(findings, &report::finding::fatal)) {
    result.refuse(fmt::format(
        "a process ended before {} of its kernels had run. Call cudaDeviceSynchronize before it ends",
        counters.launched - counters.finished));
  }
}

child_process start_program(const std::vector<std::string>& command, const report::settings& settings,
                            const report::run_folder& folder, const std::optional<held_output>& held) {
  divert_caches(settings, folder.path());
  setenv(report::folder_variable, folder.path().c_str(), 1);
  return child_process({command, &folder, held});
}

/// One run of the program. If it is destroyed before `finish`, it is killed and leaves no word.
class schedule {
 public:
  /// If it is early, an earlier one is still running, and so its output is held back.
  schedule(const std::vector<std::string>& command, const report::settings& settings, bool is_early)
      : folder_(settings),
        held_(is_early ? std::optional(files_in(folder_.path())) : std::nullopt),
        program_(start_program(command, settings, folder_, held_)) {}

  void finish(int schedules, report::outcome& result) {
    {
      const progress_line progress(folder_, ++result.schedules, schedules);
      result.program_status = program_.wait();
    }
    if (held_) print_file(held_->output, std::cout);
    if (held_ && held_->errors != held_->output) print_file(held_->errors, std::cerr);
    gather(folder_, result);
  }

 private:
  report::run_folder folder_;
  std::optional<held_output> held_;
  child_process program_;
};

}  // namespace

quiet_run run_quietly(const std::vector<std::string>& command, const report::settings& settings,
                      const std::string& name) {
  const report::run_folder folder(settings);
  quiet_run run{{}, std::filesystem::path(settings.scratch_folder) / name};
  std::filesystem::remove(run.output);
  run.result.program_status =
      start_program(command, settings, folder, held_output{run.output, folder.path() / "errors"}).wait();
  gather(folder, run.result);
  return run;
}

void run_schedules(const std::vector<std::string>& command, const options& chosen, report::outcome& result) {
  const int at_once = chosen.overlaps_schedules ? std::min(chosen.settings.jobs, chosen.schedules) : 1;
  report::settings next = result.settings;
  next.jobs /= at_once;
  std::deque<schedule> running;
  // A schedule that fails is the one to look at.
  while (result.schedules < chosen.schedules && result.program_status == 0 && result.refusals.empty() &&
         interrupting_signal() == 0) {
    for (; std::ssize(running) < std::min(at_once, chosen.schedules - result.schedules); ++next.seed)
      running.emplace_back(command, next, !running.empty());
    running.front().finish(chosen.schedules, result);
    running.pop_front();
  }
}

}  // namespace checker::cli
