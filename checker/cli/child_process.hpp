#pragma once

#include "cli/supervisor.hpp"

namespace checker::cli {

/// The file that a shell would run for this name.
std::optional<std::filesystem::path> find_program(const std::string& name);

/// A running command, which is killed with all its children if nobody waits for it.
class child_process {
 public:
  explicit child_process(job work) : supervisor_(start_supervisor(std::move(work))) {}
  child_process(const child_process&) = delete;
  child_process& operator=(const child_process&) = delete;
  ~child_process();

  /// Passes on interruptions. Returns its status, or 128 plus the signal that killed it.
  int wait();

 private:
  /// 0 once it has ended.
  pid_t supervisor_;
};

}  // namespace checker::cli
