// While a block of `decode_layers` waits for other blocks, its stream fills up, and memory would stand idle. So one more warp makes the same
// calls as the feeding warps, and brings the items that do not fit yet into L2.
#pragma once

#include <warpwise/kernels/detail/layers_plan.cuh>

namespace warpwise::kernels::detail {

struct alignas(16) feeding_progress {
  /// Twice the number of the next item, and 1 more if the stream has no room for it.
  int state;
  /// Nothing reads it. To store a word here, a warp must wait for that word's load.
  unsigned sink;

  template <class Form>
  WARPWISE_DEVICE static feeding_progress& of(const layers_plan<Form>& plan) {
    return shared_at<feeding_progress>(plan.progress_offset);
  }
};

/// The warps whose turn is below `feeding_warps` feed the stream, and the next looks ahead.
class layers_feeder {
 public:
  static constexpr int warps = feeding_warps + (target::has_bulk_copy ? 1 : 0);

  WARPWISE_DEVICE layers_feeder(const layers_stream& items, feeding_progress& progress, int turn)
      : feeder_(items.feed_from<feeding_warps>(static_cast<const void*>(nullptr), turn % feeding_warps)),
        progress_(progress),
        turn_(turn) {}
  WARPWISE_DEVICE ~layers_feeder() { tell(INT_MAX); }

  /// Like that of `stream_feeder`.
  WARPWISE_DEVICE void gather(int offset, const void* from, int size) {
    const int item = items_++;
    if (turn_ == feeding_warps) return look_ahead(item, static_cast<const char*>(from), size);
    if (warps > feeding_warps && turn_ == 0 && item % feeding_warps == 0)
      tell(2 * item + (feeder_.is_full() ? 1 : 0));
    feeder_.gather(offset, from, size);
  }

 private:
  /// On an H100, those of all blocks fill half of L2.
  static constexpr int most_lead = 12;
  static constexpr unsigned pause_ns = 100;

  WARPWISE_DEVICE void tell(int state) {
    store_if(turn_ == 0 && lane_id() == 0, &progress_.state, state, relaxed<scope::block>, space::shared);
  }

  WARPWISE_DEVICE void look_ahead(int item, const char* from, int size) {
    // Once it is ahead it goes on, or memory would stand idle while the feeding warps catch up from L2.
    for (;; __nanosleep(pause_ns)) {
      const int state = shuffle(
                    warp{},
                    load_or(lane_id() == 0, &progress_.state, 0, relaxed<scope::block>, space::shared), 0),
                lead = item - state / 2;
      is_ahead_ = is_ahead_ && lead >= 0;
      if (lead < 0) return;
      if (lead < most_lead && (state % 2 != 0 || (is_ahead_ && lead >= feeding_warps))) break;
    }
    is_ahead_ = true;
    if (size != 0) prefetch_bulk(from, size);
    // A prefetch cannot be waited for, but a load of its last word can. That keeps memory's queue short.
    store_if(lane_id() == 0, &progress_.sink, last_word_, space::shared);
    last_word_ = load_or(size != 0, reinterpret_cast<const unsigned*>(from + size) - 1, 0U,
                         relaxed<scope::device>, space::global);
  }

  stream_feeder<layers_stage, const void*, feeding_warps> feeder_;
  feeding_progress& progress_;
  int turn_;
  int items_ = 0;
  bool is_ahead_ = false;
  unsigned last_word_ = 0;
};

}  // namespace warpwise::kernels::detail
