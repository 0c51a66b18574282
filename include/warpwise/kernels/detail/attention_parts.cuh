// Joining the attention to some tokens with the attention to more. Both kernels of `paged_attention` do so with this one class, which
// is why it does not matter to the bits which of them joins a run's sections.
#pragma once

#include <warpwise/kernels/detail/attention_plan.cuh>
#include <warpwise/math.cuh>

namespace warpwise::kernels::detail {

/// N columns of the attention to some tokens, and the log2 of those tokens' total weight.
template <int N>
struct attended_part {
  vec<float, N> values;
  float log2_weight;
};

/// Joining a single part gives that part exactly, and a part with a weight of 0 changes nothing.
template <int N>
class joined_parts {
 public:
  WARPWISE_DEVICE void add(const attended_part<N>& part) {
    const float maximum = fmaxf(maximum_, part.log2_weight), shrink = approximate_exp2(maximum_ - maximum),
                weight = approximate_exp2(part.log2_weight - maximum);
    maximum_ = maximum;
    total_ = fmaf(total_, shrink, weight);
    sums_ = fma(part.values, weight, sums_ * shrink);
  }

  WARPWISE_DEVICE attended_part<N> result() const {
    return {sums_ * (total_ == 0 ? 0 : approximate_reciprocal(total_)), maximum_ + __log2f(total_)};
  }

 private:
  vec<float, N> sums_{};
  float maximum_ = least_score;
  float total_ = 0;
};

}  // namespace warpwise::kernels::detail
