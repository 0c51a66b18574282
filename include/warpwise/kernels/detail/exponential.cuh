// What the softmaxes share.
#pragma once

#include <cfloat>

#include <warpwise/warpwise.cuh>

namespace warpwise::kernels::detail {

inline constexpr float log2_e = 1.44269504088896340736F;

/// Stands in for the maximum of a row that is all -inf, whose terms are then 0 and not NaN.
inline constexpr float least_maximum = -FLT_MAX;

/// The difference comes first: a product with a mask such as -FLT_MAX would overflow.
WARPWISE_DEVICE float softmax_term(float x, float maximum, float scale = log2_e) {
  return approximate_exp2((x - maximum) * scale);
}

/// A sum of terms is 0, NaN or at least 1.
WARPWISE_DEVICE float inverse_or_zero(float sum) { return sum == 0 ? 0 : __fdividef(1, sum); }

}  // namespace warpwise::kernels::detail
