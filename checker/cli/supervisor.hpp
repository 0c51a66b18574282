// A process between the command and a program. It adopts whatever the program leaves running, and lives on for long
// enough to kill them all if the command is killed.
#pragma once

#include <csignal>
#include <filesystem>
#include <optional>
#include <string>
#include <vector>

#include <sys/types.h>

#include "report/run_folder.hpp"

namespace checker::cli {

/// Makes a supervisor kill everything at once.
inline constexpr int abandon_signal = SIGUSR1;

/// Files for what a process prints. They may be the same.
struct held_output {
  std::filesystem::path output;
  std::filesystem::path errors;
};

struct job {
  std::vector<std::string> command;
  /// For a checked program, which is not over until all its processes are.
  const report::run_folder* run = nullptr;
  /// It then has no input either, and signals reach its children too.
  std::optional<held_output> held = std::nullopt;
};

/// The supervisor exits with the program's status. Throws `refusal`.
pid_t start_supervisor(job work);

/// As a shell gives it, from what `waitpid` has stored.
int exit_status_of(int wait_status);

}  // namespace checker::cli
