#include "api/entry.hpp"
#include "device/processes/ipc_events.hpp"
#include "ptx/errors.hpp"

namespace checker::api::event_calls {
namespace {

device::operation_ptr recorded_by(process& p, CUevent handle) {
  device::event& e = *p.events.at(handle);
  device::fetch_recording(p, e);
  if (e.captured_in) {
    require(!e.captured_in->ended);
    device::stream_set::forbid_capture(e.captured_in, error::captured_event);
  }
  return e.recorded;
}

device::stream_ptr plain_stream(process& p, CUstream handle, unsigned flags) {
  device::stream_ptr on = p.stream_of(handle);
  if (flags != 0 && on->capturing)
    throw refusal("external events in a graph are not simulated. Record the event outside the capture");
  return on;
}

void create_with_flags(process& p, CUevent* handle, unsigned flags) {
  require(handle != nullptr &&
          (flags & ~(CU_EVENT_BLOCKING_SYNC | CU_EVENT_DISABLE_TIMING | CU_EVENT_INTERPROCESS)) == 0);
  require((flags & CU_EVENT_INTERPROCESS) == 0 || (flags & CU_EVENT_DISABLE_TIMING) != 0);
  const auto made = std::make_shared<device::event>();
  made->device = p.current_device();
  made->is_timed = (flags & CU_EVENT_DISABLE_TIMING) == 0;
  made->is_for_processes = (flags & CU_EVENT_INTERPROCESS) != 0;
  *handle = p.events.add(made);
}

void create(process& p, CUevent* handle) { create_with_flags(p, handle, 0); }
void destroy(process& p, CUevent handle) { p.events.remove(handle); }

void record_with_flags(process& p, CUevent e, CUstream handle, unsigned flags) {
  const device::stream_ptr on = plain_stream(p, handle, flags);
  p.streams.record(*p.events.at(e), *on);
  device::share_recording(p, *p.events.at(e));
}

void record(process& p, CUevent e, CUstream on) { record_with_flags(p, e, on, 0); }

void wait_in_stream(process& p, CUstream handle, CUevent e, unsigned flags) {
  const device::stream_ptr on = plain_stream(p, handle, flags);
  device::fetch_recording(p, *p.events.at(e));
  p.streams.wait_for(on, *p.events.at(e));
}

void synchronise(process& p, CUevent e) { p.synchronise(recorded_by(p, e)); }
error query(process& p, CUevent e) { return p.query(recorded_by(p, e)) ? error::none : error::not_ready; }

void elapsed_time(process& p, float* milliseconds, CUevent start, CUevent end) {
  const device::operation_ptr first = recorded_by(p, start), second = recorded_by(p, end);
  require(first && second && p.events.at(start)->is_timed && p.events.at(end)->is_timed,
          error::invalid_handle);
  require(p.is_done_soon(first) && p.is_done_soon(second), error::not_ready);
  given(milliseconds) =
      static_cast<float>(static_cast<std::int64_t>(second->finished_at - first->finished_at)) * 1e-6F;
}

}  // namespace

ENTRY("cudaEventCreate", create)
ENTRY("cudaEventCreateWithFlags", create_with_flags)
ENTRY("cudaEventDestroy", destroy)
STREAM_ENTRY("cudaEventRecord", record)
STREAM_ENTRY("cudaEventRecordWithFlags", record_with_flags)
STREAM_ENTRY("cudaStreamWaitEvent", wait_in_stream)
ENTRY("cudaEventSynchronize", synchronise)
ENTRY("cudaEventQuery", query)
ENTRY("cudaEventElapsedTime", elapsed_time)
ENTRY("cudaEventElapsedTime_v2", elapsed_time)

ENTRY("cuEventCreate", create_with_flags)
ENTRY("cuEventDestroy_v2", destroy)
STREAM_ENTRY("cuEventRecord", record)
STREAM_ENTRY("cuEventRecordWithFlags", record_with_flags)
STREAM_ENTRY("cuStreamWaitEvent", wait_in_stream)
ENTRY("cuEventSynchronize", synchronise)
ENTRY("cuEventQuery", query)
ENTRY("cuEventElapsedTime", elapsed_time)
ENTRY("cuEventElapsedTime_v2", elapsed_time)

}  // namespace checker::api::event_calls
