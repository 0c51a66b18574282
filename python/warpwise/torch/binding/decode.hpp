// The operators of a decode step: products of few rows, the append to a paged cache, and attention to it.
#pragma once

#include <warpwise/kernels/cache_shape.cuh>

#include "rotary.hpp"

namespace warpwise::detail::operators {

inline constexpr dtypes half_types{dtype::BFloat16, dtype::Half};

/// In the order of `gating`.
inline std::int64_t gate_named(const std::string& activation) {
  const std::initializer_list<const char*> names{"none", "silu", "gelu", "gelu_tanh"};
  const auto* found = std::find(names.begin(), names.end(), activation);
  if (found == names.end())
    throw value_error("gate is '" + activation + "', not 'none', 'silu', 'gelu' or 'gelu_tanh'");
  return found - names.begin();
}

inline void linear(call& in, const tensor& x, const tensor& weight, const tensor& bias,
                   const tensor& residual, const tensor& norm_weight, double epsilon, const std::string& gate,
                   const tensor& scales, bool constant) {
  const dtype type = x.of_type(half_types).with_rows().type;
  weight.of_type({type, dtype::Float8_e4m3fn, dtype::Float8_e5m2}).of_dimensions(2, "that of a matrix");
  const std::int64_t channels = weight.size[0], terms = x.columns(), kind = gate_named(gate);
  weight.of_shape({channels, terms});
  if (kind != 0 && channels % 2 != 0)
    throw weight.wrong_shape("one with two halves of rows, as a gate needs");
  const shape size(x.rows(), kind != 0 ? channels / 2 : channels);
  bias.of_type({type}).of_shape({channels});
  residual.of_type({type}).of_shape(size);
  norm_weight.of_type({type}).of_shape({terms});
  if (static_cast<bool>(scales) != (weight.type != type))
    throw value_error("scales go with a weight of fp8, and only with it");
  const std::int64_t blocks[] = {(channels + 127) / 128, (terms + 127) / 128};
  const bool has_blocks = scales.of_type({dtype::Float}).size.equals(blocks);
  if (scales && !has_blocks && !scales.size.equals({channels}) && !scales.size.equals({channels, 1}))
    throw scales.wrong_shape(text_of({channels}) + " for each channel, or " + text_of(blocks) +
                             " for each block");
  const argument out = in.write(in.result(size, {type})), weights = in.read(weight);
  in.launch({"linear", in_cpp(type), in_cpp(weight.type)},
            {out, in.read(x), in.read(norm_weight), number(epsilon), weights,
             has_blocks ? in.read(scales) : in.read_flat(scales), integer(has_blocks), in.read(bias),
             integer(kind), in.read(residual), integer(constant && !in.has_copied())});
}

/// A tensor of the shape (tokens, heads, head size).
inline argument read_heads(call& in, const tensor& x) {
  const tensor& dense = x.stride[2] == 1 ? x : in.copy_of(x, x.size);
  return {dense.data, x.size[0], x.size[1], x.size[2], dense.stride[0], dense.stride[1], x.element_bytes};
}

inline argument write_heads(call& in, const tensor& x) {
  return in.write_as(x, x.stride[2] == 1 ? std::optional(read_heads(in, x)) : std::nullopt, true);
}

inline const tensor& with_heads(const tensor& x) { return x.of_dimensions(3, "(tokens, heads, head size)"); }

/// A cache, as `cache_of` in kernels/decode.cuh takes it. It is never copied.
struct cache_arguments {
  cache_shape shape;
  argument keys;
  argument values;

  cache_arguments(const tensor& key_cache, const tensor& value_cache, const tensor& key_scale,
                  const tensor& value_scale, const tensor& queries) {
    key_cache.of_type({queries.type, dtype::Float8_e4m3fn, dtype::Float8_e5m2})
        .of_dimensions(4, "(pages, page size, heads, head size)");
    shape = {key_cache.size[0], key_cache.size[1], key_cache.size[2], queries.columns()};
    keys = first_page(key_cache);
    values = first_page(value_cache.of_type({key_cache.type}));
    for (const tensor* each : {&key_scale, &value_scale}) {
      if (*each && product_of(each->of_type({dtype::Float}).size) != 1)
        throw each->wrong_shape("that of one number");
      if (*each && key_cache.type == queries.type)
        throw value_error(std::string(each->name) + " goes only with a cache of fp8");
    }
  }

 private:
  argument first_page(const tensor& x) const {
    if (x.of_shape({shape.pages, shape.page_size, shape.heads, shape.head_size}).stride[3] != 1)
      throw value_error(std::string(x.name) + " needs contiguous heads. Its strides are " +
                        text_of(x.stride));
    return {x.data, x.size[1], x.size[2], x.size[3], x.stride[1], x.stride[2], x.element_bytes, x.stride[0]};
  }
};

template <bool WithLogSumExp>
void paged_attention(call& in, const tensor& queries, const tensor& key_cache, const tensor& value_cache,
                     const tensor& page_table, const tensor& lengths, std::optional<double> scale,
                     const tensor& key_scale, const tensor& value_scale, bool constant) {
  const cache_arguments cache(key_cache, value_cache, key_scale, value_scale,
                              with_heads(queries.of_type(half_types)));
  const std::int64_t requests = queries.size[0];
  page_table.of_type(index_types)
      .of_dimensions(2, "that of a matrix")
      .of_shape({requests, page_table.columns()});
  lengths.of_type(index_types).of_shape({requests});
  const argument out = write_heads(in, in.result(queries.size, {queries.type}));
  const argument logs = WithLogSumExp ? in.write(in.result(queries.rows(), {dtype::Float})) : argument{};
  const auto bytes = static_cast<std::int64_t>(
      attention_workspace_bytes(requests, queries.size[1], cache.shape, page_table.columns()));
  const tensor room = bytes != 0 ? in.allocate({bytes}, dtype::Byte) : tensor();
  in.launch({"paged_attention", in_cpp(queries.type), in_cpp(key_cache.type)},
            {out, logs, read_heads(in, queries), integer(cache.shape.pages), cache.keys, cache.values,
             in.read_flat(key_scale), in.read_flat(value_scale), in.read(page_table), in.read(lengths),
             in.read(room), integer(scale.has_value()), number(scale.value_or(0)),
             integer(constant && !in.has_copied())});
}

inline void merge_attention(call& in, const tensor& first, const tensor& first_log_sum_exp,
                            const tensor& second, const tensor& second_log_sum_exp) {
  second.of_type({with_heads(first.of_type(float_types)).type}).of_shape(first.size);
  for (const tensor* each : {&first_log_sum_exp, &second_log_sum_exp})
    each->of_type({dtype::Float}).of_shape(first.rows());
  in.launch({"merge_attention", in_cpp(first.type)},
            {write_heads(in, in.result(first.size, {first.type})),
             in.write(in.result(first.rows(), {dtype::Float})), read_heads(in, first),
             in.read(first_log_sum_exp), read_heads(in, second), in.read(second_log_sum_exp)});
}

inline void rotate_and_append(call& in, const tensor& queries, const tensor& keys, const tensor& values,
                              const tensor& key_cache, const tensor& value_cache, const tensor& slots,
                              const tensor& positions, const tensor& table, const std::string& pairing,
                              const tensor& query_weight, const tensor& key_weight, double epsilon,
                              bool one_plus, const tensor& key_scale, const tensor& value_scale,
                              bool constant) {
  const cache_arguments cache(key_cache, value_cache, key_scale, value_scale,
                              with_heads(queries.of_type(half_types)));
  const std::int64_t tokens = queries.size[0];
  for (const tensor* each : {&keys, &values})
    each->of_type({queries.type}).of_shape({tokens, cache.shape.heads, queries.columns()});
  for (const tensor* each : {&slots, &positions}) each->of_type(index_types).of_shape({tokens});
  check_rotation(queries.type, table, pairing, query_weight, key_weight, true, queries.columns());
  in.launch(
      {"rotate_and_append", in_cpp(queries.type), in_cpp(key_cache.type), in_cpp(table.type),
       in_cpp(query_weight ? query_weight.type : queries.type)},
      {write_heads(in, queries), read_heads(in, keys), read_heads(in, values), integer(cache.shape.pages),
       in.write_as(key_cache, cache.keys, true), in.write_as(value_cache, cache.values, true),
       in.read_flat(key_scale), in.read_flat(value_scale), in.read(slots), in.read(positions), in.read(table),
       integer(pairing == "adjacent"), in.read(query_weight), in.read(key_weight), number(epsilon),
       integer(one_plus), integer(constant && !in.has_copied())});
}

}  // namespace warpwise::detail::operators
