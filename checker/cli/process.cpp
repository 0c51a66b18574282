#include "cli/process.hpp"

#include <csignal>
#include <cstring>
#include <sstream>
#include <utility>

#include <fcntl.h>
#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

#include "ptx/errors.hpp"

namespace checker::cli {
namespace {

volatile std::sig_atomic_t child = 0;
volatile std::sig_atomic_t interrupted = 0;

void pass_on(int signal) {
  interrupted = signal;
  if (child != 0) kill(child, signal);
}

bool is_program(const std::filesystem::path& file) {
  std::error_code ignored;
  return std::filesystem::is_regular_file(file, ignored) && access(file.c_str(), X_OK) == 0;
}

/// Returns 0 or the error.
int spawn(pid_t& started, char* const* words, const std::optional<held_output>& held) {
  if (!held) return posix_spawnp(&started, words[0], nullptr, nullptr, words, environ);
  constexpr int appending = O_WRONLY | O_CREAT | O_APPEND;
  posix_spawn_file_actions_t files;
  posix_spawn_file_actions_init(&files);
  posix_spawn_file_actions_addopen(&files, STDIN_FILENO, "/dev/null", O_RDONLY, 0);
  posix_spawn_file_actions_addopen(&files, STDOUT_FILENO, held->output.c_str(), appending, 0600);
  posix_spawn_file_actions_addopen(&files, STDERR_FILENO, held->errors.c_str(), appending, 0600);
  posix_spawnattr_t own_group;
  posix_spawnattr_init(&own_group);
  posix_spawnattr_setflags(&own_group, POSIX_SPAWN_SETPGROUP);
  const int error = posix_spawnp(&started, words[0], &files, &own_group, words, environ);
  posix_spawnattr_destroy(&own_group);
  posix_spawn_file_actions_destroy(&files);
  return error;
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

process::process(std::vector<std::string> command, const std::optional<held_output>& held)
    : name_(command[0]), leads_group_(held.has_value()) {
  std::vector<char*> words;
  words.reserve(command.size() + 1);
  for (std::string& each : command) words.push_back(each.data());
  words.push_back(nullptr);
  for (const int signal : {SIGINT, SIGTERM, SIGHUP}) {
    if (std::signal(signal, pass_on) == SIG_IGN) std::signal(signal, SIG_IGN);
  }

  if (const int error = spawn(id_, words.data(), held); error != 0)
    throw refusal("cannot start " + name_ + ": " + std::strerror(error));
}

process::~process() {
  if (id_ == 0) return;
  kill(leads_group_ ? -id_ : id_, SIGKILL);
  while (waitpid(id_, nullptr, 0) < 0 && errno == EINTR) continue;
}

int process::wait() {
  const pid_t started = std::exchange(id_, 0);
  child = leads_group_ ? -started : started;
  if (interrupted != 0) kill(child, interrupted);
  int status = 0;
  while (waitpid(started, &status, 0) < 0) {
    if (errno != EINTR) throw refusal("cannot wait for " + name_ + ": " + std::strerror(errno));
  }
  child = 0;
  return WIFSIGNALED(status) ? 128 + WTERMSIG(status) : WEXITSTATUS(status);
}

bool was_interrupted() { return interrupted != 0; }

}  // namespace checker::cli
