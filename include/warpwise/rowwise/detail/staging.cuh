// Moves a warp's elements through shared memory: to store short rows in aligned vectors, and to reduce in the order of whole pieces.
// Stored directly, each sector of short rows would be written a part at a time, which is what L2 is slowest at.
//
// Every use of the warp's room ends with a sync of the warp, so the next use may write at once.
#pragma once

#include <warpwise/rowwise/detail/layout.cuh>

namespace warpwise::detail {

template <class T, class Layout>
WARPWISE_DEVICE T* staging_room(unsigned skipped_bytes = 0) {
  const unsigned own_warp = (threadIdx.y * blockDim.x + threadIdx.x) / warp_size;
  return &shared_at<T>(own_warp * Layout::staging_bytes + skipped_bytes);
}

/// A warp's short rows, where they lie side by side.
template <class Layout, class T>
class staged_rows {
 public:
  /// Each lane gives its own row.
  WARPWISE_DEVICE staged_rows(T* row, int columns)
      : above_(Layout::above(columns)),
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
    T* staged = staging_room<T, Layout>(misalignment);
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
    sync(warp{});
  }

 private:
  int above_;
  int count_;
  T* first_;
};

/// Moves values that are held as elements to the lanes and places that a whole piece would give them. All the warp's running lanes call.
template <class Layout, int Width>
WARPWISE_DEVICE vec<float, Width> as_whole_piece(const vec<float, Width>& values) {
  auto* const room = staging_room<float, Layout>();
  float* const own = room + Layout::above(Layout::lanes() * Width) + (lane_id() & (Layout::lanes() - 1));
  WARPWISE_UNROLL
  for (int i = 0; i < Width; ++i) store(own + i * Layout::lanes(), values[i], space::shared);
  sync(warp{});
  const auto piece = load_vec<Width>(room + lane_id() * Width, space::shared, aligned<min(4 * Width, 16)>);
  sync(warp{});
  return piece;
}

}  // namespace warpwise::detail
