// The names of SGLang's warp.cuh. It stands in for that header, never beside it.
//
// SGLang 0.5.21 changed the interface, and some calls mean other things in the two versions: `inclusive_sum` swapped two
// arguments of one type. So inside an SGLang tree this declares only that tree's interface, which it tells by the headers that came
// with the change. Elsewhere it declares both, each in its own namespace.
#pragma once

// The project's files count on getting these with the original.
#if __has_include(<sgl_kernel/tile.cuh>)
#include <sgl_kernel/math.cuh>
#include <sgl_kernel/tile.cuh>
#include <sgl_kernel/utils.cuh>
#include <sgl_kernel/vec.cuh>
#endif

#if !__has_include(<sgl_kernel/tile.cuh>)
#include <warpwise/compat/detail/sglang_0_5_17.cuh>
#include <warpwise/compat/detail/sglang_0_5_21.cuh>
#elif __has_include(<sgl_kernel/bits.h>) || __has_include(<sgl_kernel/once.h>)
#include <warpwise/compat/detail/sglang_0_5_21.cuh>
#else
#include <warpwise/compat/detail/sglang_0_5_17.cuh>
#endif
