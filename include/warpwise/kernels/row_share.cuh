// The part of a row that one thread holds at a time.
#pragma once

#include <warpwise/float_formats.cuh>
#include <warpwise/warpwise.cuh>

namespace warpwise::detail {

inline constexpr int piece_bytes = 16;
template <class T>
inline constexpr int piece_width = piece_bytes / sizeof(T);

template <class T>
WARPWISE_DEVICE int misalignment(const T* pointer) {
  return static_cast<int>(reinterpret_cast<size_t>(pointer) % piece_bytes);
}

template <class T>
WARPWISE_DEVICE int bytes_to_alignment(const T* pointer) {
  return (piece_bytes - misalignment(pointer)) % piece_bytes;
}

/// Count pieces of Width elements, which start at column `first` and are `step` apart. Those from `end` on do not exist.
/// Unless Aligned, a row's pieces may start anywhere, and move in narrower accesses where they must.
template <class T, int Width, int Count, bool Aligned>
struct row_share {
  using piece = vec<T, Width>;
  using values = vec<piece, Count>;
  static constexpr int count = Count;

  int first;
  int step;
  int end;

  WARPWISE_DEVICE bool has(int i) const { return first + i * step < end; }

  // The branch is outside the loop, so that all the loads are in flight together.
  WARPWISE_DEVICE values load(const T* row, T fill) const {
    const T* start = row + first;
    if (Aligned || misalignment(start) == 0) return load_as<alignof(piece)>(start, fill);
    if constexpr (sizeof(T) == 2 && !Aligned) {
      if (misalignment(start) % 4 != 0) return load_between_words(start, fill);
    }
    return load_as<min<int>(4, alignof(piece))>(start, fill);
  }

  WARPWISE_DEVICE void store(T* row, int i, const piece& value) const {
    T* to = row + first + i * step;
    if (Aligned || misalignment(to) == 0) {
      warpwise::store(to, value, space::global);
    } else {
      warpwise::store(to, value, space::global, aligned<sizeof(T)>);
    }
  }

 private:
  template <int Alignment>
  WARPWISE_DEVICE values load_as(const T* start, T fill) const {
    values result;
    WARPWISE_UNROLL
    for (int i = 0; i < Count; ++i)
      result[i] = load_vec_or<Width>(has(i), start + i * step, fill, space::global, aligned<Alignment>);
    return result;
  }

  /// Five loads, where single elements would take eight.
  WARPWISE_DEVICE values load_between_words(const T* start, T fill) const {
    values result;
    WARPWISE_UNROLL
    for (int i = 0; i < Count; ++i) {
      const T* from = start + i * step;
      const auto middle = load_vec_or<Width - 2>(has(i), from + 1, fill, space::global);
      result[i][0] = load_or(has(i), from, fill, space::global);
      result[i][Width - 1] = load_or(has(i), from + Width - 1, fill, space::global);
      WARPWISE_UNROLL
      for (int j = 0; j < Width - 2; ++j) result[i][j + 1] = middle[j];
    }
    return result;
  }
};

}  // namespace warpwise::detail
