// Joining the attention to some tokens with the attention to more, in `decode_layers`. Attention and the merge do so with this one
// class, which is why it does not matter to the bits which of them joins a run's sections or a quarter's runs.
#pragma once

#include <warpwise/kernels/detail/attention_plan.cuh>
#include <warpwise/math.cuh>

namespace warpwise::kernels::detail {

/// N columns of the weighted sum of some tokens' values. A token's weight is 2 to the power of its score less the maximum. Nothing is
/// divided by the total weight until the merge has ended, which keeps the division off the path that the blocks wait for.
template <int N>
struct softmax_part {
  vec<float, N> sums{};
  float maximum = least_score;
  float total = 0;

  /// For a maximum that is not below its own.
  WARPWISE_DEVICE softmax_part rescaled(float new_maximum) const {
    const float factor = approximate_exp2(maximum - new_maximum);
    // The compiler must not fuse these products with a sum in one place and not in another.
    return {map([&](float sum) { return __fmul_rn(sum, factor); }, sums), new_maximum,
            __fmul_rn(total, factor)};
  }

  /// To add a part to an empty one gives that part exactly, and to add an empty one changes nothing.
  WARPWISE_DEVICE void add(const softmax_part& other) {
    *this = rescaled(fmaxf(maximum, other.maximum));
    const float factor = approximate_exp2(other.maximum - maximum);
    sums = fma(other.sums, factor, sums);
    total = fmaf(other.total, factor, total);
  }

  /// Of two parts that have the same maximum.
  WARPWISE_DEVICE softmax_part operator+(const softmax_part& other) const {
    return {sums + other.sums, maximum, total + other.total};
  }
};

}  // namespace warpwise::kernels::detail
