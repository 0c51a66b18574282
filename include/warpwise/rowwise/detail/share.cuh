// The part of a row that one thread holds at a time, and its way to and from memory.
#pragma once

#include <warpwise/rowwise/detail/staging.cuh>

namespace warpwise::detail {

template <class Layout>
class row_share {
 public:
  static constexpr int width = Layout::width, pieces = Layout::pieces, edges = Layout::edges;

  template <class T>
  using held = vec<vec<T, width>, Layout::slots>;

  /// The row's pieces start at column `head`, and the caller's `offset` columns after that.
  WARPWISE_DEVICE row_share(int head, int offset, int columns)
      : head_(head), offset_(offset), columns_(columns) {}

  WARPWISE_DEVICE static int step() { return Layout::lanes() * width; }
  WARPWISE_DEVICE bool is_first() const { return offset_ == 0; }
  WARPWISE_DEVICE int column(int piece) const { return head_ + offset_ + piece * step(); }
  WARPWISE_DEVICE bool has(int piece) const { return is_below(piece, end_of_pieces()); }

  WARPWISE_DEVICE int edge_column(int i) const {
    const int rank = static_cast<int>(static_cast<unsigned>(offset_) / width) + i * Layout::lanes();
    return rank < head_ ? rank : rank + (end_of_pieces() - head_);
  }
  WARPWISE_DEVICE bool has_edge(int i) const { return edge_column(i) < columns_; }

  /// Whether the first `count` elements of a row move in whole pieces.
  template <class T>
  WARPWISE_DEVICE bool is_in_pieces(const T* row, int count) const {
    if constexpr ((Layout::cut == row_cut::whole && Layout::is_complete) || width == 1) {
      return true;
    } else {
      const auto address = static_cast<unsigned>(reinterpret_cast<size_t>(row + head_));
      return ((address & (piece_alignment<T> - 1)) | ((end_within(count) - head_) & (width - 1))) == 0;
    }
  }

  /// From a row of which `count` elements exist; the others are 0. Alignment is that of an element. The pieces come from
  /// `elsewhere()` if they are `kept`.
  template <int Alignment, class T, class Elsewhere>
  WARPWISE_DEVICE held<T> load(const T* row, int count, bool is_kept, Elsewhere elsewhere) const {
    const T* start = row + column(0);
    const int end = end_within(count);
    const auto read = [&](auto alignment) {
      return pieces_from<T>([&](int i) {
        return load_vec_or<width>(is_below(i, end), start + i * step(), T{}, space::global, alignment);
      });
    };
    if constexpr (width == 1) {
      return read(aligned<Alignment>);
    } else {
      // Joined as elements, the routes would unpack them at once, and so wait for the loads.
      words_of<held<T>> words;
      if (!is_in_pieces(row, count)) {
        words = opaque(to_words(pieces_from<T>([&](int i) {
          return load_first<width>(end - column(0) - i * step(), start + i * step(), T{}, space::global,
                                   aligned<Alignment>);
        })));
      } else if (is_kept) {
        words = to_words(pieces_from<T>(elsewhere()));
      } else {
        words = to_words(read(aligned<piece_alignment<T>>));
      }
      auto result = extract_bytes<held<T>, 0>(words);
      if constexpr (edges != 0) {
        WARPWISE_UNROLL
        for (int i = 0; i < edges; ++i)
          result[pieces][i] =
              load_or(edge_column(i) < count, row + edge_column(i), T{}, space::global, aligned<Alignment>);
      }
      return result;
    }
  }

  template <int Alignment, class T>
  WARPWISE_DEVICE void store(T* row, int count, const held<T>& values) const {
    const int end = end_within(count);
    const auto write = [&](T* to, auto... options) {
      WARPWISE_UNROLL
      for (int i = 0; i < pieces; ++i)
        store_if(is_below(i, end), to + column(0) + i * step(), values[i], options...);
    };
    if constexpr (Layout::stages && sizeof(T) == Alignment && sizeof(T) <= Layout::element_bytes) {
      if (const staged_rows<Layout, T> rows(row, columns_); rows.are_side_by_side(count == columns_))
        return rows.store([&](T* staged) { write(staged, space::shared); });
    }
    if (is_in_pieces(row, count)) {
      write(row, space::global, aligned<(width == 1 ? Alignment : piece_alignment<T>)>);
    } else {
      WARPWISE_UNROLL
      for (int i = 0; i < pieces; ++i)
        store_first(end - column(0) - i * step(), row + column(0) + i * step(), values[i], space::global,
                    aligned<Alignment>);
    }
    if constexpr (edges != 0) {
      WARPWISE_UNROLL
      for (int i = 0; i < edges; ++i)
        store_if(edge_column(i) < count, row + edge_column(i), values[pieces][i], space::global,
                 aligned<Alignment>);
    }
  }

  WARPWISE_DEVICE int end_within(int count) const { return min(count, end_of_pieces()); }

 private:
  template <class T>
  static constexpr int piece_alignment = power_of_two_factor(width * sizeof(T), 16);

  WARPWISE_DEVICE int end_of_pieces() const {
    return edges == 0 ? columns_ : columns_ - ((columns_ - head_) & (width - 1));
  }

  /// One side of the comparison is a constant, and the other is the same for all pieces.
  WARPWISE_DEVICE bool is_below(int piece, int end) const {
    if constexpr (Layout::span == row_span::lanes && width == 1) {
      return piece <= (end - column(0) - 1) >> last_lane(blockDim.x);
    } else {
      return piece * step() < end - column(0);
    }
  }

  template <class T, class Piece>
  WARPWISE_DEVICE static held<T> pieces_from(Piece piece) {
    held<T> result{};
    WARPWISE_UNROLL
    for (int i = 0; i < pieces; ++i) result[i] = piece(i);
    return result;
  }

  int head_;
  int offset_;
  int columns_;
};

}  // namespace warpwise::detail
