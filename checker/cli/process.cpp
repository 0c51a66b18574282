#include "cli/process.hpp"

#include <csignal>
#include <cstring>
#include <sstream>

#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

#include "ptx/errors.hpp"

namespace checker::cli {
namespace {

volatile std::sig_atomic_t child = 0;
volatile std::sig_atomic_t interrupted = 0;

void pass_on(int signal) {
  interrupted = 1;
  if (child != 0) kill(child, signal);
}

bool is_program(const std::filesystem::path& file) {
  std::error_code ignored;
  return std::filesystem::is_regular_file(file, ignored) && access(file.c_str(), X_OK) == 0;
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

int run_process(std::vector<std::string> command) {
  std::vector<char*> words;
  words.reserve(command.size() + 1);
  for (std::string& each : command) words.push_back(each.data());
  words.push_back(nullptr);
  for (const int signal : {SIGINT, SIGTERM, SIGHUP}) {
    if (std::signal(signal, pass_on) == SIG_IGN) std::signal(signal, SIG_IGN);
  }

  pid_t started = 0;
  if (const int error = posix_spawnp(&started, words[0], nullptr, nullptr, words.data(), environ);
      error != 0) {
    throw refusal("cannot start " + command[0] + ": " + std::strerror(error));
  }
  child = started;
  int status = 0;
  while (waitpid(started, &status, 0) < 0) {
    if (errno != EINTR) throw refusal("cannot wait for " + command[0] + ": " + std::strerror(errno));
  }
  child = 0;
  return WIFSIGNALED(status) ? 128 + WTERMSIG(status) : WEXITSTATUS(status);
}

bool was_interrupted() { return interrupted != 0; }

}  // namespace checker::cli
