#pragma once

#include <filesystem>
#include <optional>
#include <string>
#include <vector>

#include <sys/types.h>

namespace checker::cli {

/// The file that a shell would run for this name.
std::optional<std::filesystem::path> find_program(const std::string& name);

/// Files for what a process prints. They may be the same.
struct held_output {
  std::filesystem::path output;
  std::filesystem::path errors;
};

/// A running command, which is killed if nobody waits for it.
class process {
 public:
  /// With `held` it also has no input, and signals reach its children too. Throws `refusal` if it cannot start.
  explicit process(std::vector<std::string> command, const std::optional<held_output>& held = std::nullopt);
  process(const process&) = delete;
  process& operator=(const process&) = delete;
  ~process();

  /// Passes on the signals that would end us. Returns its status, or 128 plus the signal that killed it.
  int wait();

 private:
  std::string name_;
  /// 0 once it has ended.
  pid_t id_ = 0;
  bool leads_group_;
};

inline int run_process(std::vector<std::string> command) { return process(std::move(command)).wait(); }

/// Whether such a signal has come.
bool was_interrupted();

}  // namespace checker::cli
