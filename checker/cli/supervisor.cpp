#include "cli/supervisor.hpp"

#include <chrono>
#include <cstring>
#include <fstream>
#include <map>
#include <sstream>
#include <utility>

#include <fcntl.h>
#include <fmt/format.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include "cli/interruption.hpp"
#include "cli/memory_room.hpp"
#include "ptx/errors.hpp"
#include "report/problems.hpp"
#include "report/run_files.hpp"

namespace checker::cli {
namespace {

using namespace std::chrono_literals;
using clock = std::chrono::steady_clock;

/// For a program to print its last words after a timeout.
constexpr auto time_to_end = 2s;
/// A process that was left behind and runs no kernel for this long may be a server, which would never end.
constexpr auto patience = 10s;

sigset_t watched_signals() {
  sigset_t signals;
  sigemptyset(&signals);
  for (const int each : interrupting_signals) sigaddset(&signals, each);
  sigaddset(&signals, SIGCHLD);
  sigaddset(&signals, abandon_signal);
  return signals;
}

std::map<pid_t, std::string> names_of_children() {
  std::map<pid_t, std::string> children;
  for (const auto& entry : std::filesystem::directory_iterator("/proc")) {
    // "id (name) state parent ..."
    std::string line;
    std::getline(std::ifstream(entry.path() / "stat"), line);
    const std::size_t open = line.find('('), close = line.rfind(')');
    if (close == std::string::npos) continue;
    char state = 0;
    pid_t parent = 0;
    std::istringstream(line.substr(close + 1)) >> state >> parent;
    if (parent == getpid()) children[std::stoi(line)] = line.substr(open + 1, close - open - 1);
  }
  return children;
}

void redirect(int descriptor, const std::filesystem::path& file, int flags) {
  if (dup2(open(file.c_str(), flags | O_CLOEXEC, 0600), descriptor) < 0)
    throw refusal("cannot use " + file.string() + ": " + std::strerror(errno));
}

class supervisor {
 public:
  supervisor(job& work, pid_t command) : work_(work), command_(command) {}

  int run(const sigset_t& programs_mask) {
    prctl(PR_SET_CHILD_SUBREAPER, 1);
    prctl(PR_SET_PDEATHSIG, abandon_signal);
    if (getppid() != command_) return report::exit_refused;
    const pid_t self = getpid();
    if (work_.run != nullptr) offer_common_memory();
    program_ = fork();
    if (program_ < 0) fail_to_start();
    if (program_ == 0) become_program(self, programs_mask);
    // Here too, so that the group is there before any signal is sent to it.
    if (work_.held) setpgid(program_, program_);
    // Out of reach of a signal to the command's whole group, which the program's children may have left.
    setpgid(0, 0);

    while (reap() && !status_ && clock::now() < deadline_) take_signal();
    // A compiler may keep a server for its next run.
    if (work_.run == nullptr && !is_stopping_ && status_) return *status_;
    if (!is_stopping_) wait_for_leftovers();
    // The children of those that die become ours.
    for (; reap(); take_signal()) {
      for (const auto& [child, name] : names_of_children()) kill(child, SIGKILL);
    }
    return status_.value_or(report::exit_refused);
  }

 private:
  [[noreturn]] void fail_to_start() const {
    throw refusal("cannot start " + work_.command[0] + ": " + std::strerror(errno));
  }

  /// A file in the run's folder would be written to its disk. If this fails, only a program that shares memory is refused.
  void offer_common_memory() const {
    work_.run->counters().supervisor = getpid();
    const int file = memfd_create(report::common_memory_file, MFD_CLOEXEC);
    std::error_code ignored;
    std::filesystem::create_symlink(fmt::format("/proc/{}/fd/{}", getpid(), file),
                                    work_.run->path() / report::common_memory_file, ignored);
  }

  [[noreturn]] void become_program(pid_t parent, const sigset_t& mask) {
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    if (getppid() != parent) _exit(report::exit_refused);
    if (work_.held) {
      setpgid(0, 0);
      redirect(STDIN_FILENO, "/dev/null", O_RDONLY);
      redirect(STDOUT_FILENO, work_.held->output, O_WRONLY | O_CREAT | O_APPEND);
      redirect(STDERR_FILENO, work_.held->errors, O_WRONLY | O_CREAT | O_APPEND);
    }
    std::vector<char*> words;
    words.reserve(work_.command.size() + 1);
    for (std::string& each : work_.command) words.push_back(each.data());
    words.push_back(nullptr);
    stop_catching_interruptions();
    sigprocmask(SIG_SETMASK, &mask, nullptr);
    execvp(words[0], words.data());
    fail_to_start();
  }

  /// Returns whether any child is left.
  bool reap() {
    for (int status = 0;;) {
      const pid_t ended = waitpid(-1, &status, WNOHANG);
      if (ended <= 0) return ended == 0;
      if (ended == program_ && !status_) status_ = exit_status_of(status);
    }
  }

  void expect_memory() {
    if (work_.run == nullptr || is_out_of_memory_ || !room_.has_run_out()) return;
    is_stopping_ = is_out_of_memory_ = true;
    deadline_ = clock::now();
    work_.run->refuse(
        fmt::format("the run was stopped, since the {} MiB of memory that were free at its start "
                    "had nearly run out. {}",
                    room_.bytes_at_start() >> 20, report::how_to_need_less_memory));
  }

  /// Returns soon if none comes.
  void take_signal() {
    const sigset_t signals = watched_signals();
    const timespec wait{0, std::chrono::nanoseconds(50ms).count()};
    siginfo_t sent{};
    const int signal = sigtimedwait(&signals, &sent, &wait);
    if (signal < 0) expect_memory();
    // The command passes on what is meant for the run.
    if (signal <= 0 || signal == SIGCHLD || (sent.si_pid != command_ && getppid() == command_)) return;
    is_stopping_ = true;
    if (signal == abandon_signal) deadline_ = clock::now();
    if (signal == timeout_signal) deadline_ = std::min(deadline_, clock::now() + time_to_end);
    if (signal != abandon_signal && !status_)
      kill(work_.held ? -program_ : program_, signal == timeout_signal ? SIGTERM : signal);
  }

  void wait_for_leftovers() {
    const report::run_counters& counters = work_.run->counters();
    std::uint64_t signs_of_life = 0;
    for (clock::time_point quiet_since = clock::now(); reap() && !is_stopping_; take_signal()) {
      const std::uint64_t signs = counters.launched + counters.heartbeats;
      if (std::exchange(signs_of_life, signs) != signs) quiet_since = clock::now();
      if (clock::now() - quiet_since > patience) return refuse_leftovers();
    }
  }

  void refuse_leftovers() const {
    std::vector<std::string> names;
    for (const auto& [child, name] : names_of_children())
      names.push_back(fmt::format("{} (process {})", name, child));
    work_.run->refuse(
        fmt::format("the program left {} running, which ran no kernel for {} s and was killed. Make the "
                    "program wait for it or stop it, or start it outside the checked run",
                    fmt::join(names, ", "), patience.count()));
  }

  job& work_;
  const pid_t command_;
  pid_t program_ = 0;
  std::optional<int> status_;
  bool is_stopping_ = false;
  memory_room room_;
  bool is_out_of_memory_ = false;
  /// When the program is killed.
  clock::time_point deadline_ = clock::time_point::max();
};

/// Never returns or throws, since the stack is a copy of the command's, whose objects own its folders.
[[noreturn]] void supervise(job& work, pid_t command, const sigset_t& programs_mask) noexcept try {
  _exit(supervisor(work, command).run(programs_mask));
} catch (const std::exception& problem) {
  if (work.run != nullptr) {
    work.run->refuse(problem.what());
  } else {
    std::fprintf(stderr, "warpwise-check: %s\n", problem.what());
  }
  _exit(report::exit_refused);
}

}  // namespace

pid_t start_supervisor(job work) {
  // If it is ignored, no child can be waited for.
  std::signal(SIGCHLD, SIG_DFL);
  const sigset_t watched = watched_signals();
  sigset_t usual;
  sigprocmask(SIG_BLOCK, &watched, &usual);
  const pid_t command = getpid();
  const pid_t started = fork();
  if (started == 0) supervise(work, command, usual);
  sigprocmask(SIG_SETMASK, &usual, nullptr);
  if (started < 0) throw refusal("cannot start " + work.command[0] + ": " + std::strerror(errno));
  return started;
}

int exit_status_of(int wait_status) {
  return WIFSIGNALED(wait_status) ? 128 + WTERMSIG(wait_status) : WEXITSTATUS(wait_status);
}

}  // namespace checker::cli
