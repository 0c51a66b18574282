// The new token's heads in `decode_layers`: their norm, their rotary embedding, and the append to the cache.
#pragma once

#include <warpwise/kernels/detail/layers_requests.cuh>

namespace warpwise::kernels::detail {

/// A bundle's new heads in shared memory, in the place of a product's input. Row i has the i-th query head of each of the bundle's
/// heads. The keys follow the last of those, and then the values.
template <class T>
struct bundle_rows {
  /// The spare bytes put eight rows in different banks.
  static constexpr int row_bytes = bundle_columns * sizeof(T) + 16,
                       bytes = (most_group_heads + 2) * row_bytes;

  int offset;

  WARPWISE_DEVICE T* operator[](int row) const { return &shared_at<T>(offset + row * row_bytes); }
};

/// A warp prepares a row of those. A lane takes eight elements of a head's first half, and the eight that they turn with.
template <class T>
class head_turner {
 public:
  WARPWISE_DEVICE head_turner(const layers_attention<T>& plan, const layer_place& layer,
                              const request_share& share, const attention_stretch& stretch, int row)
      : plan_(plan), half_(plan.head_size() / 2), is_value_(row > plan.group) {
    const int in_head = lane_id() * 8 & (half_ - 1), head_column = (lane_id() * 8 - in_head) * 2;
    const bool exists = head_column < plan.columns_of_bundle(stretch.bundle), is_query = row < plan.group,
               has_place = share.new_page >= 0;
    const int in_cache = stretch.bundle * bundle_columns + (exists ? head_column : 0);
    const int column = is_query ? in_cache * plan.group + (row << plan.head_shift)
                                : in_cache + (row * plan.cache_heads << plan.head_shift);
    is_missing_ = !is_query && !has_place;
    from_ = layer.own(plan.new_heads.row(stretch.request)) + column + in_head;
    in_row_ = head_column + in_head;
    is_appended_ = !is_query && exists && has_place;
    cached_ = (is_value_ ? plan.values : plan.keys)
                  .head(layer.number * plan.pages + share.new_page, share.new_token, 0) +
              in_cache + in_head;
    const T* const weights = (is_query ? plan.query_norm : plan.key_norm) + (layer.number << plan.head_shift);
    WARPWISE_UNROLL
    for (int i = 0; i < 2; ++i) {
      angles_[i] =
          load_vec<8>(plan.angles.row(share.length - 1) + in_head + i * half_, space::global, aligned<16>);
      weights_[i] = load_vec_or<8>(has_norm(), weights + in_head + i * half_, T{}, space::global);
    }
  }

  /// Waits until the heads are published.
  WARPWISE_DEVICE void fill(T* row) const {
    // These are NaN in both types.
    const auto peek = [&](int offset) {
      return peek_or(!is_missing_, from_ + offset, repeat<4>(0x7FFF7FFFU), relaxed<scope::device>);
    };
    auto halves = reinterpret<vec<vec<T, 8>, 2>>(
        wait_until_published([&] { return vec<vec<unsigned, 4>, 2>{peek(0), peek(half_)}; }).value);
    sync(warp{});
    if (!is_value_) turn(halves);
    WARPWISE_UNROLL
    for (int i = 0; i < 2; ++i) {
      store(row + in_row_ + i * half_, halves[i], space::shared);
      store_if(is_appended_, cached_ + i * half_, halves[i], space::global);
    }
  }

 private:
  WARPWISE_DEVICE bool has_norm() const { return plan_.key_norm != nullptr; }

  WARPWISE_DEVICE void turn(vec<vec<T, 8>, 2>& halves) const {
    vec<float, 8> first = convert<float>(halves[0]), second = convert<float>(halves[1]);
    if (has_norm()) {
      const vec<float, 8> squares = fma(first, first, second * second);
      float sum = ((squares[0] + squares[1]) + (squares[2] + squares[3])) +
                  ((squares[4] + squares[5]) + (squares[6] + squares[7]));
      WARPWISE_UNROLL
      for (int apart = 1; apart < 16; apart *= 2)
        if (apart < 4 || apart * 8 < half_) sum += shuffle_xor(warp{}, sum, apart);
      const float factor = rsqrtf(__fdividef(sum, plan_.head_size()) + plan_.epsilon);
      first = first * factor * convert<float>(weights_[0]);
      second = second * factor * convert<float>(weights_[1]);
    }
    const auto& [cosines, sines] = angles_;
    halves[0] = convert<T>(fma(first, cosines, -(second * sines)));
    halves[1] = convert<T>(fma(second, cosines, first * sines));
  }

  const layers_attention<T>& plan_;
  int half_;
  bool is_value_;
  /// The new token has no place in the cache.
  bool is_missing_;
  bool is_appended_;
  int in_row_;
  const T* from_;
  T* cached_;
  vec<float, 8> angles_[2];
  vec<T, 8> weights_[2];
};

}  // namespace warpwise::kernels::detail
