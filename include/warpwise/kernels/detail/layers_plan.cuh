// How one launch runs all the layers of a model.
//
// Each SM has one block. A layer has six phases: the product that gives queries, keys and values, attention, the merge of its parts, and the
// three other products. Eight warps do the arithmetic. Each phase publishes its results, and the next looks at them until they have come. A
// barrier between phases would need a fence, and while memory is busy a fence takes longer than a small product.
//
// Two more warps wait for no phase. They stream all that the block will read, weights and cache alike, through the rest of shared memory. So the
// stream fills while the others wait, and memory stays busy from the first layer to the last. Another warp may look ahead of those two, and the last
// blanks the results that have been used.
#pragma once

#include <warpwise/kernels/detail/linear_weights.cuh>
#include <warpwise/kernels/integers.cuh>
#include <warpwise/kernels/kv_cache.cuh>

namespace warpwise::kernels::detail {

inline constexpr int feeding_warps = 2, blanking_warp = linear_warps + feeding_warps + 1,
                     layers_threads = (blanking_warp + 1) * warp_size;

/// A stage has one or two bands of weights, or the keys or the values of 16 tokens.
using layers_stage = any_stage<full_stage_bytes>;
using layers_stream = stream<layers_stage>;

/// A bundle is as many adjacent heads of the cache as give each warp 64 columns.
inline constexpr int warp_columns = 64, bundle_columns = linear_warps * warp_columns, stage_tokens = 16;

/// Each warp's columns are a panel.
template <class T>
using cache_stage = swizzled_tile<T, 1, linear_warps, stage_tokens, warp_columns>;

inline constexpr int most_group_heads = 8;

/// The two products that read the residual stream have a norm, and the two that add to it have none.
template <class T, class Weights, int Octets, bool IsPaired>
struct layers_form {
  using element = T;
  using with_norm = linear_form<T, Weights, true, Octets, IsPaired>;
  using plain = linear_form<T, Weights, false, Octets, IsPaired>;
};

/// Where the results of a layer's phases are. The layers take turns in three sets of them, and the plans point into the first.
struct layer_place {
  int number;
  /// How many bytes this layer's set is from the first.
  std::int64_t set;

  template <class T>
  WARPWISE_DEVICE T* own(T* in_first_set) const {
    using byte = std::conditional_t<std::is_const_v<T>, const char, char>;
    return reinterpret_cast<T*>(reinterpret_cast<byte*>(in_first_set) + set);
  }
};

/// The first layer's product, and how far each layer's operands are from those of the layer before.
template <class Form>
struct layer_product {
  product_plan<Form> first;
  int channels;
  std::int64_t scales_step;
  int bias_step;
  int norm_step;
  /// Of all the layers' weights.
  bool has_map = false;
  tensor_map<const typename Form::band> map{};

  WARPWISE_DEVICE product_plan<Form> of(const layer_place& layer) const {
    product_plan<Form> plan = first;
    plan.scales.values += layer.number * scales_step;
    plan.after.bias += std::int64_t{layer.number} * bias_step;
    plan.in.weights += std::int64_t{layer.number} * norm_step;
    plan.in.values.data = layer.own(plan.in.values.data);
    plan.out.data = layer.own(plan.out.data);
    plan.after.residual.data = Form::has_norm ? nullptr : layer.own(plan.after.residual.data);
    return plan;
  }
};

template <class T>
struct layers_attention {
  /// For each request, its queries, its keys and then its values.
  matrix<const T> new_heads;
  matrix<T> out;
  /// The weights of the norm of each head, layer after layer, or null.
  const T* query_norm;
  const T* key_norm;
  float epsilon;
  matrix<const float> angles;
  /// log2(e) times the scale of the scores.
  float scale;

  cache_heads<T> keys;
  cache_heads<T> values;
  /// Of one layer.
  int pages;
  divisor page_size;
  /// These are of the whole call, of whose requests a launch may take only some.
  const_integer_matrix page_table;
  const_integers lengths;
  int all_requests;
  int first_request;
  /// The most tokens that both a row of the page table and the angles allow.
  int capacity;

  int cache_heads;
  /// The query heads of one head of the cache.
  int group;
  /// The log2 of the head size.
  int head_shift;
  int bundles;

  /// For each query head, a part has its result and then its maximum and its total weight. Were those of all heads in one line of
  /// memory, the hundreds of warps that wait for them would queue there.
  float* parts;
  int part_floats;
  /// A bundle's row of NaN, which stands in for the tokens of a page that is not in the cache.
  const T* missing_row;
  /// Where the block's `request_table` is in shared memory.
  int table_offset = 0;
  /// Of the keys and of the values. They exist only if a stage's tokens are always in one page.
  bool has_maps = false;
  tensor_map<const cache_stage<T>> maps[2]{};

  WARPWISE_DEVICE int head_size() const { return 1 << head_shift; }
  /// Where a head starts in a part.
  WARPWISE_DEVICE int place_of_head(int head) const { return head * (head_size() + total_floats); }
  WARPWISE_DEVICE int query_heads() const { return cache_heads * group; }
  WARPWISE_DEVICE int columns_of_bundle(int bundle) const {
    return min((cache_heads << head_shift) - bundle * bundle_columns, bundle_columns);
  }
};

template <class Form>
struct layers_plan {
  /// Those that give the queries, keys and values and the gated activations, and then the one that follows each.
  layer_product<typename Form::with_norm> widening[2];
  layer_product<typename Form::plain> narrowing[2];
  layers_attention<typename Form::element> attention;
  int layers;
  stream_room<layers_stage> room;
  /// The caller's hidden state. Each set starts with a dense copy of it, as its layer finds it.
  matrix<typename Form::element> x;
  char* first_set;
  std::int64_t set_bytes;
  /// Where the block's `set_barriers` and `feeding_progress` are in shared memory.
  int barriers_offset;
  int progress_offset;
  /// It starts with all bits set.
  unsigned* arrivals;
  bool looks_ahead = false;

  WARPWISE_DEVICE layer_place place_of(int layer) const { return {layer, layer % result_sets * set_bytes}; }
};

WARPWISE_DEVICE warps<linear_warps> multiplying_team() { return {0, barrier_id<1>}; }

/// The feeding warps of all blocks prefetch `count` elements between them. Such operands were last used a whole step ago.
template <class T>
WARPWISE_DEVICE void prefetch_in_all_blocks(const T* first, std::int64_t count) {
  constexpr int step = 64 / sizeof(T);
  WARPWISE_NO_UNROLL
  for (std::int64_t i = (lane_id() * gridDim.x + blockIdx.x) * step; i < count + step - 1;
       i += warp_size * gridDim.x * step)
    prefetch(first + min(i, count - 1));
}

}  // namespace warpwise::kernels::detail
