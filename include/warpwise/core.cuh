#pragma once

#include <warpwise/core/assert.cuh>
#include <warpwise/core/bits.cuh>
#include <warpwise/core/options.cuh>
#include <warpwise/core/ordering.cuh>
#include <warpwise/core/target.cuh>
#include <warpwise/core/traits.cuh>
#include <warpwise/core/tuple.cuh>
#include <warpwise/core/vec.cuh>
