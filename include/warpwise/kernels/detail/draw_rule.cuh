// One row's settings, in the terms of the draw.
//
// Weights are integers, 2^32 for the best token. Their sums are exact in any order, and a draw below a sum always lands on a token
// that has weight.
#pragma once

#include <warpwise/kernels/detail/sample_job.cuh>
#include <warpwise/kernels/detail/segments.cuh>
#include <warpwise/philox.cuh>

namespace warpwise::kernels::detail {

using weight = unsigned long long;

WARPWISE_DEVICE weight to_weight(float term) { return __float2ull_rz(term * 0x1p32F); }

struct draw_rule {
  /// Of a difference of logits, to a power of two.
  float scale;
  /// The row's length if it keeps all.
  int top_k;
  /// They are only compared, in ways that take NaN for the default: ptxas turns a clamp into a saturation, which makes it 0.
  float top_p;
  float min_p;

  WARPWISE_DEVICE draw_rule(const sample_settings& settings, int request, int length)
      : top_k(setting_for(settings.top_k, request)),
        top_p(setting_for(settings.top_p, request)),
        min_p(setting_for(settings.min_p, request)) {
    const float temperature = setting_for(settings.temperature, request);
    // Neither 0 nor infinity, whose product with the other is NaN.
    scale = temperature > 0 ? fminf(fmaxf(__fdividef(log2_e, temperature), FLT_MIN), FLT_MAX) : log2_e;
    top_k = !(temperature > 0) || top_p <= 0 ? 1 : top_k > 0 ? min(top_k, length) : length;
  }

  WARPWISE_DEVICE bool filters_by_odds() const { return top_p < 1 || min_p > 0; }
  WARPWISE_DEVICE bool has_filter(int length) const { return top_k < length || filters_by_odds(); }

  WARPWISE_DEVICE weight weight_of(float logit, float maximum) const {
    return to_weight(term_of(logit, maximum, scale));
  }

  /// Top-p keeps a token if the better ones weigh less than this.
  WARPWISE_DEVICE weight nucleus_limit(weight total) const {
    return top_p < 1 ? max(__double2ull_ru(static_cast<double>(total) * fmaxf(top_p, 0)), weight{1})
                     : ~weight{0};
  }

  /// The least logit that min-p keeps. Rounded down, it could reach a neighbour that is far less likely.
  WARPWISE_DEVICE float least_logit(float maximum) const {
    return min_p > 0 ? __fadd_ru(maximum, fminf(__fdividef(log2f(min_p), scale), 0)) : minus_infinity();
  }
};

struct random_stream {
  std::uint64_t seed;
  std::uint64_t offset;
  /// Keeps apart the rows that have one seed between them. It is 0 where each row has its own.
  std::uint32_t row;
  /// Its top bits keep apart the rows of a chain, and the others count a row's draws.
  std::uint32_t draw;

  /// The drafts may have been drawn with the same seeds, and a verdict must not depend on the numbers that chose its draft.
  WARPWISE_DEVICE static random_stream of_row(const sample_settings& settings, int request, int position,
                                              bool verifies) {
    return {setting_for(settings.seed, request), setting_for(settings.offset, request),
            settings.seed.stride == 0 ? blockIdx.x : 0,
            static_cast<std::uint32_t>(2 * position + (verifies ? 1 : 0)) << 25};
  }

  /// Two fractions of 2^64 for the draw that follows the next pass over the row.
  WARPWISE_DEVICE vec<std::uint64_t, 2> next_fractions() {
    const auto bits =
        philox({static_cast<std::uint32_t>(offset), static_cast<std::uint32_t>(offset >> 32), draw++, row},
               {static_cast<std::uint32_t>(seed), static_cast<std::uint32_t>(seed >> 32)});
    return {std::uint64_t{bits[1]} << 32 | bits[0], std::uint64_t{bits[3]} << 32 | bits[2]};
  }
};

/// The weight below `total` that a fraction of 2^64 picks.
WARPWISE_DEVICE weight pick_below(weight total, std::uint64_t fraction) {
  return __umul64hi(total, fraction);
}

/// Of a draft's probabilities, NaN and the negative count as 0.
WARPWISE_DEVICE float as_probability(float given) { return given > 0 ? fminf(given, FLT_MAX) : 0; }

/// What is left of a token's term once the draft's probability of it is taken away. `sum` is that of all the kept terms.
/// A term is at most 1, so saturating only turns NaN and the negative into 0.
WARPWISE_DEVICE float leftover_of(float term, float draft_probability, float sum) {
  return __saturatef(fmaf(-__saturatef(draft_probability), sum, term));
}

/// A draft is accepted with the ratio of its two probabilities.
WARPWISE_DEVICE bool accepts(float term, float draft_probability, float sum, std::uint64_t fraction) {
  return __ull2float_rz(fraction) * 0x1p-64F * as_probability(draft_probability) * sum < term;
}

}  // namespace warpwise::kernels::detail
