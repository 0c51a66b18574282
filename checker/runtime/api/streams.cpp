// Streams, events and host functions.
#include "ptx/errors.hpp"
#include "runtime/state.hpp"

using namespace checker::runtime;

namespace {

constexpr int highest_priority = -5;

operation_ptr end_of(state& s, cudaStream_t handle) {
  const stream_ptr which = s.stream_of(handle);
  stream_set::forbid_capture(which->capturing);
  return which == s.streams.legacy(which->device) ? s.streams.end_of_legacy(*which) : which->last;
}

operation_ptr recorded_by(state& s, cudaEvent_t handle) {
  const event& e = *s.events.at(handle);
  if (e.captured_in) {
    require(!e.captured_in->ended);
    stream_set::forbid_capture(e.captured_in, cudaErrorCapturedEvent);
  }
  return e.recorded;
}

cudaError_t query(state& s, const operation_ptr& op) {
  if (op && !s.driver.poll([&] { return op->done; })) return cudaErrorNotReady;
  s.synchronise(op);
  return cudaSuccess;
}

void expect_plain(const stream& on, unsigned flags) {
  if (flags != 0 && on.capturing)
    throw checker::refusal(
        "external events in a graph are not simulated. Record the event outside the capture");
}

}  // namespace

RUNTIME_ENTRY cudaError_t cudaStreamCreateWithPriority(cudaStream_t* handle, unsigned flags, int priority) {
  return api_call([&](state& s) {
    require(handle != nullptr && (flags & ~cudaStreamNonBlocking) == 0);
    *handle = s.stream_handles.add(
        s.streams.create(s.current_device(), flags, std::clamp(priority, highest_priority, 0)));
  });
}

RUNTIME_ENTRY cudaError_t cudaStreamCreateWithFlags(cudaStream_t* handle, unsigned flags) {
  return cudaStreamCreateWithPriority(handle, flags, 0);
}
RUNTIME_ENTRY cudaError_t cudaStreamCreate(cudaStream_t* handle) {
  return cudaStreamCreateWithPriority(handle, 0, 0);
}

RUNTIME_ENTRY cudaError_t cudaStreamDestroy(cudaStream_t handle) {
  return api_call([&](state& s) { s.stream_handles.remove(handle); });
}

RUNTIME_ENTRY cudaError_t cudaDeviceGetStreamPriorityRange(int* lowest, int* highest) {
  if (lowest != nullptr) *lowest = 0;
  if (highest != nullptr) *highest = highest_priority;
  return cudaSuccess;
}

RUNTIME_ENTRY cudaError_t cudaStreamGetFlags(cudaStream_t handle, unsigned* flags) {
  return api_call([&](state& s) { given(flags) = s.stream_of(handle)->flags; });
}

RUNTIME_ENTRY cudaError_t cudaStreamGetPriority(cudaStream_t handle, int* priority) {
  return api_call([&](state& s) { given(priority) = s.stream_of(handle)->priority; });
}

RUNTIME_ENTRY cudaError_t cudaStreamGetId(cudaStream_t handle, unsigned long long* id) {
  return api_call([&](state& s) { given(id) = s.stream_of(handle)->id; });
}

RUNTIME_ENTRY cudaError_t cudaStreamGetDevice(cudaStream_t handle, int* device) {
  return api_call([&](state& s) { given(device) = s.stream_of(handle)->device; });
}

RUNTIME_ENTRY cudaError_t cudaStreamSetAttribute() { return accept_hint(); }

RUNTIME_ENTRY cudaError_t cudaStreamSynchronize(cudaStream_t handle) {
  return api_call([&](state& s) { s.synchronise(end_of(s, handle)); });
}

RUNTIME_ENTRY cudaError_t cudaStreamQuery(cudaStream_t handle) {
  return api_call([&](state& s) { return query(s, end_of(s, handle)); });
}

RUNTIME_ENTRY cudaError_t cudaStreamWaitEvent(cudaStream_t handle, cudaEvent_t e, unsigned flags) {
  return api_call([&](state& s) {
    const stream_ptr on = s.stream_of(handle);
    expect_plain(*on, flags);
    s.streams.wait_for(on, *s.events.at(e));
  });
}

RUNTIME_ENTRY cudaError_t cudaLaunchHostFunc(cudaStream_t handle, void (*function)(void*), void* data) {
  return api_call([&](state& s) {
    require(function != nullptr);
    const stream_ptr on = s.stream_of(handle);
    s.submit(*on, {on->device, host_call{[=](cudaError_t status) {
                     if (status == cudaSuccess) function(data);
                   }}});
  });
}

RUNTIME_ENTRY cudaError_t cudaStreamAddCallback(cudaStream_t handle,
                                                void (*function)(cudaStream_t, cudaError_t, void*),
                                                void* data) {
  return api_call([&](state& s) {
    require(function != nullptr);
    const stream_ptr on = s.stream_of(handle);
    stream_set::forbid_capture(on->capturing);
    s.submit(*on, {on->device, host_call{[=](cudaError_t status) { function(handle, status, data); }}});
  });
}

RUNTIME_ENTRY cudaError_t cudaEventCreateWithFlags(cudaEvent_t* handle, unsigned flags) {
  return api_call([&](state& s) {
    require(handle != nullptr &&
            (flags & ~(cudaEventBlockingSync | cudaEventDisableTiming | cudaEventInterprocess)) == 0);
    const auto made = std::make_shared<event>();
    made->device = s.current_device();
    made->flags = flags;
    *handle = s.events.add(made);
  });
}

RUNTIME_ENTRY cudaError_t cudaEventCreate(cudaEvent_t* handle) { return cudaEventCreateWithFlags(handle, 0); }

RUNTIME_ENTRY cudaError_t cudaEventDestroy(cudaEvent_t handle) {
  return api_call([&](state& s) { s.events.remove(handle); });
}

RUNTIME_ENTRY cudaError_t cudaEventRecordWithFlags(cudaEvent_t e, cudaStream_t handle, unsigned flags) {
  return api_call([&](state& s) {
    const stream_ptr on = s.stream_of(handle);
    expect_plain(*on, flags);
    s.streams.record(*s.events.at(e), *on);
  });
}

RUNTIME_ENTRY cudaError_t cudaEventRecord(cudaEvent_t e, cudaStream_t handle) {
  return cudaEventRecordWithFlags(e, handle, 0);
}

RUNTIME_ENTRY cudaError_t cudaEventSynchronize(cudaEvent_t handle) {
  return api_call([&](state& s) { s.synchronise(recorded_by(s, handle)); });
}

RUNTIME_ENTRY cudaError_t cudaEventQuery(cudaEvent_t handle) {
  return api_call([&](state& s) { return query(s, recorded_by(s, handle)); });
}

RUNTIME_ENTRY cudaError_t cudaEventElapsedTime(float* milliseconds, cudaEvent_t start, cudaEvent_t end) {
  return api_call([&](state& s) {
    const operation_ptr first = recorded_by(s, start), second = recorded_by(s, end);
    require(first && second &&
                ((s.events.at(start)->flags | s.events.at(end)->flags) & cudaEventDisableTiming) == 0,
            cudaErrorInvalidResourceHandle);
    require(query(s, first) == cudaSuccess && query(s, second) == cudaSuccess, cudaErrorNotReady);
    given(milliseconds) =
        static_cast<float>(static_cast<std::int64_t>(second->finished_at - first->finished_at)) * 1e-6F;
  });
}
RUNTIME_ALIAS(cudaEventElapsedTime_v2, cudaEventElapsedTime)

RUNTIME_PER_THREAD_FORM(cudaStreamGetFlags, _ptsz)
RUNTIME_PER_THREAD_FORM(cudaStreamGetPriority, _ptsz)
RUNTIME_PER_THREAD_FORM(cudaStreamGetId, _ptsz)
RUNTIME_PER_THREAD_FORM(cudaStreamGetDevice, _ptsz)
RUNTIME_PER_THREAD_FORM(cudaStreamSetAttribute, _ptsz)
RUNTIME_PER_THREAD_FORM(cudaStreamSynchronize, _ptsz)
RUNTIME_PER_THREAD_FORM(cudaStreamQuery, _ptsz)
RUNTIME_PER_THREAD_FORM(cudaStreamWaitEvent, _ptsz)
RUNTIME_PER_THREAD_FORM(cudaLaunchHostFunc, _ptsz)
RUNTIME_PER_THREAD_FORM(cudaStreamAddCallback, _ptsz)
RUNTIME_PER_THREAD_FORM(cudaEventRecordWithFlags, _ptsz)
RUNTIME_PER_THREAD_FORM(cudaEventRecord, _ptsz)
