// Ready kernels and their host launchers.
#pragma once

#include <warpwise/kernels/gather_scatter.cuh>
#include <warpwise/kernels/rows.cuh>
