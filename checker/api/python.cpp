// What the hooks in checker/python call. It is no part of the released interface.
#include "analysis/analyser.hpp"
#include "api/entry.hpp"
#include "device/transfers.hpp"
#include "host/python_lines.hpp"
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
  return run_call("cudaMemcpyAsync", [&](process& p) {
    device::copy(p, *p.stream_of(on), "a PyTorch operator", {to, {pitches, pitches + loops}},
                 {from, {pitches, pitches + loops}}, {width, {counts, counts + loops}},
                 device::host_waits::unobserved);
  });
}

void read_lines_by(int signal, int descriptor, const char* const* installed, std::size_t count) {
  host::start_reading_python(signal, descriptor, {installed, installed + count});
}

/// PyTorch's `Allocator::allocate`, as the compiler passes its result and `this`.
using tensor_allocation = void*(void* result, void* allocator, std::size_t bytes);
tensor_allocation* allocate_tensor = nullptr;
constinit thread_local std::size_t bytes_of_new_tensor = 0;

/// Takes its place, to leave a gap after each tensor. It must not be Python, since PyTorch's exceptions pass through it.
void* allocate_tensor_with_gap(void* result, void* allocator, std::size_t bytes) {
  bytes_of_new_tensor = bytes;
  return allocate_tensor(result, allocator, bytes + (bytes != 0 ? machine::pool_gap_bytes : 0));
}

tensor_allocation* add_gaps_to(tensor_allocation* original) {
  allocate_tensor = original;
  return allocate_tensor_with_gap;
}

/// Of the allocation that the calling thread is in, or 0 if it has not come through the above.
std::size_t take_bytes_of_new_tensor() { return std::exchange(bytes_of_new_tensor, 0); }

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
    p.engine.watch.take_last_look();
    p.engine.recover();
    // The next test must not be blamed for a race with this one's work.
    for (int device = 0; device < p.model.devices; ++device) p.synchronise(p.after_all_on(device));
    if (p.engine.checks) p.engine.checks->close_findings();
    this_thread.last_runtime_error = 0;
    this_thread.unread_launches = 0;
    p.folder.copy_results_to({});
    const std::unique_ptr<report::run_folder> ended(std::exchange(test_folder, nullptr));
    report::outcome result;
    result.settings = ended->read_settings();
    const report::suppressions known(result.settings.suppressions);
    for (const report::finding& each : ended->read_findings()) {
      if (!known.covers(each)) result.add(each);
    }
    for (const std::string& each : ended->read_refusals()) result.refuse(each);
    *text = report::findings_to_text(result) + report::refusals_to_text(result);
  });
  return text->c_str();
}

}  // namespace

EXPORT("warpwise_remember_ptx", remember_ptx)
EXPORT("warpwise_note_unchecked", note_unchecked)
EXPORT("warpwise_refuse", refuse)
EXPORT("warpwise_copy_in_stream", copy_in_stream)
EXPORT("warpwise_read_lines_by", read_lines_by)
EXPORT("warpwise_stop_reading_lines", host::stop_reading_python)
EXPORT("warpwise_add_gaps_to", add_gaps_to)
EXPORT("warpwise_take_bytes_of_new_tensor", take_bytes_of_new_tensor)
EXPORT("warpwise_begin_test", begin_test)
EXPORT("warpwise_end_test", end_test)

}  // namespace checker::api
