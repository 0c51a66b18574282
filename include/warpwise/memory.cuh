#pragma once

#include <warpwise/memory/access.cuh>
#include <warpwise/memory/approximate.cuh>
#include <warpwise/memory/atomic.cuh>
#include <warpwise/memory/byteswap.cuh>
#include <warpwise/memory/convert.cuh>
#include <warpwise/memory/copy.cuh>
#include <warpwise/memory/fill.cuh>
#include <warpwise/memory/fragment.cuh>
#include <warpwise/memory/operations.cuh>
#include <warpwise/memory/ordered_key.cuh>
#include <warpwise/memory/partial.cuh>
#include <warpwise/memory/shared.cuh>
