// Signals and the timeout do not end the command. They stop the program, so that the run still gets its report.
#pragma once

#include <array>
#include <csignal>

#include <sys/types.h>

namespace checker::cli {

inline constexpr int timeout_signal = SIGALRM;
inline constexpr std::array interrupting_signals{SIGINT, SIGTERM, SIGHUP, timeout_signal};

/// A timeout of 0 is none.
void catch_interruptions(unsigned timeout_seconds);

/// For a forked process that is about to become another program.
void stop_catching_interruptions();

/// Passes them on to that process, one that has come already included. 0 is nobody.
void pass_interruptions_to(pid_t receiver);

/// The last that came, or 0.
int interrupting_signal();

}  // namespace checker::cli
