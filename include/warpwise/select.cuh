// Selection and sorting of values with indices. It is not part of warpwise.cuh, which stays quick to compile.
//
// All of it ranks as `arg_max` does: the larger value first, NaN last, -0 after +0, and of equal values the lower index.
#pragma once

#include <warpwise/select/cutoff.cuh>
#include <warpwise/select/items.cuh>
#include <warpwise/select/sort.cuh>
#include <warpwise/select/top_k.cuh>
