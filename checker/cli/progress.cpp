#include "cli/progress.hpp"

#include <algorithm>
#include <chrono>
#include <condition_variable>

#include <fmt/core.h>
#include <unistd.h>

namespace checker::cli {
namespace {

using namespace std::chrono_literals;

const auto start = std::chrono::steady_clock::now();

/// The cursor is put back, so that what the program prints next covers the text. The terminal is told not to wrap it.
void show(std::string text) {
  std::ranges::replace_if(text, [](unsigned char each) { return std::iscntrl(each) != 0; }, ' ');
  fmt::print(stderr, "\0337\033[?7l\033[K{}\033[?7h\0338", text);
}

std::string progress_text(const report::run_folder& folder) {
  const report::run_counters& counters = folder.counters();
  const std::vector<std::string> running = folder.read_running();
  return fmt::format("{} of {} kernels done; {}", counters.finished.load(), counters.launched.load(),
                     running.empty() ? "none is running" : running.front());
}

}  // namespace

progress_line::progress_line(const report::run_folder& folder, int schedule, int schedules) {
  if (isatty(STDERR_FILENO) == 0) return;
  thread_ = std::jthread([&folder, schedule, schedules](const std::stop_token& stop) {
    std::mutex unshared;
    std::unique_lock held(unshared);
    bool shown = false;
    do {
      const auto elapsed = std::chrono::steady_clock::now() - start;
      if (elapsed < 2s) continue;
      const std::string which = schedules > 1 ? fmt::format("schedule {} of {}, ", schedule, schedules) : "";
      show(fmt::format("warpwise-check: {} s, {}{}", elapsed / 1s, which, progress_text(folder)));
      shown = true;
    } while (
        !std::condition_variable_any().wait_for(held, stop, 500ms, [&] { return stop.stop_requested(); }));
    if (shown) show("");
  });
}

}  // namespace checker::cli
