#include "host/command_output.hpp"

#include <array>

#include <fcntl.h>
#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

namespace checker::host {

std::string output_of(std::vector<std::string> command) {
  std::vector<char*> words;
  words.reserve(command.size() + 1);
  for (std::string& each : command) words.push_back(each.data());
  words.push_back(nullptr);
  std::array<int, 2> ends{};
  if (pipe2(ends.data(), O_CLOEXEC) != 0) return "";
  posix_spawn_file_actions_t files;
  posix_spawn_file_actions_init(&files);
  posix_spawn_file_actions_adddup2(&files, ends[1], STDOUT_FILENO);
  posix_spawn_file_actions_adddup2(&files, ends[1], STDERR_FILENO);
  pid_t child = 0;
  // An empty environment keeps it from asking a server for debug information.
  const bool started = posix_spawnp(&child, words[0], &files, nullptr, words.data(), &words.back()) == 0;
  posix_spawn_file_actions_destroy(&files);
  close(ends[1]);
  std::string text;
  std::array<char, 4096> buffer{};
  for (ssize_t count = 0; (count = TEMP_FAILURE_RETRY(read(ends[0], buffer.data(), buffer.size()))) > 0;)
    text.append(buffer.data(), count);
  close(ends[0]);
  if (started) TEMP_FAILURE_RETRY(waitpid(child, nullptr, 0));
  return text;
}

}  // namespace checker::host
