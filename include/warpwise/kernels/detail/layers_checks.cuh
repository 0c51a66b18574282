// What `decode_layers` refuses.
#pragma once

#include <warpwise/kernels/detail/layers_products.cuh>
#include <warpwise/kernels/model_layers.cuh>

namespace warpwise::kernels::detail {

template <class T, class Weights>
layer_sizes sizes_of(const matrix<T>& x, const model_layers<T, Weights>& model, const cache_shape& shape) {
  return {x.columns, parts_of_weights<T>(model.down).values.columns,
          parts_of_weights<T>(model.output).values.columns / max<std::int64_t>(shape.head_size, 1)};
}

template <class T>
bool has_adjacent_heads(const cache_shape& shape, const cache_heads<T>& heads) {
  return (shape.heads == 1 || heads.head_stride == shape.head_size) &&
         matrix{heads.data, 0, shape.pages > 1 ? heads.page_stride : 0,
                shape.page_size > 1 ? heads.token_stride : 0}
             .is_in_pieces(16);
}

template <class T, class Weights>
status check_layer_sizes(const matrix<T>& x, const model_layers<T, Weights>& model, const kv_cache<T>& cache,
                         const step_requests& requests) {
  if (const status valid = first_error({validate(x), validate(requests.cos_and_sin), check_cache(cache)});
      !valid.ok())
    return valid;
  const cache_shape& shape = cache.shape;
  const auto [hidden, inner, query_heads] = sizes_of(x, model, shape);
  const auto is_width = [](std::int64_t terms) {
    return terms > 0 && terms <= 1 << 20 && terms % half_slice_terms == 0;
  };
  return first_error(
      {require_that(x.rows <= max_linear_rows, "decode_layers takes at most 32 requests"),
       require_that(model.count >= 1 && model.count <= 1 << 10, "the count of layers is not from 1 to 1,024"),
       require_that(shape.head_size == 64 || shape.head_size == 128 || shape.head_size == 256,
                    "the head size is not 64, 128 or 256"),
       require_that(
           is_width(hidden) && is_width(inner),
           "the hidden state or the gated activations are not a multiple of 64 wide, from 64 to 2^20"),
       require_that(
           query_heads >= 1 && query_heads <= 4096 && query_heads % shape.heads == 0 &&
               query_heads / shape.heads <= most_group_heads,
           "there are not 1 to 8 query heads for each of the cache's heads, or more than 4,096 in all"),
       require_that(shape.pages % max(model.count, 1) == 0,
                    "the cache does not have the same number of pages for each layer"),
       require_that(has_adjacent_heads(shape, cache.keys) && has_adjacent_heads(shape, cache.values),
                    "the heads of a token in the cache are not adjacent, or not aligned to 16 bytes"),
       require_that(has_separate_sides(cache), "the cache's keys overlap its values"),
       require_that(requests.page_table.rows == x.rows,
                    "the page table does not have a row for each request"),
       require_that(x.rows == 0 || (requests.page_table.columns > 0 && requests.cos_and_sin.rows > 0),
                    "the page table or the table of cosines and sines is empty"),
       require_that(requests.cos_and_sin.columns == shape.head_size,
                    "the table of cosines and sines is not as wide as a head"),
       require_that(x.is_in_pieces(16) && requests.cos_and_sin.is_in_pieces(16),
                    "the rows of the hidden state, or of the cosines and sines, are not aligned to 16 bytes"),
       require_that((model.query_norm == nullptr) == (model.key_norm == nullptr),
                    "only one of the queries and the keys has a norm"),
       require_that(model.epsilon >= 0, "epsilon is negative or NaN"),
       require_that(model.activation > gating::none && model.activation <= gating::gelu_tanh,
                    "the activation is not silu, gelu or gelu_tanh")});
}

/// The sizes have been checked.
template <class T, class Weights>
status check_layer_memory(const matrix<T>& x, const model_layers<T, Weights>& model, const kv_cache<T>& cache,
                          const step_requests& requests, const workspace& room) {
  const cache_shape& shape = cache.shape;
  const layer_sizes sizes = sizes_of(x, model, shape);
  const const_integer_matrix& table = requests.page_table;
  const std::size_t needed_bytes = layers_workspace_bytes(x.rows, sizes, shape, table.columns);
  const matrix<char> used{static_cast<char*>(room.data), 1, static_cast<std::int64_t>(needed_bytes)};
  const auto keys = page_spans(shape, cache.keys), values = page_spans(shape, cache.values);
  const auto check_read = [&](const auto& read) {
    return first_error(
        {validate(read),
         require_that(!overlaps(read, x, used, keys, values),
                      "the hidden state, the cache or the workspace overlaps another argument")});
  };
  const auto check_norm = [&](const T* weights, std::int64_t columns) {
    const matrix all{weights, model.count, columns};
    return first_error({check_read(all),
                        require_that(all.is_in_pieces(16), "a norm's weights are not aligned to 16 bytes")});
  };
  const auto check_product = [&](const Weights& weights, const T* bias, std::int64_t channels,
                                 std::int64_t terms, const char* wrong_shape) {
    const auto [all, scales] = parts_of_weights<T>(weights);
    return first_error(
        {require_that(all.rows == model.count * channels && all.columns == terms, wrong_shape),
         check_read(all), check_read(matrix{bias, bias != nullptr ? model.count : 0, channels}),
         check_scales(weights, x, used, keys, values),
         require_that(all.is_in_pieces(16), "the rows of the weights are not aligned to 16 bytes"),
         require_that(channels % (1 << scales.shift) == 0,
                      "with block scales, a layer's rows are a multiple of 128")});
  };
  const std::int64_t of_queries = sizes.query_heads * shape.head_size;
  return first_error(
      {check_product(model.qkv, model.qkv_bias, of_queries + 2 * shape.heads * shape.head_size, sizes.hidden,
                     "qkv does not have, for each layer, a row for each element of the queries, keys and "
                     "values, as wide as the hidden state"),
       check_product(model.output, model.output_bias, sizes.hidden, of_queries,
                     "output does not have, for each layer, a row for each element of the hidden state, as "
                     "wide as the queries"),
       check_product(model.gate_and_up, model.gate_and_up_bias, 2 * sizes.inner, sizes.hidden,
                     "gate_and_up does not have, for each layer, two rows for each column of down, as wide "
                     "as the hidden state"),
       check_product(model.down, model.down_bias, sizes.hidden, sizes.inner,
                     "down does not have, for each layer, a row for each element of the hidden state"),
       check_norm(model.attention_norm, sizes.hidden), check_norm(model.mlp_norm, sizes.hidden),
       check_norm(model.query_norm, model.query_norm != nullptr ? shape.head_size : 0),
       check_norm(model.key_norm, model.key_norm != nullptr ? shape.head_size : 0),
       check_read(requests.cos_and_sin),
       require_that(room.bytes >= needed_bytes && room.data != nullptr,
                    "the workspace is smaller than layers_workspace_bytes says"),
       require_that(used.is_in_pieces(16), "the workspace is not aligned to 16 bytes"),
       check_integers(table.first, table.rows, table.columns, table.stride, x, used, keys, values),
       check_integers(requests.lengths, 1, x.rows, 0, x, used, keys, values),
       require_that(!overlaps(x, used) && !overlaps_cache(cache, x, used),
                    "the hidden state, the cache and the workspace overlap")});
}

}  // namespace warpwise::kernels::detail
