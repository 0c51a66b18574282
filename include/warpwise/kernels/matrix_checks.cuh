// A former path, which still gives the public names that it gave.
#pragma once

#include <warpwise/float_formats.cuh>
#include <warpwise/host.cuh>
#include <warpwise/kernels/rows.cuh>
