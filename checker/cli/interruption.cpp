#include "cli/interruption.hpp"

#include <unistd.h>

namespace checker::cli {
namespace {

volatile std::sig_atomic_t current_receiver = 0;
volatile std::sig_atomic_t last_signal = 0;

void pass_on(int signal) {
  last_signal = signal;
  if (current_receiver != 0) kill(current_receiver, signal);
}

/// What our parent ignores, as nohup does, the program should ignore too.
void set_unless_ignored(int signal, void (*handler)(int)) {
  if (std::signal(signal, handler) == SIG_IGN) std::signal(signal, SIG_IGN);
}

}  // namespace

void catch_interruptions(unsigned timeout_seconds) {
  for (const int signal : interrupting_signals) set_unless_ignored(signal, pass_on);
  // A reader that has left, such as head, must not cost the report or the exit status.
  set_unless_ignored(SIGPIPE, [](int) {});
  if (timeout_seconds == 0) return;
  std::signal(timeout_signal, pass_on);
  alarm(timeout_seconds);
}

void stop_catching_interruptions() {
  for (const int signal : interrupting_signals) set_unless_ignored(signal, SIG_DFL);
}

void pass_interruptions_to(pid_t receiver) {
  current_receiver = receiver;
  if (receiver != 0 && last_signal != 0) kill(receiver, last_signal);
}

int interrupting_signal() { return last_signal; }

}  // namespace checker::cli
