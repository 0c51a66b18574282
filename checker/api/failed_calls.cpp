#include "api/failed_calls.hpp"

#include <fmt/core.h>
#include <unistd.h>

#include "api/entry.hpp"
#include "host/returned_value.hpp"
#include "report/kinds.hpp"

namespace checker::api {
namespace {

std::string described(const device::failure& failure) {
  const bool is_driver = this_thread.style.is_driver;
  const std::string name = error_name_of(code_of(failure.cause, is_driver), is_driver);
  return failure.reason.empty() ? name : fmt::format("{}, since {}", name, failure.reason);
}

std::string name_of_unread_launches() { return fmt::format("{}-{}", getpid(), this_thread.unread_launches); }

}  // namespace

void note_failed_call(process& p, std::string_view name, const device::failure& failure) {
  if (name.empty()) return;
  if (name.starts_with("__")) name.remove_prefix(2);
  // The rest is a version, or says which default stream is meant.
  const std::string text = fmt::format("{} returned {}", name.substr(0, name.find('_')), described(failure));
  if (p.failed_calls.insert(text).second) p.folder.note_failed_call(text);
}

void note_failed_launch(process& p, const std::string& kernel, const device::failure& failure,
                        bool returns_error) {
  const host::call_stack stack = host::capture_stack();
  if (returns_error && host::reads_returned_value(stack)) return;
  report::site at;
  at.instruction = report::host_thread;
  at.action = "launches " + kernel;
  // nvcc launches through a host function that has the kernel's name and line.
  at.lines = host::lines_of(stack, [&](const report::source_line& each) {
    return kernel == each.function || kernel.find(each.function + '(') != std::string::npos;
  });
  at.lines.resize(std::min<std::size_t>(at.lines.size(), 1));
  if (this_thread.unread_launches == 0) this_thread.unread_launches = ++p.runs_of_unread_launches;
  p.folder.add_for_now(name_of_unread_launches(),
                       {std::string(report::kind::failed_launch),
                        fmt::format("{} was not run, and the program never reads the error of its launch: {}",
                                    kernel, described(failure)),
                        {at},
                        "mend the launch, and check its result, with cudaGetLastError after <<<>>>",
                        false,
                        p.settings.seed});
}

void note_errors_read() {
  if (this_thread.unread_launches == 0) return;
  run_aside([](process& p) { p.folder.withdraw(name_of_unread_launches()); });
  this_thread.unread_launches = 0;
}

}  // namespace checker::api
