// The arithmetic of one section: scores, a running softmax, and the weighted sum of the values. Lanes 4g to 4g + 3 work for head g.
#pragma once

#include <cmath>

#include <warpwise/kernels/detail/attention_parts.cuh>
#include <warpwise/tile/matrices.cuh>
#include <warpwise/tile/multiply.cuh>

namespace warpwise::kernels::detail {

/// For each 8 of the warp's tokens, those of tokens 2t and 2t + 1.
template <class Form>
using lane_scores = vec<float, 2 * Form::lane_tokens>;

/// The lane's part of its head's query, which has the columns of its keys.
template <class Form>
class lane_query {
  using T = typename Form::element;
  static constexpr int eights_in_piece = Form::piece / 8;

 public:
  WARPWISE_DEVICE explicit lane_query(const T* head) {
    WARPWISE_UNROLL
    for (int i = 0; i < Form::pieces * eights_in_piece; ++i)
      eights_[i] = load_vec<8>(head + Form::column_of(i / eights_in_piece) + i % eights_in_piece * 8,
                               space::global, aligned<(Form::is_aligned ? 16 : sizeof(T))>);
  }

  WARPWISE_DEVICE lane_scores<Form> multiply_keys() const {
    lane_scores<Form> products;
    WARPWISE_UNROLL
    for (int i = 0; i < Form::lane_tokens; ++i) {
      // There are only 8 heads, so the lower rows of a product hold the second half of each eight terms.
      vec<float, 4> by_first{}, by_second{};
      WARPWISE_UNROLL
      for (int piece = 0; piece < Form::pieces; ++piece) {
        const auto keys = reinterpret<vec<vec<T, 4>, 2 * eights_in_piece>>(
            convert<T>(load(&Form::shared().keys[i][piece][threadIdx.x], space::shared)));
        WARPWISE_UNROLL
        for (int j = 0; j < eights_in_piece; ++j) {
          const auto halves = reinterpret<vec<vec<T, 4>, 2>>(eights_[piece * eights_in_piece + j]);
          multiply_add(warp{}, by_first, halves[0], halves[1], keys[2 * j]);
          multiply_add(warp{}, by_second, halves[0], halves[1], keys[2 * j + 1]);
        }
      }
      products[2 * i] = by_first[0] + by_second[2];
      products[2 * i + 1] = by_first[1] + by_second[3];
    }
    return products;
  }

 private:
  vec<T, 8> eights_[Form::pieces * eights_in_piece];
};

template <class Form>
class running_sums {
  using T = typename Form::element;

 public:
  static constexpr int pairs = 2 * Form::slabs;

  /// Leaves the weights of the warp's tokens in shared memory. The chunk has `count` tokens. The whole block calls.
  WARPWISE_DEVICE void weigh(const lane_scores<Form>& products, float scale, int count, bool is_valid) {
    const int first = Form::own_warp() * Form::warp_tokens + lane_id() % 4 * 2;
    lane_scores<Form> scores;
    float own_maximum = maximum_;
    WARPWISE_UNROLL
    for (int i = 0; i < scores.size(); ++i) {
      scores[i] = i / 2 * 8 + i % 2 < count - first ? __fmul_rn(products[i], scale) : -INFINITY;
      own_maximum = fmaxf(own_maximum, scores[i]);
    }
    leave(Form::shared().maxima, reduce(lanes<4>{whole_warp}, own_maximum, op::max));
    sync(block{});
    const vec<float, 4> all = load(&Form::shared().maxima[head()], space::shared);
    const float maximum = fmaxf(fmaxf(all[0], all[1]), fmaxf(all[2], all[3])),
                shrink = approximate_exp2(maximum_ - maximum);
    maximum_ = maximum;
    total_ = is_valid ? __fmul_rn(total_, shrink) : NAN;
    WARPWISE_UNROLL
    for (int i = 0; i < Form::lane_tokens; ++i) {
      const vec<float, 2> weights{approximate_exp2(scores[2 * i] - maximum),
                                  approximate_exp2(scores[2 * i + 1] - maximum)};
      store(Form::shared().weights[head()][first / 8 + i].data() + first % 8, convert<T>(weights),
            space::shared);
      total_ += weights[0] + weights[1];
    }
    leave(Form::shared().totals, reduce(lanes<4>{whole_warp}, total_, op::sum));
    WARPWISE_UNROLL
    for (vec<float, 4>& each : sums_) each = {each[0] * shrink, each[1] * shrink};
  }

  /// Adds the chunk's values, once the block has synced after `weigh`.
  WARPWISE_DEVICE void add_values() {
    WARPWISE_UNROLL
    for (int first = 0; first < Form::chunk_tokens; first += 32) {
      const auto weights = reinterpret<vec<vec<T, 4>, 2>>(
          load_matrices<4>(warp{}, Form::shared().weights[lane_id() % 8][first / 8 + lane_id() / 8].data()));
      WARPWISE_UNROLL
      for (int slab = 0; slab < Form::slabs; ++slab) {
        const vec<vec<T, 8>, 2> columns = load_slab(first, slab);
        WARPWISE_UNROLL
        for (int i = 0; i < 4; ++i)
          multiply_add(warp{}, sums_[2 * slab + i % 2], weights[i / 2], vec<T, 4>{},
                       reinterpret<vec<vec<T, 4>, 2>>(columns[i % 2])[i / 2]);
      }
    }
  }

  /// The lane's pairs of columns, in the order of `column_of_pair`.
  WARPWISE_DEVICE attended_part<2 * pairs> result(float value_scale) const {
    const vec<float, 4> totals = load(&Form::shared().totals[head()], space::shared);
    const float total = (totals[0] + totals[1]) + (totals[2] + totals[3]);
    const float factor = total == 0 ? 0 : value_scale * approximate_reciprocal(total);
    attended_part<2 * pairs> part{{}, maximum_ + __log2f(total)};
    WARPWISE_UNROLL
    for (int i = 0; i < 2 * pairs; ++i)
      part.values[i] = factor * (is_fp8<typename Form::cached> ? sums_[i / 4 * 2 + i % 2][i / 2 % 2]
                                                               : sums_[i / 2][i % 2]);
    return part;
  }

  WARPWISE_DEVICE static int column_of_pair(int i) {
    return Form::own_warp() * Form::warp_columns + i / 2 * 16 +
           (is_fp8<typename Form::cached> ? lane_id() % 4 * 4 + i % 2 * 2 : lane_id() % 4 * 2 + i % 2 * 8);
  }

 private:
  WARPWISE_DEVICE static int head() { return lane_id() / 4; }

  WARPWISE_DEVICE static void leave(vec<float, attention_warps>* of_heads, float value) {
    store_if(lane_id() % 4 == 0, &of_heads[head()][Form::own_warp()], value, space::shared);
  }

  /// Two of a slab's columns, for 8 of the 32 tokens from `first` on. They are columns g and g + 8, or for fp8 2g and 2g + 1.
  WARPWISE_DEVICE static vec<vec<T, 8>, 2> load_slab(int first, int slab) {
    const auto* const own =
        &Form::shared()
             .values[first + lane_id()][(Form::own_warp() * Form::warp_columns + slab * 16) / Form::piece];
    const auto transposed_piece = [&](int i) {
      return load_matrices<4>(warp{}, reinterpret_cast<const std::uint16_t*>(own + i), transposed);
    };
    if constexpr (is_fp8<typename Form::cached>) {
      const auto words = reinterpret<vec<std::uint32_t, 4>>(transposed_piece(0));
      const auto column = [&](unsigned bytes) {
        return convert<T>(reinterpret<vec<typename Form::cached, 8>>(vec<std::uint32_t, 2>{
            __byte_perm(words[0], words[1], bytes), __byte_perm(words[2], words[3], bytes)}));
      };
      constexpr unsigned even_bytes = 0x6420, odd_bytes = 0x7531;
      return {column(even_bytes), column(odd_bytes)};
    } else {
      return {reinterpret<vec<T, 8>>(transposed_piece(0)), reinterpret<vec<T, 8>>(transposed_piece(1))};
    }
  }

  /// Only the upper rows of each product are heads.
  vec<float, 4> sums_[pairs] = {};
  float maximum_ = least_score;
  /// Of the lane's own tokens.
  float total_ = 0;
};

}  // namespace warpwise::kernels::detail
