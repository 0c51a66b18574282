// Graphs that are captured from streams.
#include "api/entry.hpp"
#include "ptx/errors.hpp"

namespace checker::api::graph_calls {
namespace {

using device::capture_mode;
using device::graph;

/// In the order of both interfaces' numbers.
constexpr std::array capture_modes{capture_mode::global, capture_mode::own_thread, capture_mode::relaxed};

capture_mode mode_numbered(unsigned number) {
  require(number < capture_modes.size());
  return capture_modes[number];
}

bool have_same_shape(const graph& a, const graph& b) {
  return std::ranges::equal(a.nodes, b.nodes, [](const graph::node& x, const graph::node& y) {
    return x.work.what.index() == y.work.what.index() && x.previous == y.previous && x.after == y.after;
  });
}

void refuse_nodes_if(bool wanted) {
  if (wanted)
    throw refusal("the nodes of a graph cannot be looked at or edited here. Capture the graph and replay it");
}

void begin_capture(process& p, CUstream handle, unsigned mode) {
  const device::stream_ptr on = p.stream_of(handle);
  p.streams.begin_capture(on, mode_numbered(mode));
  p.partial_graphs[on->capturing->id] = p.graphs.add(on->capturing->recorded);
}

void end_capture(process& p, CUstream handle, CUgraph* captured) {
  given(captured) = nullptr;
  const device::stream_ptr on = p.stream_of(handle);
  const std::shared_ptr<device::capture> ending = on->capturing;
  try {
    p.streams.end_capture(*on);
  } catch (const device::failure&) {
    if (ending && ending->ended) p.graphs.remove(p.partial_graphs.extract(ending->id).mapped());
    throw;
  }
  *captured = p.partial_graphs.extract(ending->id).mapped();
}

void exchange_capture_mode(process&, unsigned* mode) {
  const capture_mode earlier = std::exchange(this_thread.capture_mode, mode_numbered(given(mode)));
  *mode = std::ranges::find(capture_modes, earlier) - capture_modes.begin();
}

// The later arguments differ between versions.
void get_capture_info(process& p, CUstream on, CUstreamCaptureStatus* status, unsigned long long* id,
                      CUgraph* partial, const void* dependencies) {
  require(!p.streams.would_join_capture(*p.stream_of(on)), error::capture_implicit);
  const std::shared_ptr<device::capture> under_way = p.stream_of(on)->capturing;
  refuse_nodes_if(under_way && dependencies != nullptr);
  given(status) = !under_way           ? CU_STREAM_CAPTURE_STATUS_NONE
                  : under_way->spoiled ? CU_STREAM_CAPTURE_STATUS_INVALIDATED
                                       : CU_STREAM_CAPTURE_STATUS_ACTIVE;
  if (!under_way) return;
  offer(id, under_way->id);
  offer(partial, p.partial_graphs.at(under_way->id));
}

void get_capture_id(process& p, CUstream on, CUstreamCaptureStatus* status, unsigned long long* id) {
  get_capture_info(p, on, status, id, nullptr, nullptr);
}

void is_capturing(process& p, CUstream on, CUstreamCaptureStatus* status) {
  get_capture_id(p, on, status, nullptr);
}

void count_nodes(process& p, CUgraph handle, const void* nodes, std::size_t* count) {
  refuse_nodes_if(nodes != nullptr);
  given(count) = p.graphs.at(handle)->nodes.size();
}

void instantiate_with_flags(process& p, CUgraphExec* instance, CUgraph handle, unsigned long long flags) {
  require(instance != nullptr);
  *instance = p.graph_instances.add(std::make_shared<device::graph_instance>(device::graph_instance{
      *p.graphs.at(handle), nullptr, (flags & CUDA_GRAPH_INSTANTIATE_FLAG_AUTO_FREE_ON_LAUNCH) != 0}));
}

void instantiate(process& p, CUgraphExec* instance, CUgraph handle) {
  instantiate_with_flags(p, instance, handle, 0);
}

void instantiate_with_parameters(process& p, CUgraphExec* instance, CUgraph handle,
                                 CUDA_GRAPH_INSTANTIATE_PARAMS* parameters) {
  given(parameters).hErrNode_out = nullptr;
  parameters->result_out = CUDA_GRAPH_INSTANTIATE_ERROR;
  instantiate_with_flags(p, instance, handle, parameters->flags);
  parameters->result_out = CUDA_GRAPH_INSTANTIATE_SUCCESS;
}

void update(process& p, CUgraphExec instance, CUgraph handle, CUgraphExecUpdateResultInfo* info) {
  graph& current = p.graph_instances.at(instance)->nodes;
  const bool fits = have_same_shape(current, *p.graphs.at(handle));
  given(info) = {fits ? CU_GRAPH_EXEC_UPDATE_SUCCESS : CU_GRAPH_EXEC_UPDATE_ERROR_TOPOLOGY_CHANGED, nullptr,
                 nullptr};
  require(fits, error::graph_update_failed);
  current = *p.graphs.at(handle);
}

void launch(process& p, CUgraphExec instance, CUstream on) {
  p.make_room();
  const device::stream_ptr stream = p.stream_of(on);
  device::stream_set::forbid_capture(stream->capturing);
  // Other threads may make calls during the launch, and destroy its handle.
  const std::shared_ptr<device::graph_instance> launched = p.graph_instances.at(instance);
  device::renew_memory(p, *launched);
  p.streams.launch(*launched, *stream);
}

void destroy(process& p, CUgraph handle) {
  // An event that was recorded in its capture may still point to it.
  p.graphs.at(handle)->user_objects.clear();
  p.graphs.remove(handle);
}

void destroy_instance(process& p, CUgraphExec instance) { p.graph_instances.remove(instance); }

}  // namespace

STREAM_ENTRY("cudaStreamBeginCapture", begin_capture)
STREAM_ENTRY("cudaStreamEndCapture", end_capture)
ENTRY("cudaThreadExchangeStreamCaptureMode", exchange_capture_mode)
STREAM_ENTRY("cudaStreamGetCaptureInfo", get_capture_info)
STREAM_ENTRY("cudaStreamGetCaptureInfo_v2", get_capture_info)
STREAM_ENTRY("cudaStreamGetCaptureInfo_v3", get_capture_info)
STREAM_ENTRY("cudaStreamIsCapturing", is_capturing)
ENTRY("cudaGraphGetNodes", count_nodes)
ENTRY("cudaGraphInstantiate", instantiate_with_flags)
ENTRY("cudaGraphInstantiateWithFlags", instantiate_with_flags)
STREAM_ENTRY("cudaGraphInstantiateWithParams", instantiate_with_parameters)
ENTRY("cudaGraphExecUpdate", update)
STREAM_ENTRY("cudaGraphLaunch", launch)
STREAM_ENTRY("cudaGraphUpload", accept_hint)
ENTRY("cudaGraphDestroy", destroy)
ENTRY("cudaGraphExecDestroy", destroy_instance)
ENTRY("cudaDeviceGraphMemTrim", accept_hint)

STREAM_ENTRY("cuStreamBeginCapture_v2", begin_capture)
STREAM_ENTRY("cuStreamEndCapture", end_capture)
ENTRY("cuThreadExchangeStreamCaptureMode", exchange_capture_mode)
STREAM_ENTRY("cuStreamGetCaptureInfo", get_capture_id)
STREAM_ENTRY("cuStreamGetCaptureInfo_v2", get_capture_info)
STREAM_ENTRY("cuStreamGetCaptureInfo_v3", get_capture_info)
STREAM_ENTRY("cuStreamIsCapturing", is_capturing)
ENTRY("cuGraphGetNodes", count_nodes)
ENTRY("cuGraphInstantiate", instantiate)
ENTRY("cuGraphInstantiate_v2", instantiate)
ENTRY("cuGraphInstantiateWithFlags", instantiate_with_flags)
STREAM_ENTRY("cuGraphInstantiateWithParams", instantiate_with_parameters)
ENTRY("cuGraphExecUpdate_v2", update)
STREAM_ENTRY("cuGraphLaunch", launch)
STREAM_ENTRY("cuGraphUpload", accept_hint)
ENTRY("cuGraphDestroy", destroy)
ENTRY("cuGraphExecDestroy", destroy_instance)
ENTRY("cuDeviceGraphMemTrim", accept_hint)

}  // namespace checker::api::graph_calls
