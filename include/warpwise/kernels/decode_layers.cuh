// All the layers of a decode step in one launch.
#pragma once

#include <cmath>

#include <warpwise/kernels/detail/layers_checks.cuh>
#include <warpwise/kernels/detail/layers_kernel.cuh>
#include <warpwise/kernels/detail/streaming_device.cuh>

namespace warpwise {
namespace kernels::detail {

/// The checked arguments of `decode_layers`, for as many requests as one launch takes.
template <class T, class Weights>
struct layers_call {
  matrix<T> x;
  const model_layers<T, Weights>& model;
  const kv_cache<T>& cache;
  step_requests requests;
  char* room;
  streaming_device device;
  cudaStream_t stream;
  /// Which of the `requests` the first row of `x` is.
  int first_request = 0;

  layers_room places() const {
    return {x.rows, sizes_of(x, model, cache.shape), cache.shape, requests.page_table.columns};
  }

  template <class Element>
  Element* at(std::int64_t offset) const {
    return reinterpret_cast<Element*>(room + offset);
  }
};

template <class Form, class T, class Weights>
layer_product<Form> plan_product(const matrix<T>& out, const linear_input<T>& in, const Weights& weights,
                                 const T* bias, epilogue<T> after, int blocks,
                                 const streaming_device& device) {
  const auto [values, scales] = parts_of_weights<T>(weights);
  after.bias = bias;
  product_plan<Form> first{{out, in, values, after, scales}};
  first.deal_out(blocks);
  first.is_input_aligned = true;
  const int channels = first.columns * first.bands_of_column();
  layer_product<Form> product{first, channels, (channels >> scales.shift) * scales.stride,
                              bias != nullptr ? channels : 0, Form::has_norm ? first.terms : 0};
  product.has_map = device.has_tensor_maps && make_band_map<Form>(product.map, values);
  return product;
}

template <class T>
bool make_cache_map(tensor_map<const cache_stage<T>>& map, const cache_shape& shape,
                    const cache_heads<T>& side) {
  const std::int64_t panels = shape.heads * shape.head_size / warp_columns;
  return shape.page_size % stage_tokens == 0 &&
         make_tensor_map(map, {side.data,
                               {shape.pages, panels, shape.page_size, warp_columns},
                               {side.page_stride, warp_columns, side.token_stride, 1}})
             .ok();
}

template <class T, class Weights>
layers_attention<T> plan_attention(const layers_call<T, Weights>& call) {
  const cache_shape& shape = call.cache.shape;
  const layers_room places = call.places();
  const std::int64_t query_heads = sizes_of(call.x, call.model, shape).query_heads;
  constexpr float log2_of_e = 1.44269504088896F;
  const auto& [table, lengths, angles] = call.requests;
  layers_attention<T> plan{
      {call.template at<T>(places.new_heads), call.x.rows, (query_heads + 2 * shape.heads) * shape.head_size},
      {call.template at<T>(places.attended), call.x.rows, query_heads * shape.head_size},
      call.model.query_norm,
      call.model.key_norm,
      call.model.epsilon,
      angles,
      log2_of_e / std::sqrt(static_cast<float>(shape.head_size)),
      call.cache.keys,
      call.cache.values,
      static_cast<int>(shape.pages / call.model.count),
      divisor(static_cast<std::uint32_t>(shape.page_size)),
      table,
      lengths,
      static_cast<int>(table.rows),
      call.first_request,
      static_cast<int>(min<std::int64_t>(section_rule(shape, table.columns).capacity, angles.rows)),
      static_cast<int>(shape.heads),
      static_cast<int>(query_heads / shape.heads),
      shape.head_size == 64    ? 6
      : shape.head_size == 128 ? 7
                               : 8,
      static_cast<int>(divide_up(shape.heads * shape.head_size, bundle_columns)),
      call.template at<float>(places.parts),
      static_cast<int>(places.part_floats),
      call.template at<T>(places.missing_row)};
  plan.has_maps = call.device.has_tensor_maps && make_cache_map(plan.maps[0], shape, call.cache.keys) &&
                  make_cache_map(plan.maps[1], shape, call.cache.values);
  return plan;
}

/// The scratch comes first, then the products' input or a bundle's heads, then the table of requests, and then the stream.
template <class Form>
void share_layers_memory(layers_plan<Form>& plan, int bytes) {
  using product_form = typename Form::plain;
  const auto& down = plan.narrowing[1].first;
  const int norm_rows = product_form::team_blocks, start = sizeof(linear_scratch<product_form>),
            table_bytes = sizeof(request_table) + sizeof(feeding_progress) + sizeof(set_barriers);
  // A span of more chunks saves a trip to L2 for each, which is worth a stage or two.
  constexpr int wanted_bytes = 24 << 10;
  const int least_bytes =
      max<int>((down.held_rows() + norm_rows) * down.row_bytes(), bundle_rows<typename Form::element>::bytes);
  plan.room = plan.room.between(start + max(least_bytes, wanted_bytes) + table_bytes, bytes);
  plan.room.stages -= plan.room.stages % feeding_warps;
  plan.room.offset += (bytes - plan.room.end()) / alignof(layers_stage) * alignof(layers_stage);
  plan.barriers_offset = plan.room.offset - sizeof(set_barriers);
  plan.progress_offset = plan.barriers_offset - sizeof(feeding_progress);
  plan.attention.table_offset = plan.room.offset - table_bytes;
  const auto choose_span = [&](auto& product, int rows, int most_chunks) {
    const int row_bytes = (plan.attention.table_offset - start) / rows - spare_row_bytes;
    product.span_terms = max(min(row_bytes / 2 / chunk_terms, most_chunks), 1) * chunk_terms;
  };
  for (auto& each : plan.widening)
    choose_span(each.first, down.held_rows() + norm_rows,
                span_loader<typename Form::with_norm>::most_chunks(down.rows));
  for (auto& each : plan.narrowing)
    choose_span(each.first, down.held_rows(), span_loader<product_form>::most_chunks(down.rows));
}

/// Where the time goes into the blocks' waits for each other, those end sooner if memory is not quite busy. That is so for many requests, and for little to stream.
template <class Form>
void pace_stream(layers_plan<Form>& plan, int blocks) {
  const auto count = [](const auto& product) { return std::int64_t{product.channels} * product.first.terms; };
  std::int64_t weights = 0;
  for (int i = 0; i < 2; ++i) weights += count(plan.widening[i]) + count(plan.narrowing[i]);
  const std::int64_t stream_bytes = plan.room.end() - plan.room.offset;
  const bool is_small =
                 2 * weights * std::int64_t{sizeof(typename Form::plain::weight)} < 3 * stream_bytes * blocks,
             has_few_rows = plan.x.rows <= 2;
  // A deeper queue would delay the results that the blocks wait for.
  plan.room.in_flight = feeding_warps;
  plan.room.eager = min((has_few_rows ? 3 : 2) * feeding_warps, plan.room.stages);
  plan.room.rest_ns = is_small && has_few_rows ? 500 : is_small || Form::plain::is_paired ? 150 : 0;
  // For the batches between these, prefetches delay the blocks' results by more than they gain.
  plan.looks_ahead = has_few_rows || Form::plain::is_paired;
}

template <class Form, class T, class Weights>
status launch_layers(const layers_call<T, Weights>& call) {
  using with_norm = typename Form::with_norm;
  using plain = typename Form::plain;
  const model_layers<T, Weights>& model = call.model;
  launch_config config{1, layers_threads, static_cast<std::size_t>(call.device.most_bytes), call.stream};
  config.cluster.x = plain::team_blocks;
  config.cooperative = true;
  int blocks = 0;
  if (const status found = resident_blocks(blocks, config, layers_kernel<Form>); !found.ok()) return found;
  blocks = max(min(blocks, call.device.sms) / plain::team_blocks, 1) * plain::team_blocks;

  const layers_attention<T> attention = plan_attention(call);
  const layers_room places = call.places();
  const auto results = [&](std::int64_t offset, std::int64_t columns) {
    return matrix{call.template at<T>(offset), call.x.rows, columns};
  };
  const matrix<T> x = results(places.first_set, call.x.columns),
                  middle = results(places.middle_state, x.columns),
                  qkv = results(places.new_heads, attention.new_heads.columns),
                  activations = results(places.activations, sizes_of(x, model, call.cache.shape).inner);
  layers_plan<Form> plan{
      {plan_product<with_norm, T>(qkv, normalized(x, model.attention_norm, model.epsilon), model.qkv,
                                  model.qkv_bias, {}, blocks, call.device),
       plan_product<with_norm, T>(activations, normalized(middle, model.mlp_norm, model.epsilon),
                                  model.gate_and_up, model.gate_and_up_bias, model.activation, blocks,
                                  call.device)},
      {plan_product<plain, T>(middle, attention.out, model.output, model.output_bias, plus_residual(x),
                              blocks, call.device),
       plan_product<plain, T>(x, activations, model.down, model.down_bias, plus_residual(middle), blocks,
                              call.device)},
      attention,
      model.count,
      {},
      call.x,
      call.room + places.first_set,
      places.set_bytes,
      0,
      0,
      call.template at<unsigned>(0)};
  share_layers_memory(plan, call.device.most_bytes);
  pace_stream(plan, blocks);
  // All bits set are NaN in both f16 and bf16.
  if (const status set = cudaMemsetAsync(call.room, 0xFF, layers_room::first_set, call.stream); !set.ok())
    return set;
  return launch_blocks(blocks, config, layers_kernel<Form>, plan);
}

template <class T, class Weights>
status choose_layers(layers_call<T, Weights> call) {
  using weight =
      std::remove_const_t<typename decltype(parts_of_weights<T>(call.model.qkv).values)::element_type>;
  using paired = layers_form<T, weight, 2, true>;
  if (call.x.rows > octet_rows) {
    cudaFuncAttributes compiled{};
    if (const status found = cudaFuncGetAttributes(&compiled, layers_kernel<paired>); !found.ok())
      return found;
    if (compiled.ptxVersion >= 90) return launch_layers<paired>(call);
  }
  // With no clusters, the requests go in several launches.
  status result;
  for (std::int64_t left = call.x.rows; left > 0 && result.ok(); left -= octet_rows) {
    call.x.rows = min<std::int64_t>(left, octet_rows);
    result = launch_layers<layers_form<T, weight, 1, false>>(call);
    call.x.data = call.x.row(call.x.rows);
    call.first_request += octet_rows;
  }
  return result;
}

}  // namespace kernels::detail

/// Takes the hidden state `x`, with a row for each of at most 32 requests, through all the layers, in place. Each layer appends the
/// new token's key and value to its own pages of the cache, which has an equal number of pages for each layer in turn.
///
/// A request of length 0 is padding, and leaves the cache alone. One that names a page outside its layer's, or is longer than its row of the
/// table or than `cos_and_sin`, gives NaN. So does one that reads a token which this call appends, or appends to the same
/// place as another. Otherwise a request's result has the same bits whatever the other requests.
///
/// The blocks wait for each other, so this is a cooperative launch that takes the whole device.
template <class T, class Weights>
status decode_layers(const matrix<T>& x, const model_layers<T, Weights>& model, const kv_cache<T>& cache,
                     const step_requests& requests, const workspace& room, cudaStream_t stream) {
  using namespace kernels::detail;
  if (const status sized = check_layer_sizes(x, model, cache, requests); !sized.ok()) return sized;
  if (const status checked = check_layer_memory(x, model, cache, requests, room); !checked.ok() || x.empty())
    return checked;
  streaming_device device;
  if (const status found = device.find(); !found.ok()) return found;
  return choose_layers(
      layers_call<T, Weights>{x, model, cache, requests, static_cast<char*>(room.data), device, stream});
}

}  // namespace warpwise
