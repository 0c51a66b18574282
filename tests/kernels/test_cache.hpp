// A paged cache for the tests, in any of the layouts that engines use.
#pragma once

#include <optional>

#include <warpwise/kernels/kv_cache.cuh>

#include "kernels/bounded.hpp"

namespace test {

enum class cache_order { tokens_first, heads_first, values_after_keys };

/// All of it lies in one row of a matrix, and what is not a head holds NaN.
template <class T>
class test_cache {
 public:
  static constexpr bool is_fp8 = sizeof(T) == 1;

  /// `gap` elements follow each head.
  test_cache(const warpwise::cache_shape& shape, cache_order order, int gap)
      : scales_(std::vector<float>{0.03F, 0.02F}), shape_(shape) {
    const std::int64_t head = shape.head_size + gap, page = shape.page_size * shape.heads * head;
    const bool is_joined = order == cache_order::values_after_keys,
               has_heads_first = order == cache_order::heads_first;
    side_ = {nullptr, is_joined ? 2 * page : page, has_heads_first ? head : shape.heads * head,
             has_heads_first ? shape.page_size * head : head};
    values_offset_ = is_joined ? page : shape.pages * page;
    elements.assign(2 * shape.pages * page, nan);
  }

  /// Side 0 is the keys, and side 1 the values.
  double* head(int side, std::int64_t slot, int number) {
    return &elements[side * values_offset_ + slot / shape_.page_size * side_.page_stride +
                     slot % shape_.page_size * side_.token_stride + number * side_.head_stride];
  }

  static double scale(int side) { return !is_fp8 ? 1 : side == 0 ? 0.03F : 0.02F; }

  /// Copies `elements` to the device.
  warpwise::kv_cache<T> upload() {
    memory_.emplace(1, static_cast<int>(elements.size()), placement{}, elements);
    warpwise::kv_cache<T> cache{shape_, side_, side_};
    cache.keys.data = memory_->view().data;
    cache.values.data = cache.keys.data + values_offset_;
    if (is_fp8) {
      cache.keys.scale = scales_.data();
      cache.values.scale = scales_.data() + 1;
    }
    return cache;
  }

  doubles read() const { return memory_ ? memory_->read() : doubles(); }

  doubles elements;

 private:
  device_buffer<float> scales_;
  warpwise::cache_shape shape_;
  warpwise::cache_heads<T> side_;
  std::int64_t values_offset_;
  std::optional<device_matrix<T>> memory_;
};

inline cache_order random_order(chooser& choose) {
  return choose.among({cache_order::tokens_first, cache_order::heads_first, cache_order::values_after_keys});
}

}  // namespace test
