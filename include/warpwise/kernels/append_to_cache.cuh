// All that lies between the product that gives queries, keys and values, and attention: the norm of each head, rotary embedding, and
// the append to the cache.
#pragma once

#include <warpwise/kernels/integers.cuh>
#include <warpwise/kernels/kv_cache.cuh>
#include <warpwise/kernels/rotary_embedding.cuh>

namespace warpwise {

/// The heads of the new tokens. They may be slices of one matrix.
template <class T>
struct new_heads {
  head_matrix<T> queries;       ///< They are turned in place.
  head_matrix<const T> keys;    ///< They are turned on their way to the cache.
  head_matrix<const T> values;  ///< They go to the cache as they are.
};

/// The heads of a matrix whose rows hold a token's queries, then its keys, and then its values.
template <class T>
constexpr new_heads<T> split_qkv(const matrix<T>& qkv, const cache_shape& shape) {
  const std::int64_t of_keys = shape.heads * shape.head_size, of_queries = qkv.columns - 2 * of_keys;
  if (of_queries < 0 || of_keys < 0) return {heads_of(qkv, 0), {}, {}};
  return {heads_of(qkv.slice(0, of_queries), shape.head_size),
          heads_of(qkv.slice(of_queries, of_keys), shape.head_size),
          heads_of(qkv.slice(of_queries + of_keys, of_keys), shape.head_size)};
}

namespace kernels::detail {

inline constexpr int appended_heads_in_block = 4, most_appended_head_size = 256;

template <class T, class Cached, class Table, class Weight>
struct append_plan {
  new_heads<T> heads;
  kv_cache<Cached> cache;
  const_integers slots;
  const_integers positions;
  matrix<const Table> table;
  rotary_pairing pairing;
  /// Whether the slots, the positions and the table all are.
  bool is_constant;
  /// Its weights are null if there is no norm.
  head_norm<Weight> norm;
  divisor page_size{};
  divisor heads_of_token{};
};

/// A warp takes one head, and a lane every 32nd pair of it. The elements that do not turn are paired with their neighbours.
template <int Pairs, class T, class Cached, class Table, class Weight>
__global__ void __launch_bounds__(appended_heads_in_block* warp_size)
    rotate_and_append_heads(const __grid_constant__ append_plan<T, Cached, Table, Weight> plan) {
  dependency_trigger();
  const unsigned number = blockIdx.x * appended_heads_in_block + threadIdx.x / warp_size;
  const int token = static_cast<int>(plan.heads_of_token.divide(number));
  const int query_heads = static_cast<int>(plan.heads.queries.heads),
            key_heads = static_cast<int>(plan.cache.shape.heads);
  const int of_token = static_cast<int>(number - token * plan.heads_of_token.value());
  const bool is_query = of_token < query_heads, is_value = of_token >= query_heads + key_heads;
  const int head = of_token - (is_query ? 0 : query_heads) - (is_value ? key_heads : 0);
  const int size = static_cast<int>(plan.cache.shape.head_size),
            turning = is_value ? 0 : static_cast<int>(plan.table.columns) / 2;
  const Weight* const weights = is_value   ? nullptr
                                : is_query ? plan.norm.query_weights
                                           : plan.norm.key_weights;
  if (weights != nullptr && lane_id() * 8 < size) prefetch(weights + lane_id() * 8);
  if (!plan.is_constant) dependency_wait();
  if (token >= plan.heads.keys.tokens) return dependency_wait();

  const int position = plan.positions.load_or(true, token, 0),
            slot = plan.slots.load_or(!is_query, token, -1);
  const bool has_slot = slot >= 0 && slot < plan.cache.shape.pages * plan.cache.shape.page_size;
  if (position < 0 || position >= plan.table.rows || !(is_query || has_slot)) return dependency_wait();
  vec<int, 2 * Pairs> places;
  vec<float, 2 * Pairs> angles;
  WARPWISE_UNROLL
  for (int i = 0; i < 2 * Pairs; ++i) {
    const int pair = lane_id() + i / 2 * warp_size, member = i % 2;
    places[i] = pair < turning && plan.pairing == rotary_pairing::halves ? pair + member * turning
                                                                         : 2 * pair + member;
    angles[i] = convert<float>(
        load_or(pair < turning, plan.table.row(position) + pair + member * turning, Table{}, space::global));
  }
  T* const query = plan.heads.queries.head(token, head);
  const T* const from = is_query ? query : (is_value ? plan.heads.values : plan.heads.keys).head(token, head);
  const cache_heads<Cached>& side = is_value ? plan.cache.values : plan.cache.keys;
  const int page = static_cast<int>(plan.page_size.divide(max(slot, 0)));
  Cached* const cached = side.head(page, slot - page * plan.page_size.value(), head);
  // The places past the head's end load its last element, since a choice after a load would wait for it.
  const T* sources[2 * Pairs];
  WARPWISE_UNROLL
  for (int i = 0; i < 2 * Pairs; ++i) sources[i] = from + min(places[i], size - 1);
  dependency_wait(sources[0], sources[1], sources[2 * Pairs - 2], sources[2 * Pairs - 1], cached);

  vec<T, 2 * Pairs> loaded;
  vec<Weight, 2 * Pairs> own_weights{};
  WARPWISE_UNROLL
  for (int i = 0; i < 2 * Pairs; ++i) loaded[i] = load(sources[i], space::global);
  if (weights != nullptr) {
    WARPWISE_UNROLL
    for (int i = 0; i < 2 * Pairs; ++i)
      own_weights[i] = load(weights + min(places[i], size - 1), space::global);
  }
  const float scale = scale_of(side);
  vec<float, 2 * Pairs> x = convert<float>(loaded);
  if (weights != nullptr) {
    float squares = 0;
    WARPWISE_UNROLL
    for (int i = 0; i < 2 * Pairs; ++i) squares = places[i] < size ? fmaf(x[i], x[i], squares) : squares;
    const float factor = rsqrtf(__fdividef(reduce(warp{}, squares, op::sum), size) + plan.norm.epsilon);
    x = x * factor * (convert<float>(own_weights) + (plan.norm.adds_one ? 1.0F : -0.0F));
  }
  WARPWISE_UNROLL
  for (int i = 0; i < 2 * Pairs; i += 2) {
    const float a = x[i], b = x[i + 1], cosine = angles[i], sine = angles[i + 1];
    if (lane_id() + i / 2 * warp_size >= turning) continue;
    x[i] = fmaf(a, cosine, -(b * sine));
    x[i + 1] = fmaf(b, cosine, a * sine);
  }

  const auto store_all = [&](auto* to, const auto& values) {
    WARPWISE_UNROLL
    for (int i = 0; i < 2 * Pairs; ++i) store_if(places[i] < size, to + places[i], values[i], space::global);
  };
  // The lane that stores the last element is not the only one that has loaded it.
  sync(warp{});
  if (is_query) {
    store_all(query, convert<T>(x));
  } else {
    store_all(cached, convert<Cached>(is_fp8<Cached> ? x * __frcp_rn(scale) : x));
  }
}

template <class Plan>
status check_append(const Plan& plan, int rotation_head_size, bool has_norm) {
  const auto& [queries, keys, values] = plan.heads;
  const cache_shape& shape = plan.cache.shape;
  const status valid = first_error(
      {validate(queries), validate(keys), validate(values), validate(plan.table), check_cache(plan.cache)});
  if (!valid.ok()) return valid;
  const std::int64_t size = shape.head_size, tokens = keys.tokens;
  const matrix query_weights{plan.norm.query_weights, has_norm && !queries.empty() ? 1 : 0, size},
      key_weights{plan.norm.key_weights, has_norm ? 1 : 0, size};
  const auto cached_keys = page_spans(shape, plan.cache.keys),
             cached_values = page_spans(shape, plan.cache.values);
  return first_error({require_that(size % 2 == 0 && size >= 2 && size <= most_appended_head_size,
                                   "the head size is not an even number from 2 to 256"),
                      require_that(queries.columns == size && keys.columns == size &&
                                       values.columns == size && rotation_head_size == size,
                                   "the heads, the cache and the rotation differ in their head size"),
                      require_that(queries.tokens == tokens && values.tokens == tokens,
                                   "the queries, the keys and the values have different token counts"),
                      require_that(keys.heads == shape.heads && values.heads == shape.heads,
                                   "the keys and the values do not have the cache's heads"),
                      require_that(queries.rows + 2 * keys.rows <= INT_MAX - appended_heads_in_block,
                                   "there are 2^31 heads or more"),
                      require_that(plan.table.columns % 2 == 0 && plan.table.columns <= size,
                                   "the table's width is not an even number up to the head size"),
                      validate(query_weights), validate(key_weights), check_epsilon(plan.norm.epsilon),
                      check_integers(plan.slots, 1, tokens, 0, queries, cached_keys, cached_values),
                      check_integers(plan.positions, 1, tokens, 0, queries, cached_keys, cached_values),
                      require_that(has_separate_sides(plan.cache), "the cache's keys overlap its values"),
                      require_that(!overlaps(queries, keys, values, plan.table, query_weights, key_weights) &&
                                       !overlaps_cache(plan.cache, queries, keys, values, plan.table,
                                                       query_weights, key_weights),
                                   "the queries or the cache overlap another argument")});
}

template <class T, class Cached, class Index, class Table, class Weight>
status append_heads(const new_heads<T>& heads, const kv_cache<Cached>& cache,
                    const maybe_constant<const_integers>& slots,
                    const maybe_constant<rotation<Index, Table>>& by, const head_norm<Weight>& norm,
                    bool has_norm, cudaStream_t stream, const kernel_options& options) {
  require_cache_for<T, Cached>();
  require_float_elements<Table>();
  require_float_elements<Weight>();
  append_plan<T, Cached, std::remove_cv_t<Table>, Weight> plan{heads,
                                                               cache,
                                                               slots.value,
                                                               by.value.positions,
                                                               by.value.table,
                                                               by.value.pairing,
                                                               slots.is_constant && by.is_constant,
                                                               norm};
  const status checked = check_append(plan, by.value.head_size, has_norm);
  if (!checked.ok() || heads.keys.tokens == 0) return checked;
  const std::int64_t of_token = heads.queries.heads + 2 * heads.keys.heads;
  plan.page_size = divisor(static_cast<std::uint32_t>(cache.shape.page_size));
  plan.heads_of_token = divisor(static_cast<std::uint32_t>(of_token));
  const auto run = [&](auto pairs) {
    return launch_blocks(
        divide_up(heads.keys.tokens * of_token, appended_heads_in_block),
        config_for(appended_heads_in_block * warp_size, stream, options),
        rotate_and_append_heads<decltype(pairs)::value, T, Cached, std::remove_cv_t<Table>, Weight>, plan);
  };
  if (cache.shape.head_size <= 2 * warp_size) return run(std::integral_constant<int, 1>{});
  if (cache.shape.head_size <= 4 * warp_size) return run(std::integral_constant<int, 2>{});
  return run(std::integral_constant<int, 4>{});
}

}  // namespace kernels::detail

/// Turns the queries in place, and writes each token's turned keys and its values to its slot of the cache, in f32 and rounded once. For an fp8
/// cache they are divided by its scales. A token whose position is not in the table, such as -1, is left alone. A token whose
/// slot is not in the cache is not stored. No two tokens have the same slot.
///
/// `by` is a `rotation`. If both it and the slots are `constant`, they are read while the previous kernel ends.
template <class T, class Cached, class Rotation>
status rotate_and_append(const new_heads<T>& heads, const kv_cache<Cached>& cache,
                         const maybe_constant<const_integers>& slots, const Rotation& by, cudaStream_t stream,
                         const kernel_options& options = {}) {
  using namespace kernels::detail;
  return append_heads(heads, cache, slots, promised<Rotation>(by), head_norm<T>{nullptr, nullptr, 0}, false,
                      stream, options);
}

/// The same after a norm of each head of the queries and the keys.
template <class T, class Cached, class Rotation, class Weight = T>
status rotate_and_append(const new_heads<T>& heads, const kv_cache<Cached>& cache,
                         const maybe_constant<const_integers>& slots, const Rotation& by,
                         const head_norm<Weight>& norm, cudaStream_t stream,
                         const kernel_options& options = {}) {
  using namespace kernels::detail;
  return append_heads(heads, cache, slots, promised<Rotation>(by), norm, true, stream, options);
}

}  // namespace warpwise
