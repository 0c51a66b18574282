// Keeps a long row's first matrix in shared memory, so that the later passes need not read it again.
#pragma once

#include <warpwise/rowwise/detail/long_team.cuh>

namespace warpwise::detail {

/// A warp's tiles of one row, of which `count` elements exist. Each warp has places of its own, so none waits for another.
template <class Layout, class T>
class kept_tiles {
 public:
  static constexpr bool suit = sizeof(T) == alignof(T) && sizeof(T) * Layout::whole_width == 16;

  WARPWISE_DEVICE kept_tiles(const T* row, int count, const long_team<Layout>& team)
      : row_(row), count_(count), team_(team) {}

  /// All at once, so that the row waits for memory only once.
  WARPWISE_DEVICE void fetch(int batches) const {
    if constexpr (is_whole) {
      fetch_vectors(batches);
    } else {
      // Loads return in order, so after the copies the first of these would wait for the whole row.
      const loose_elements first = load_loose(0, batches);
      fetch_vectors(batches);
      keep(first);
      WARPWISE_NO_UNROLL
      for (int batch = tiles_at_once; batch < batches; batch += tiles_at_once)
        keep(load_loose(batch, batches));
    }
  }

  /// Where that batch's tile starts. The first can be waited for alone.
  WARPWISE_DEVICE const T* wait_for(int batch, bool is_first_run) const {
    using readers = conditional<is_whole, thread, warp>;
    if (is_first_run) {
      wait_async<1>(readers{});
    } else {
      wait_async<0>(readers{});
    }
    return place_of(batch);
  }

 private:
  static constexpr bool is_whole = Layout::cut == row_cut::whole;
  static constexpr int width = Layout::whole_width, tiles_at_once = warp_size / width;

  struct loose_element {
    bool exists;
    T* place;
    T value;
  };

  /// A lane's elements before and after the aligned vectors of a tile.
  struct loose_elements {
    loose_element before;
    loose_element after;
  };

  WARPWISE_DEVICE unsigned misalignment() const {
    return is_whole ? 0 : static_cast<unsigned>(reinterpret_cast<size_t>(row_)) % 16;
  }

  /// How many elements of each tile come before its first aligned vector.
  WARPWISE_DEVICE int head() const { return static_cast<int>((0 - misalignment()) % 16 / sizeof(T)); }

  WARPWISE_DEVICE int length_of(int batch) const {
    const int left = count_ - team_.tile_start(batch);
    return is_whole ? left : min(left, +Layout::tile_columns);
  }

  WARPWISE_DEVICE T* place_of(int batch) const {
    const unsigned warps = blockDim.x / warp_size, tile = batch * warps + threadIdx.x / warp_size;
    return &shared_at<T>(warps * Layout::staging_bytes + tile * Layout::kept_tile_bytes + misalignment());
  }

  WARPWISE_DEVICE void fetch_vectors(int batches) const {
    WARPWISE_NO_UNROLL
    for (int batch = 0; batch < batches; ++batch) {
      const int first = head() + lane_id() * width, left = length_of(batch) - first;
      WARPWISE_UNROLL
      for (int i = 0; i < Layout::tile_columns; i += warp_size * width) {
        T* to = place_of(batch) + first + i;
        const T* from = row_ + team_.tile_start(batch) + first + i;
        if constexpr (is_whole) {
          copy_async_or_zero(i < left, thread{}, to, from, bytes<16>, aligned<16>);
        } else {
          copy_async_if(i + width <= left, thread{}, to, from, bytes<16>, aligned<16>);
        }
      }
      if (batch == 0) commit_async();
    }
    commit_async();
  }

  /// The lanes take several tiles at once, since these loads are not asynchronous.
  WARPWISE_DEVICE loose_elements load_loose(int first_batch, int batches) const {
    const int batch = first_batch + lane_id() / width, length = batch < batches ? length_of(batch) : 0;
    const int before = lane_id() % width, after = head() + (max(length - head(), 0) & -width) + before;
    const T* from = row_ + team_.tile_start(batch);
    const auto at = [&](bool exists, int column) {
      return loose_element{exists, place_of(batch) + column,
                           load_or(exists, from + column, T{}, space::global)};
    };
    return {at(before < min(head(), length), before), at(after < length, after)};
  }

  WARPWISE_DEVICE static void keep(const loose_elements& both) {
    if (both.before.exists) store(both.before.place, both.before.value, space::shared);
    if (both.after.exists) store(both.after.place, both.after.value, space::shared);
  }

  const T* row_;
  int count_;
  const long_team<Layout>& team_;
};

}  // namespace warpwise::detail
