// Fused kernels over the rows of matrices, written as formulas.
#pragma once

#include <warpwise/math.cuh>
#include <warpwise/rowwise/block_scales.cuh>
#include <warpwise/rowwise/for_each_row.cuh>
#include <warpwise/rowwise/row.cuh>
#include <warpwise/rowwise/scales.cuh>
#include <warpwise/rowwise/shape.cuh>
