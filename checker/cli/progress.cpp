#include "cli/progress.hpp"

#include <chrono>
#include <condition_variable>

#include <fmt/core.h>
#include <unistd.h>

namespace checker::cli {
namespace {

using namespace std::chrono_literals;

const auto start = std::chrono::steady_clock::now();

// The cursor goes back to the line's start, so that what the program prints next covers it.
void show(std::string_view text) { fmt::print(stderr, "\033[K{}\r", text); }

}  // namespace

progress_line::progress_line(const report::run_counters& counters, int schedule, int schedules) {
  if (isatty(STDERR_FILENO) == 0) return;
  thread_ = std::jthread([&counters, schedule, schedules](const std::stop_token& stop) {
    std::mutex unshared;
    std::unique_lock held(unshared);
    bool shown = false;
    do {
      const auto elapsed = std::chrono::steady_clock::now() - start;
      if (elapsed < 2s) continue;
      show(fmt::format("warpwise-check: {} s, schedule {} of {}, {} of {} kernels and {} blocks done",
                       elapsed / 1s, schedule, schedules, counters.finished.load(), counters.launched.load(),
                       counters.blocks.load()));
      shown = true;
    } while (
        !std::condition_variable_any().wait_for(held, stop, 500ms, [&] { return stop.stop_requested(); }));
    if (shown) show("");
  });
}

}  // namespace checker::cli
