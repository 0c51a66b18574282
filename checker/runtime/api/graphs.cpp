// Graphs that are captured from streams.
#include "ptx/errors.hpp"
#include "runtime/state.hpp"

using namespace checker::runtime;

namespace {

bool have_same_shape(const graph& a, const graph& b) {
  return std::ranges::equal(a.nodes, b.nodes, [](const graph::node& x, const graph::node& y) {
    return x.work.what.index() == y.work.what.index() && x.previous == y.previous && x.after == y.after;
  });
}

void refuse_nodes_if(bool wanted) {
  if (wanted)
    throw checker::refusal(
        "the nodes of a graph cannot be looked at or edited here. Capture the graph and replay it");
}

}  // namespace

RUNTIME_ENTRY cudaError_t cudaStreamBeginCapture(cudaStream_t on, cudaStreamCaptureMode mode) {
  return api_call([&](state& s) { s.streams.begin_capture(s.stream_of(on), mode); });
}

RUNTIME_ENTRY cudaError_t cudaStreamEndCapture(cudaStream_t on, cudaGraph_t* handle) {
  return api_call([&](state& s) {
    given(handle) = nullptr;
    *handle = s.graphs.add(stream_set::end_capture(*s.stream_of(on)));
  });
}

RUNTIME_ENTRY cudaError_t cudaThreadExchangeStreamCaptureMode(cudaStreamCaptureMode* mode) {
  return api_call([&](state&) { std::swap(given(mode), this_thread.capture_mode); });
}

// The later arguments differ between versions.
RUNTIME_ENTRY cudaError_t cudaStreamGetCaptureInfo(cudaStream_t on, cudaStreamCaptureStatus* status,
                                                   unsigned long long* id, cudaGraph_t* partial,
                                                   const void* dependencies) {
  return api_call([&](state& s) {
    const std::shared_ptr<capture> under_way = s.stream_of(on)->capturing;
    refuse_nodes_if(under_way && (partial != nullptr || dependencies != nullptr));
    given(status) = !under_way           ? cudaStreamCaptureStatusNone
                    : under_way->spoiled ? cudaStreamCaptureStatusInvalidated
                                         : cudaStreamCaptureStatusActive;
    if (under_way && id != nullptr) *id = under_way->id;
  });
}
RUNTIME_ALIAS(cudaStreamGetCaptureInfo_v2, cudaStreamGetCaptureInfo)
RUNTIME_ALIAS(cudaStreamGetCaptureInfo_v2_ptsz, with_per_thread_default<cudaStreamGetCaptureInfo>::call)

RUNTIME_ENTRY cudaError_t cudaStreamIsCapturing(cudaStream_t on, cudaStreamCaptureStatus* status) {
  return cudaStreamGetCaptureInfo(on, status, nullptr, nullptr, nullptr);
}

RUNTIME_ENTRY cudaError_t cudaGraphGetNodes(cudaGraph_t handle, const void* nodes, std::size_t* count) {
  return api_call([&](state& s) {
    refuse_nodes_if(nodes != nullptr);
    given(count) = s.graphs.at(handle)->nodes.size();
  });
}

RUNTIME_ENTRY cudaError_t cudaGraphInstantiate(cudaGraphExec_t* instance, cudaGraph_t handle) {
  return api_call([&](state& s) {
    require(instance != nullptr);
    *instance = s.graph_instances.add(
        std::make_shared<graph_instance>(graph_instance{*s.graphs.at(handle), nullptr}));
  });
}
RUNTIME_ALIAS(cudaGraphInstantiateWithFlags, cudaGraphInstantiate)

RUNTIME_ENTRY cudaError_t cudaGraphExecUpdate(cudaGraphExec_t instance, cudaGraph_t handle,
                                              cudaGraphExecUpdateResultInfo* info) {
  return api_call([&](state& s) {
    graph& current = s.graph_instances.at(instance)->nodes;
    const bool fits = have_same_shape(current, *s.graphs.at(handle));
    given(info) = {fits ? cudaGraphExecUpdateSuccess : cudaGraphExecUpdateErrorTopologyChanged, nullptr,
                   nullptr};
    require(fits, cudaErrorGraphExecUpdateFailure);
    current = *s.graphs.at(handle);
  });
}

RUNTIME_ENTRY cudaError_t cudaGraphLaunch(cudaGraphExec_t instance, cudaStream_t on) {
  return api_call([&](state& s) {
    s.make_room();
    s.streams.launch(*s.graph_instances.at(instance), *s.stream_of(on));
  });
}

RUNTIME_ENTRY cudaError_t cudaGraphUpload() { return accept_hint(); }

RUNTIME_ENTRY cudaError_t cudaGraphDestroy(cudaGraph_t handle) {
  return api_call([&](state& s) { s.graphs.remove(handle); });
}

RUNTIME_ENTRY cudaError_t cudaGraphExecDestroy(cudaGraphExec_t instance) {
  return api_call([&](state& s) { s.graph_instances.remove(instance); });
}

RUNTIME_PER_THREAD_FORM(cudaStreamBeginCapture, _ptsz)
RUNTIME_PER_THREAD_FORM(cudaStreamEndCapture, _ptsz)
RUNTIME_PER_THREAD_FORM(cudaStreamGetCaptureInfo, _ptsz)
RUNTIME_PER_THREAD_FORM(cudaStreamIsCapturing, _ptsz)
RUNTIME_PER_THREAD_FORM(cudaGraphLaunch, _ptsz)
RUNTIME_PER_THREAD_FORM(cudaGraphUpload, _ptsz)
