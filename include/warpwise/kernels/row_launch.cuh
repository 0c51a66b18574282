// A former path, which still gives the public names that it gave.
#pragma once

#include <warpwise/kernels/rows.cuh>
#include <warpwise/rowwise.cuh>
