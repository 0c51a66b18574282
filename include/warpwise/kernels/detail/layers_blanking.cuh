// Blanking the results of `decode_layers` for their next use.
//
// A layer's last product reads that layer's set of results, and writes to the next set. Meanwhile the third set is blanked. So the blanking
// warps have a whole layer's time for their one barrier of the grid, and the other warps seldom wait for them.
#pragma once

#include <warpwise/kernels/detail/layers_requests.cuh>

namespace warpwise::kernels::detail {

struct alignas(16) set_barriers {
  /// The block's warps have read all that they need of a set.
  barrier<scope::block> is_used;
  /// All the blocks have blanked one more set.
  barrier<scope::block> is_blank;

  template <class Form>
  WARPWISE_DEVICE static set_barriers& of(const layers_plan<Form>& plan) {
    return shared_at<set_barriers>(plan.barriers_offset);
  }

  WARPWISE_DEVICE void prepare() {
    is_used.init(1);
    is_blank.init(1);
  }
};

template <class Form>
class set_blanker {
  using piece = vec<unsigned, 4>;

 public:
  WARPWISE_DEVICE explicit set_blanker(const layers_plan<Form>& plan)
      : plan_(plan),
        pieces_((reinterpret_cast<char*>(plan.attention.parts) - plan.first_set) / 16 +
                std::int64_t{request_table::of(plan.attention).all_parts()} *
                    (plan.attention.part_floats / 4)) {}

  /// One warp of each block calls.
  WARPWISE_DEVICE void run() {
    const int row_pieces = static_cast<int>(plan_.x.columns) / 8,
              state_pieces = static_cast<int>(plan_.x.rows) * row_pieces;
    WARPWISE_NO_UNROLL
    for (int i = rank(); i < state_pieces; i += size())
      publish_if(true, plan_.first_set + std::int64_t{i} * 16,
                 load_vec<8>(plan_.x.row(i / row_pieces) + i % row_pieces * 8, space::global),
                 relaxed<scope::device>);
    blank(0, state_pieces);
    blank(1, 0);
    meet_all_blocks();
    blank(2, 0);
    phase uses;
    WARPWISE_NO_UNROLL
    for (int layer = 0; layer + 2 < plan_.layers; ++layer) {
      set_barriers::of(plan_).is_used.wait(uses);
      meet_all_blocks();
      blank(layer + result_sets, 0);
    }
  }

 private:
  WARPWISE_DEVICE static int rank() { return static_cast<int>(blockIdx.x) * warp_size + lane_id(); }
  WARPWISE_DEVICE static int size() { return static_cast<int>(gridDim.x) * warp_size; }

  WARPWISE_DEVICE void blank(int layer, int first_piece) const {
    sync(warp{});
    if (layer >= plan_.layers) return;
    auto* const set = reinterpret_cast<piece*>(plan_.place_of(layer).own(plan_.first_set));
    // The sets are written again and again. If they left L2 in between, writing them back would interrupt the stream of weights.
    WARPWISE_NO_UNROLL
    for (std::int64_t i = first_piece + rank(); i < pieces_; i += size())
      store(set + i, repeat<4>(blank_byte * 0x01010101U), space::global, l2::evict_last);
  }

  WARPWISE_DEVICE void meet_all_blocks() {
    signal_add(warp{}, plan_.arrivals, 1, release<scope::device>, space::global);
    expected_ += gridDim.x;
    if (lane_id() != 0) return;
    // Each load that acquires empties L1, where the feeding warp keeps the page table. So only the last look does.
    wait_until(
        plan_.arrivals, [&](unsigned now) { return static_cast<int>(now - expected_) >= 0; },
        relaxed<scope::device>, space::global);
    load(plan_.arrivals, acquire<scope::device>, space::global);
    set_barriers::of(plan_).is_blank.arrive();
  }

  const layers_plan<Form>& plan_;
  /// How much of a set is used.
  std::int64_t pieces_;
  unsigned expected_ = ~0U;
};

}  // namespace warpwise::kernels::detail
