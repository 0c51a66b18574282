#pragma once

#include <warpwise/collective/arg_reduce.cuh>
#include <warpwise/collective/reduce.cuh>
#include <warpwise/collective/reduce_scatter.cuh>
#include <warpwise/collective/scan.cuh>
#include <warpwise/collective/scratch.cuh>
#include <warpwise/collective/shuffle.cuh>
#include <warpwise/collective/transpose.cuh>
#include <warpwise/collective/vote.cuh>
