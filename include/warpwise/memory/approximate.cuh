#pragma once

#include <warpwise/isa.cuh>

namespace warpwise {

/// 2^x within 2 ulp, in one instruction whatever the compiler's flags. A result below 2^-126 is 0.
WARPWISE_DEVICE float approximate_exp2(float x) { return isa::exp2(x); }

/// 1 / x within 1 ulp, likewise. Subnormal arguments and results are 0.
WARPWISE_DEVICE float approximate_reciprocal(float x) { return isa::reciprocal(x); }

}  // namespace warpwise
