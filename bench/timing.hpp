#pragma once

#include <functional>

#include <cuda_runtime.h>

namespace bench {

/// Queues one call of an implementation on input set `set`.
using timed_call = std::function<void(int set, cudaStream_t stream)>;

/// The median time of a call, from CUDA events round replays of a graph that goes through all sets in turn.
double nanoseconds_per_call(int sets, const timed_call& call);

}  // namespace bench
