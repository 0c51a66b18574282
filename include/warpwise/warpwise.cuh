// All the primitives. Narrow floats (float_formats.cuh) and ready kernels (kernels.cuh) are apart.
#pragma once

#include <warpwise/async.cuh>
#include <warpwise/collective.cuh>
#include <warpwise/core.cuh>
#include <warpwise/group.cuh>
#include <warpwise/memory.cuh>
#include <warpwise/sync.cuh>
