#pragma once

#include <warpwise/sync/barrier.cuh>
#include <warpwise/sync/dependency.cuh>
#include <warpwise/sync/flags.cuh>
#include <warpwise/sync/grid.cuh>
#include <warpwise/sync/take_over.cuh>
#include <warpwise/sync/wait_limits.cuh>
