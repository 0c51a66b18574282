// Launching kernels, and what launchers take.
#pragma once

#include <warpwise/host/divisor.cuh>
#include <warpwise/host/head_matrix.cuh>
#include <warpwise/host/kernel_options.cuh>
#include <warpwise/host/launch.cuh>
#include <warpwise/host/matrix.cuh>
#include <warpwise/host/overlap.cuh>
#include <warpwise/host/status.cuh>
#include <warpwise/host/validate.cuh>
