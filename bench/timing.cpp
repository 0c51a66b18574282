#include "timing.hpp"

#include <algorithm>
#include <vector>

#include "device.hpp"

namespace bench {

double nanoseconds_per_call(int sets, const timed_call& call) {
  constexpr int least_calls = 12;
  constexpr int warm_up_replays = 3;
  constexpr int timed_replays = 15;
  const int calls = (least_calls + sets - 1) / sets * sets;

  cudaStream_t stream = nullptr;
  cudaGraph_t graph = nullptr;
  cudaGraphExec_t replay = nullptr;
  check(cudaStreamCreate(&stream));
  check(cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal));
  for (int i = 0; i < calls; ++i) call(i % sets, stream);
  check(cudaStreamEndCapture(stream, &graph));
  check(cudaGraphInstantiate(&replay, graph, 0));

  cudaEvent_t start = nullptr;
  cudaEvent_t stop = nullptr;
  check(cudaEventCreate(&start));
  check(cudaEventCreate(&stop));
  for (int i = 0; i < warm_up_replays; ++i) check(cudaGraphLaunch(replay, stream));
  std::vector<float> milliseconds(timed_replays);
  for (float& elapsed : milliseconds) {
    check(cudaEventRecord(start, stream));
    check(cudaGraphLaunch(replay, stream));
    check(cudaEventRecord(stop, stream));
    check(cudaEventSynchronize(stop));
    check(cudaEventElapsedTime(&elapsed, start, stop));
  }

  check(cudaEventDestroy(start));
  check(cudaEventDestroy(stop));
  check(cudaGraphExecDestroy(replay));
  check(cudaGraphDestroy(graph));
  check(cudaStreamDestroy(stream));
  std::sort(milliseconds.begin(), milliseconds.end());
  return milliseconds[timed_replays / 2] * 1e6 / calls;
}

}  // namespace bench
