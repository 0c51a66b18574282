// Launching kernels.
#pragma once

#include <warpwise/host/launch.cuh>
#include <warpwise/host/status.cuh>
