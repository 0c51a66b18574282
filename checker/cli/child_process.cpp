#include "cli/child_process.hpp"

#include <sstream>
#include <utility>

#include <sys/wait.h>
#include <unistd.h>

#include "cli/interruption.hpp"

namespace checker::cli {
namespace {

bool is_program(const std::filesystem::path& file) {
  std::error_code ignored;
  return std::filesystem::is_regular_file(file, ignored) && access(file.c_str(), X_OK) == 0;
}

int wait_for(pid_t child) {
  int status = 0;
  while (waitpid(child, &status, 0) < 0 && errno == EINTR) continue;
  return exit_status_of(status);
}

}  // namespace

std::optional<std::filesystem::path> find_program(const std::string& name) {
  if (name.find('/') != std::string::npos) return is_program(name) ? std::optional(name) : std::nullopt;
  const char* path = std::getenv("PATH");
  std::istringstream folders(path != nullptr ? path : "/usr/bin:/bin");
  for (std::string folder; std::getline(folders, folder, ':');) {
    if (auto file = std::filesystem::path(folder) / name; is_program(file)) return file;
  }
  return std::nullopt;
}

child_process::~child_process() {
  if (supervisor_ == 0) return;
  kill(supervisor_, abandon_signal);
  wait_for(supervisor_);
}

int child_process::wait() {
  pass_interruptions_to(supervisor_);
  const int status = wait_for(std::exchange(supervisor_, 0));
  pass_interruptions_to(0);
  return status;
}

}  // namespace checker::cli
