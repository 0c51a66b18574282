// The operator that runs all the layers of a decode step. The first dimension of its weights and its cache counts the layers.
#pragma once

#include "decode.hpp"

namespace warpwise::detail::operators {

/// One product of every layer, as `decode_layers` in kernels/decode.cuh takes it.
struct product_arguments {
  argument weights;
  argument scales;
  argument bias;

  product_arguments(call& in, const tensor& x, const tensor& weight, const tensor& its_bias,
                    const tensor& its_scales, std::int64_t layers, std::int64_t channels,
                    std::int64_t terms) {
    weights = in.read(weight.of_shape({layers, channels, terms}));
    bias = in.read_flat(its_bias.of_type({x.type}).of_shape({layers, channels}));
    if (static_cast<bool>(its_scales) != (weight.type != x.type))
      throw value_error(std::string(its_scales.name) + " go with weights of fp8, and only with them");
    const std::int64_t blocks[] = {layers, (channels + 127) / 128, (terms + 127) / 128};
    const bool has_blocks = its_scales.of_type({dtype::Float}).size.equals(blocks);
    if (its_scales && !has_blocks && !its_scales.size.equals({layers, channels}) &&
        !its_scales.size.equals({layers, channels, 1}))
      throw its_scales.wrong_shape(text_of({layers, channels}) + " for each channel, or " + text_of(blocks) +
                                   " for each block");
    scales = has_blocks ? in.read(its_scales) : in.read_flat(its_scales);
    scales.integer = has_blocks;
  }
};

/// The first page of a cache that has the pages of one layer after those of another. It is never copied.
inline argument first_page_of_layers(call& in, const tensor& cache) {
  const sizes size = cache.size, stride = cache.stride;
  if (stride[4] != 1 || (size[0] > 1 && size[1] > 1 && stride[0] != size[1] * stride[1]))
    throw value_error(
        std::string(cache.name) +
        " needs contiguous heads, and evenly spaced pages through all the layers. Its strides are " +
        text_of(stride));
  return in.write_as(cache,
                     argument{cache.data, size[2], size[3], size[4], stride[2], stride[3],
                              cache.element_bytes, stride[size[1] > 1 ? 1 : 0]},
                     true);
}

inline void decode_layers(call& in, const tensor& x, const tensor& qkv, const tensor& output,
                          const tensor& gate_and_up, const tensor& down, const tensor& attention_norm,
                          const tensor& mlp_norm, const tensor& key_cache, const tensor& value_cache,
                          const tensor& page_table, const tensor& lengths, const tensor& table,
                          double epsilon, const tensor& query_norm, const tensor& key_norm,
                          const std::string& gate, const tensor& qkv_bias, const tensor& output_bias,
                          const tensor& gate_and_up_bias, const tensor& down_bias, const tensor& qkv_scales,
                          const tensor& output_scales, const tensor& gate_and_up_scales,
                          const tensor& down_scales) {
  const dtype type = x.of_type(half_types).of_dimensions(2, "(requests, hidden size)").type;
  qkv.of_type({type, dtype::Float8_e4m3fn, dtype::Float8_e5m2});
  for (const tensor* each : {&qkv, &output, &gate_and_up, &down})
    each->of_type({qkv.type}).of_dimensions(3, "(layers, output channels, input channels)");
  key_cache.of_type({type}).of_dimensions(5, "(layers, pages, page size, heads, head size)");
  const std::int64_t requests = x.size[0], layers = qkv.size[0], head_size = key_cache.columns();
  for (const tensor* each : {&key_cache, &value_cache})
    each->of_type({type}).of_shape(
        {layers, key_cache.size[1], key_cache.size[2], key_cache.size[3], head_size});
  const cache_shape cache{layers * key_cache.size[1], key_cache.size[2], key_cache.size[3], head_size};
  const layer_sizes of_layer{x.columns(), down.columns(),
                             output.columns() / std::max<std::int64_t>(head_size, 1)};
  const auto norm = [&](const tensor& weights, std::int64_t columns) {
    return in.read_flat(weights.of_type({type}).of_shape({layers, columns}));
  };
  page_table.of_type(index_types)
      .of_dimensions(2, "that of a matrix")
      .of_shape({requests, page_table.columns()});
  lengths.of_type(index_types).of_shape({requests});
  table.of_type({dtype::Float}).of_dimensions(2, "that of a matrix").of_shape({table.size[0], head_size});
  const std::int64_t hidden = of_layer.hidden, of_queries = of_layer.query_heads * head_size;
  const product_arguments to_heads(in, x, qkv, qkv_bias, qkv_scales, layers,
                                   of_queries + 2 * cache.heads * head_size, hidden),
      from_heads(in, x, output, output_bias, output_scales, layers, hidden, of_queries),
      to_inner(in, x, gate_and_up, gate_and_up_bias, gate_and_up_scales, layers, 2 * of_layer.inner, hidden),
      from_inner(in, x, down, down_bias, down_scales, layers, hidden, of_layer.inner);
  const tensor room = in.allocate(
      {static_cast<std::int64_t>(layers_workspace_bytes(requests, of_layer, cache, page_table.columns()))},
      dtype::Byte);
  in.launch({"decode_layers", in_cpp(type), in_cpp(qkv.type)}, {in.write(x),
                                                                integer(layers),
                                                                to_heads.weights,
                                                                to_heads.scales,
                                                                to_heads.bias,
                                                                from_heads.weights,
                                                                from_heads.scales,
                                                                from_heads.bias,
                                                                to_inner.weights,
                                                                to_inner.scales,
                                                                to_inner.bias,
                                                                from_inner.weights,
                                                                from_inner.scales,
                                                                from_inner.bias,
                                                                norm(attention_norm, hidden),
                                                                norm(mlp_norm, hidden),
                                                                norm(query_norm, head_size),
                                                                norm(key_norm, head_size),
                                                                number(epsilon),
                                                                integer(gate_named(gate)),
                                                                integer(cache.pages),
                                                                first_page_of_layers(in, key_cache),
                                                                first_page_of_layers(in, value_cache),
                                                                in.read(page_table),
                                                                in.read(lengths),
                                                                in.read(table),
                                                                in.read(room)});
}

}  // namespace warpwise::detail::operators
