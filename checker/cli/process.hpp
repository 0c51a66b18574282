#pragma once

#include "cli/supervisor.hpp"

namespace checker::cli {

/// The file that a shell would run for this name.
std::optional<std::filesystem::path> find_program(const std::string& name);

/// A running command, which is killed with all its children if nobody waits for it.
class process {
 public:
  explicit process(job work) : supervisor_(start_supervisor(std::move(work))) {}
  process(const process&) = delete;
  process& operator=(const process&) = delete;
  ~process();

  /// Passes on interruptions. Returns its status, or 128 plus the signal that killed it.
  int wait();

 private:
  /// 0 once it has ended.
  pid_t supervisor_;
};

}  // namespace checker::cli
