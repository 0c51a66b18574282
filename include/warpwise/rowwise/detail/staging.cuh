// Stores a warp's short rows in aligned vectors, where they lie side by side. Stored directly, each sector of memory would be
// written a part at a time, which is what L2 is slowest at.
#pragma once

#include <warpwise/rowwise/detail/layout.cuh>

namespace warpwise::detail {

template <class Layout, class T>
class staged_rows {
 public:
  /// Each lane gives its own row.
  WARPWISE_DEVICE staged_rows(T* row, int columns)
      : above_((lane_id() >> last_lane(blockDim.x)) * columns),
        count_((warp_size >> last_lane(blockDim.x)) * columns),
        first_(row - above_) {}

  /// The formula may have kept some of the warp's rows from this store, or sent them elsewhere.
  WARPWISE_DEVICE bool are_side_by_side(bool is_whole) const {
    return __activemask() == warp::mask() && all(warp{}, shuffle(warp{}, first_, 0) == first_ && is_whole);
  }

  /// The whole warp calls. `write(row)` puts the caller's elements in shared memory.
  template <class Write>
  WARPWISE_DEVICE void store(Write write) const {
    // As far past a multiple of 16 bytes as in global memory, so that nothing has to be shifted.
    const auto misalignment = static_cast<unsigned>(reinterpret_cast<size_t>(first_)) % 16;
    const unsigned own_warp = (threadIdx.y * blockDim.x + threadIdx.x) / warp_size;
    T* staged = &shared_at<T>(own_warp * Layout::staging_bytes + misalignment);
    sync(warp{});
    write(staged + above_);
    sync(warp{});

    constexpr int width = 16 / sizeof(T);
    const int head = min(static_cast<int>((0 - misalignment) % 16 / sizeof(T)), count_),
              body = (count_ - head) & -width, lane = lane_id();
    WARPWISE_UNROLL
    for (int i = 0; i < Layout::pieces; i += width) {
      const int at = i * warp_size + lane * width;
      if (at < body)
        warpwise::store(first_ + head + at, load_vec<width>(staged + head + at, space::shared),
                        space::global);
    }
    // The elements before and after the body are fewer than the lanes.
    if (const int at = lane < head ? lane : lane + body; at < count_)
      warpwise::store(first_ + at, load(staged + at, space::shared), space::global);
  }

 private:
  int above_;
  int count_;
  T* first_;
};

}  // namespace warpwise::detail
