// The keys and values of past tokens, in pages.
#pragma once

#include <array>
#include <climits>

#include <warpwise/kernels/cache_shape.cuh>
#include <warpwise/kernels/detail/launching.cuh>
#include <warpwise/kernels/workspace.cuh>

namespace warpwise {

/// Where the keys of a cache are, or its values. The strides count elements.
template <class T>
struct cache_heads {
  T* data = nullptr;              ///< The first head of the first token of the first page.
  std::int64_t page_stride = 0;   ///< From a page to the next.
  std::int64_t token_stride = 0;  ///< From a token to the next in its page.
  std::int64_t head_stride = 0;   ///< From a head to the next in its token.
  /// For fp8, one float in device memory, by which each element is to be multiplied. Null stands for 1.
  const float* scale = nullptr;

  /// The start of one head.
  WARPWISE_HOST_DEVICE T* head(int page, int token, int number) const {
    return data + page * page_stride + token * token_stride + number * head_stride;
  }
};

/// A paged cache of f16, bf16 or fp8. It owns nothing. The token with slot s is token `s % page_size` of page `s / page_size`.
template <class T>
struct kv_cache {
  cache_shape shape;      ///< There are fewer than 2^31 slots.
  cache_heads<T> keys;    ///< The keys.
  cache_heads<T> values;  ///< The values.
};

/// A cache whose keys and values are each a dense array of the shape (pages, page size, heads, head size).
template <class T>
constexpr kv_cache<T> dense_cache(T* keys, T* values, const cache_shape& shape) {
  const std::int64_t token = shape.heads * shape.head_size;
  return {shape,
          {keys, shape.page_size * token, token, shape.head_size},
          {values, shape.page_size * token, token, shape.head_size}};
}

namespace kernels::detail {

template <class T>
inline constexpr bool is_fp8 = std::is_same_v<T, __nv_fp8_e4m3> || std::is_same_v<T, __nv_fp8_e5m2>;

template <class T, class Cached>
constexpr void require_cache_for() {
  static_assert(std::is_same_v<T, __half> || std::is_same_v<T, __nv_bfloat16>,
                "warpwise: attention takes __half or __nv_bfloat16");
  static_assert(std::is_same_v<Cached, T> || is_fp8<Cached>,
                "warpwise: a cache has the queries' type, or fp8");
}

template <class T>
kv_cache<const T> for_reading(const kv_cache<T>& cache) {
  const auto of = [](const cache_heads<T>& heads) {
    return cache_heads<const T>{heads.data, heads.page_stride, heads.token_stride, heads.head_stride,
                                heads.scale};
  };
  return {cache.shape, of(cache.keys), of(cache.values)};
}

/// The heads of the first page.
template <class T>
head_matrix<T> first_page(const cache_shape& shape, const cache_heads<T>& heads) {
  return {heads.data,         shape.pages > 0 ? shape.page_size : 0,
          shape.heads,        shape.head_size,
          heads.token_stride, heads.head_stride};
}

/// A row for each page, from its first element to its last. The first page is valid.
template <class T>
matrix<const T> page_spans(const cache_shape& shape, const cache_heads<T>& heads) {
  const std::int64_t span = first_page(shape, heads).empty()
                                ? 0
                                : (shape.page_size - 1) * heads.token_stride +
                                      (shape.heads - 1) * heads.head_stride + shape.head_size;
  return {heads.data, shape.pages, span, heads.page_stride};
}

/// Whether no two heads share an element. That is so if each stride, in some order, passes all that the smaller ones span.
/// The heads may have a second copy, so many elements further on.
template <class T>
bool has_separate_heads(const cache_shape& shape, const cache_heads<T>& heads, int copies = 1,
                        std::int64_t apart = 0) {
  std::array<std::pair<std::int64_t, std::int64_t>, 4> strides_and_counts{
      {{heads.page_stride, shape.pages},
       {heads.token_stride, shape.page_size},
       {heads.head_stride, shape.heads},
       {apart, copies}}};
  std::sort(strides_and_counts.begin(), strides_and_counts.end());
  std::int64_t span = shape.head_size;
  for (const auto& [stride, count] : strides_and_counts) {
    if (count == 0) return true;
    if (count > 1 && stride < span) return false;
    span += (count - 1) * stride;
  }
  return true;
}

/// The keys and the values of a valid cache may interleave, if they have the same strides.
template <class T>
bool has_separate_sides(const kv_cache<T>& cache) {
  const auto& [shape, keys, values] = cache;
  if (!overlaps(page_spans(shape, keys), page_spans(shape, values))) return true;
  return keys.page_stride == values.page_stride && keys.token_stride == values.token_stride &&
         keys.head_stride == values.head_stride &&
         has_separate_heads(shape, keys, 2, std::abs(values.data - keys.data));
}

template <class T>
status check_cache_heads(const cache_shape& shape, const cache_heads<T>& heads) {
  if (const status page = validate(head_matrix<const T>(first_page(shape, heads))); !page.ok()) return page;
  if (const status pages = validate(page_spans(shape, heads)); !pages.ok()) return pages;
  return first_error(
      {check_aligned(heads.scale),
       require_that(is_fp8<std::remove_cv_t<T>> || heads.scale == nullptr, "only a cache of fp8 has scales"),
       require_that(std::is_const_v<T> || has_separate_heads(shape, heads),
                    "the cache's heads overlap or interleave")});
}

template <class T>
status check_cache(const kv_cache<T>& cache) {
  const cache_shape& shape = cache.shape;
  if (shape.page_size < 1 || shape.page_size > INT_MAX)
    return require_that(false, "the page size is not from 1 to 2^31 - 1");
  return first_error(
      {require_that(shape.pages <= INT_MAX / shape.page_size, "the cache has 2^31 slots or more"),
       require_that(shape.heads >= 1, "the cache has no heads"), check_cache_heads(shape, cache.keys),
       check_cache_heads(shape, cache.values)});
}

/// Whether any of the others lies among the pages of a valid cache, or on its scales.
template <class T, class... Others>
bool overlaps_cache(const kv_cache<T>& cache, const Others&... others) {
  const auto meets = [&](const cache_heads<T>& heads) {
    return overlaps(page_spans(cache.shape, heads), others...) ||
           (heads.scale != nullptr && overlaps(matrix{heads.scale, 1, 1}, others...));
  };
  return meets(cache.keys) || meets(cache.values);
}

template <class T>
WARPWISE_DEVICE float scale_of(const cache_heads<T>& heads) {
  return is_fp8<std::remove_cv_t<T>> ? load_or(heads.scale != nullptr, heads.scale, 1.0F, space::global)
                                     : 1.0F;
}

}  // namespace kernels::detail
}  // namespace warpwise
