// What the hooks in checker/python call. It is no part of the released interface.
#include "analysis/analyser.hpp"
#include "api/entry.hpp"
#include "device/pool_allocators.hpp"
#include "device/unwritten_marks.hpp"
#include "host/python_lines.hpp"
#include "report/suppressions.hpp"
#include "report/text.hpp"

namespace checker::api {
namespace {

/// Gets a copy of the results while a test runs.
report::run_folder* test_folder = nullptr;

void keep_ptx(const char* cubin, const char* text, int lasts) {
  using lifetime = ptx::kept_ptx::lifetime;
  run_aside([&](process& p) {
    p.kept_ptx.keep(ptx::bytes_of_cubin(cubin), {text},
                    lasts != 0 ? lifetime::later_runs : lifetime::this_run);
  });
}

/// For a tensor that is allocated outside a capture, but in the pool of a graph that will use it.
void note_graphs_tensor(const void* start, std::size_t bytes) {
  run_aside([&](process& p) {
    device::add_piece(p, std::bit_cast<machine::u64>(start), bytes, "a tensor", true, false);
  });
}

void note_unchecked(const char* what) {
  run_aside([&](process& p) { p.folder.note_unchecked(what); });
}

void refuse(const char* message) {
  run_aside([&](process& p) { p.engine.refuse(message); });
}

/// Where a tensor's elements are, as `Layout` in checker/python has it.
struct tensor_layout {
  std::size_t width;
  std::size_t loops;
  const std::size_t* pitches;
  const std::size_t* counts;

  device::pitched from(const void* start) const { return {start, {pitches, pitches + loops}}; }
  device::box size() const { return {width, {counts, counts + loops}}; }
};

/// For the host when it stands in for a kernel. `marks` may say which of the host's bytes are to be unwritten. Returns the runtime's code.
int copy_in_stream(void* to, std::byte* from, const tensor_layout* layout, const std::uint8_t* marks,
                   CUstream on) {
  return run_call("cudaMemcpyAsync", [&](process& p) {
    device::pitched source = layout->from(from);
    source.has_unwritten = marks != nullptr;
    if (marks != nullptr) device::plant_unwritten(layout->from(to), layout->size(), from, marks);
    device::copy(p, *p.stream_of(on), "a PyTorch operator", layout->from(to), source, layout->size(),
                 device::host_waits::unobserved);
  });
}

int find_unwritten(const void* start, const tensor_layout* layout, std::uint8_t* marks) {
  bool has_any = false;
  run_aside(
      [&](process& p) { has_any = device::find_unwritten(p, layout->from(start), layout->size(), marks); });
  return has_any ? 1 : 0;
}

/// Adds a step to the graph that the stream is capturing. Each launch of the graph calls `replay` on the launching thread,
/// with a stream that stands for the step's place in the graph.
int capture_step(CUstream on, void (*replay)(std::size_t step, CUstream), std::size_t step) {
  return run_call("cudaLaunchKernel", [&](process& p) {
    const auto submit = [&p, replay, step](const device::stream_ptr& place) {
      CUstream handle = p.stream_handles.add(place);
      const call_style style = this_thread.style;
      p.engine.lock.unlock();
      replay(step, handle);
      p.engine.lock.lock();
      this_thread.style = style;
      p.stream_handles.remove(handle);
    };
    const device::stream_ptr capturing = p.stream_of(on);
    require(capturing->capturing != nullptr, error::illegal_state);
    p.submit(*capturing, {capturing->device(), device::replayed_call{submit}});
  });
}

void read_lines_by(int signal, int descriptor, const char* const* installed, std::size_t count) {
  host::start_reading_python(signal, descriptor, {installed, installed + count});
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
    for (const report::finding& each : ended->read_findings()) result.add(each);
    result.sort_out(report::suppressions(result.settings.suppressions));
    for (const std::string& each : ended->read_refusals()) result.refuse(each);
    *text = report::findings_to_text(result) + report::refusals_to_text(result);
  });
  return text->c_str();
}

}  // namespace

EXPORT("warpwise_keep_ptx", keep_ptx)
EXPORT("warpwise_note_graphs_tensor", note_graphs_tensor)
EXPORT("warpwise_note_unchecked", note_unchecked)
EXPORT("warpwise_refuse", refuse)
EXPORT("warpwise_copy_in_stream", copy_in_stream)
EXPORT("warpwise_capture_step", capture_step)
EXPORT("warpwise_find_unwritten", find_unwritten)
EXPORT("warpwise_read_lines_by", read_lines_by)
EXPORT("warpwise_stop_reading_lines", host::stop_reading_python)
EXPORT("warpwise_begin_test", begin_test)
EXPORT("warpwise_end_test", end_test)

}  // namespace checker::api
