// The warps that feed the stream of `decode_layers`.
//
// While a block waits for other blocks, its stream fills up, and memory would stand idle. So one more warp may make the same calls as the
// feeding warps, and bring the items that do not fit yet into L2.
#pragma once

#include <warpwise/kernels/detail/layers_plan.cuh>

namespace warpwise::kernels::detail {

/// What the warp that looks ahead needs to know.
struct alignas(16) feeding_progress {
  /// A prefetch cannot be waited for, but a copy of some of its bytes can. Nothing reads them.
  char sample[16];
  barrier<scope::block> has_sample;
  /// Twice the number of the next item, and 1 more if the stream has no room for it.
  int state;
  int merged_layers;

  template <class Form>
  WARPWISE_DEVICE static feeding_progress& of(const layers_plan<Form>& plan) {
    return shared_at<feeding_progress>(plan.progress_offset);
  }

  WARPWISE_DEVICE void prepare() {
    has_sample.init(1);
    state = merged_layers = 0;
  }
};

class lookahead {
 public:
  WARPWISE_DEVICE explicit lookahead(feeding_progress& progress) : progress_(progress) {}

  /// Waits until that item is due, and prefetches it, unless the feeding warps come to it first.
  template <class Tile, class Place>
  WARPWISE_DEVICE void prefetch(int item, const tensor_map<const Tile>& map, int count, Place place_of) {
    // Once it is ahead it goes on, or memory would stand idle while the feeding warps catch up from L2.
    for (;; __nanosleep(pause_ns)) {
      const int state = read(progress_.state), lead = item - state / 2;
      is_ahead_ = is_ahead_ && lead >= 0;
      if (lead < 0) return;
      if (lead < most_lead && (state % 2 != 0 || (is_ahead_ && lead >= most_lead / 2))) break;
    }
    is_ahead_ = true;
    prefetch_tiles(map, count, place_of);
    take_sample(map.tensor(), place_of(0));
  }

  /// A block that has finished its attention early must not take memory's time from those that it waits for.
  WARPWISE_DEVICE void wait_for_merge(int layer) {
    while (read(progress_.merged_layers) <= layer) __nanosleep(pause_ns);
    is_ahead_ = false;
  }

  WARPWISE_DEVICE void wait_for_sample() const {
    phase last = samples_.next();
    progress_.has_sample.wait(last);
    sync(warp{});
  }

 private:
  /// On an H100, those of all blocks fill half of L2.
  static constexpr int most_lead = 12;
  static constexpr unsigned pause_ns = 100;

  WARPWISE_DEVICE static int read(const int& word) {
    return shuffle(warp{}, load_or(lane_id() == 0, &word, 0, relaxed<scope::block>, space::shared), 0);
  }

  /// To wait for the sample of the item before keeps memory's queue short. A plain load would delay the block's other loads, which return in order.
  template <class T, int Rank>
  WARPWISE_DEVICE void take_sample(const tensor_view<T, Rank>& tensor, const tensor_place<Rank>& at) {
    T* from = tensor.data;
    WARPWISE_UNROLL
    for (int i = 0; i + 1 < Rank; ++i)
      from += min<std::int64_t>(at.indices[i], tensor.sizes[i] - 1) * tensor.strides[i];
    wait_for_sample();
    load_bulk(warp{}, progress_.sample, from, sizeof progress_.sample, progress_.has_sample, already_fenced);
    sync(warp{});
    if (elect(warp{})) progress_.has_sample.arrive();
    samples_ = samples_.next();
  }

  feeding_progress& progress_;
  bool is_ahead_ = false;
  phase samples_;
};

/// The warps whose turn is below `feeding_warps` feed the stream, and the next looks ahead.
class layers_feeder {
 public:
  static constexpr bool can_look_ahead = target::has_tensor_maps;

  WARPWISE_DEVICE layers_feeder(const layers_stream& items, feeding_progress& progress, int turn)
      : feeder_(items.feed_from<feeding_warps>(static_cast<const void*>(nullptr), turn % feeding_warps)),
        progress_(progress),
        ahead_(progress),
        turn_(turn) {}

  WARPWISE_DEVICE ~layers_feeder() {
    tell(INT_MAX);
    if (looks_ahead()) ahead_.wait_for_sample();
  }

  /// The next item is one or two tiles, whose places are `place_of(i)`.
  template <class Tile, class Place>
  WARPWISE_DEVICE void load(const tensor_map<const Tile>& map, int count, Place place_of) {
    start_item();
    if (looks_ahead()) return ahead_.prefetch(item_, map, count, place_of);
    feeder_.fill_in_bulk([&](layers_stage& stage, const void*, barrier<scope::block>& full) {
      load_tiles(stage, map, count, place_of, full);
    });
  }

  /// The next item is what `fill(stage)` copies or stores. It is not prefetched.
  template <class Fill>
  WARPWISE_DEVICE void fill(Fill fill) {
    start_item();
    if (!looks_ahead()) feeder_.fill([&](layers_stage& stage, const void*) { fill(stage); });
  }

  WARPWISE_DEVICE void end_cache(int layer) {
    if (looks_ahead()) ahead_.wait_for_merge(layer);
  }

 private:
  WARPWISE_DEVICE bool looks_ahead() const { return can_look_ahead && turn_ == feeding_warps; }

  WARPWISE_DEVICE void tell(int state) {
    if constexpr (can_look_ahead)
      store_if(turn_ == 0 && lane_id() == 0, &progress_.state, state, relaxed<scope::block>, space::shared);
  }

  WARPWISE_DEVICE void start_item() {
    ++item_;
    if (can_look_ahead && turn_ == 0 && item_ % feeding_warps == 0)
      tell(2 * item_ + (feeder_.is_full() ? 1 : 0));
  }

  stream_feeder<layers_stage, const void*, feeding_warps> feeder_;
  feeding_progress& progress_;
  lookahead ahead_;
  int turn_;
  int item_ = -1;
};

}  // namespace warpwise::kernels::detail
