// The kernel of `decode_layers`. <warpwise/kernels/detail/layers_plan.cuh> says how it works.
#pragma once

#include <warpwise/kernels/detail/layers_attention.cuh>
#include <warpwise/kernels/detail/layers_blanking.cuh>
#include <warpwise/kernels/detail/layers_cache.cuh>
#include <warpwise/kernels/detail/layers_feeder.cuh>
#include <warpwise/kernels/detail/layers_merge.cuh>
#include <warpwise/kernels/detail/layers_products.cuh>

namespace warpwise::kernels::detail {

template <class Form>
WARPWISE_DEVICE void feed_layers(const layers_plan<Form>& plan, const layers_stream& items, int turn) {
  layers_feeder feeder(items, feeding_progress::of(plan), turn);
  new_token_watch watch;
  WARPWISE_NO_UNROLL
  for (int half = 0; half < 2 * plan.layers; ++half) {
    const layer_place layer = plan.place_of(half / 2);
    feed_product(plan.widening[half % 2], layer, feeder);
    if (half % 2 == 0) {
      feed_cache(plan.attention, layer.number, watch, feeder);
      feeder.end_cache(layer.number);
    }
    feed_product(plan.narrowing[half % 2], layer, feeder);
  }
}

/// The two halves of a layer run the same code, which keeps the kernel within the instruction cache.
template <class Form>
WARPWISE_DEVICE void compute_layers(const layers_plan<Form>& plan, layers_stream& items) {
  using scratch = linear_scratch<typename Form::plain>;
  phase trades, blankings;
  // This is for the first two sets.
  set_barriers::of(plan).is_blank.wait(blankings);
  WARPWISE_NO_UNROLL
  for (int half = 0; half < 2 * plan.layers; ++half) {
    const layer_place layer = plan.place_of(half / 2);
    const bool ends_layer = half % 2 != 0, is_last = layer.number + 1 == plan.layers;
    run_product(plan.widening[half % 2].of(layer), items, trades);
    auto narrowing = plan.narrowing[half % 2].of(layer);
    if (!ends_layer) {
      run_attention(plan.attention, layer, {sizeof(scratch)}, items);
      run_merge(plan.attention, layer);
      store_if(layers_feeder::can_look_ahead && threadIdx.x == 0, &feeding_progress::of(plan).merged_layers,
               layer.number + 1, relaxed<scope::block>, space::shared);
    } else if (is_last) {
      narrowing.out = plan.x;
    } else {
      narrowing.out.data =
          reinterpret_cast<typename Form::element*>(plan.place_of(layer.number + 1).own(plan.first_set));
      if (layer.number != 0) set_barriers::of(plan).is_blank.wait(blankings);
    }
    run_product(narrowing, items, trades);
    if (ends_layer && layer.number + 2 < plan.layers) {
      sync(multiplying_team());
      if (threadIdx.x == 0) set_barriers::of(plan).is_used.arrive();
    }
  }
  // The partner's last message needs this block's shared memory.
  if constexpr (Form::plain::is_paired) scratch::own().wait_for_receipt(trades);
}

template <class Form>
__global__ void __launch_bounds__(layers_threads, 1)
    layers_kernel(const __grid_constant__ layers_plan<Form> plan) {
  using product_form = typename Form::plain;
  if constexpr (!product_form::is_paired || target::has_cluster) {
    if (threadIdx.x == multiplying_threads) {
      feeding_progress::of(plan).prepare();
      set_barriers::of(plan).prepare();
      linear_scratch<product_form>::own().prepare(linear_results<product_form, true>::messages);
    }
    if constexpr (product_form::is_paired) cluster::arrive<Form>(relaxed<scope::cluster>);
    if (product_form::own_warp() == 1) fill_request_table(plan.attention);
    layers_stream items(block<layers_threads>{}, plan.room, linear_warps);
    if constexpr (product_form::is_paired) cluster::wait<Form>();
    const int own_warp = warp_id();
    if (own_warp < linear_warps) {
      // A pair's syncs empty L1, so a register that was spilled would come back from L2.
      grow_registers<216>();
      return compute_layers(plan, items);
    }
    shrink_registers<72>();
    if (own_warp < linear_warps + feeding_warps + (layers_feeder::can_look_ahead && plan.looks_ahead ? 1 : 0))
      return feed_layers(plan, items, own_warp - linear_warps);
    if (own_warp == blanking_warp) set_blanker<Form>(plan).run();
  }
}

}  // namespace warpwise::kernels::detail
