// What the hooks in checker/python call. It is no part of the released interface.
#include "api/entry.hpp"
#include "device/transfers.hpp"
#include "report/suppressions.hpp"
#include "report/text.hpp"

namespace checker::api {
namespace {

/// Gets a copy of the results while a test runs.
report::run_folder* test_folder = nullptr;

void remember_ptx(const char* cubin, const char* text) {
  run_aside([&](process& p) { p.cubins.remember(cubin, {text}); });
}

void note_unchecked(const char* what) {
  run_aside([&](process& p) { p.folder.note_unchecked(what); });
}

void refuse(const char* message) {
  run_aside([&](process& p) { p.engine.refuse(message); });
}

/// For the host when it stands in for a kernel. Returns the runtime's code.
int copy_in_stream(void* to, const void* from, std::size_t width, const std::size_t* pitches,
                   const std::size_t* counts, std::size_t loops, CUstream on) {
  return run_call({}, false, [&](process& p) {
    device::copy(p, *p.stream_of(on), "a PyTorch operator", {to, {pitches, pitches + loops}},
                 {from, {pitches, pitches + loops}}, {width, {counts, counts + loops}},
                 device::host_waits::unobserved);
  });
}

/// Returns the folder that the test's child processes must be told of.
const char* begin_test() {
  run_aside([&](process& p) {
    p.engine.survives = true;
    test_folder = new report::run_folder(p.folder.read_settings());
    p.folder.copy_results_to(test_folder->path());
  });
  return test_folder->path().c_str();
}

/// Lets the test's kernels finish. Returns its findings and refusals, as text that lasts until the next call.
const char* end_test() {
  static auto* const text = new std::string;
  run_aside([&](process& p) {
    p.engine.recover();
    this_thread.last_runtime_error = 0;
    p.folder.copy_results_to({});
    const std::unique_ptr<report::run_folder> ended(std::exchange(test_folder, nullptr));
    report::outcome result;
    result.settings = ended->read_settings();
    const report::suppressions known(result.settings.suppressions);
    for (const report::finding& each : ended->read_findings()) {
      if (!known.covers(each)) result.add(each);
    }
    for (const std::string& each : ended->read_refusals()) result.refuse(each);
    *text = report::problems_to_text(result);
  });
  return text->c_str();
}

}  // namespace

EXPORT("warpwise_remember_ptx", remember_ptx)
EXPORT("warpwise_note_unchecked", note_unchecked)
EXPORT("warpwise_refuse", refuse)
EXPORT("warpwise_copy_in_stream", copy_in_stream)
EXPORT("warpwise_begin_test", begin_test)
EXPORT("warpwise_end_test", end_test)

}  // namespace checker::api
