// Tiles in shared memory, and what moves them to and from tensors and the tensor cores' registers. For NVIDIA GPUs.
#pragma once

#include <warpwise/tile/change_map.cuh>
#include <warpwise/tile/cluster_pipeline.cuh>
#include <warpwise/tile/copy_tile.cuh>
#include <warpwise/tile/matrices.cuh>
#include <warpwise/tile/multiply.cuh>
#include <warpwise/tile/registers.cuh>
#include <warpwise/tile/stream.cuh>
#include <warpwise/warpwise.cuh>

#if WARPWISE_HAS_STANDARD_HEADERS
#include <warpwise/tile/make_map.cuh>
#endif
