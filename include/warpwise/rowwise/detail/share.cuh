// The part of a row that one thread holds at a time, and its way to and from memory.
#pragma once

#include <warpwise/rowwise/detail/staging.cuh>

namespace warpwise::detail {

template <class Layout>
class row_share {
 public:
  using layout = Layout;
  static constexpr int width = Layout::width, pieces = Layout::pieces;

  template <class T>
  using held = vec<vec<T, width>, pieces>;

  /// No one access can move a piece of such a type, so it moves an element at a time.
  template <class T>
  static constexpr bool is_too_wide = width > 1 && width * sizeof(T) > max_access_bytes;

  /// The warp's tile starts at that column. A run that would pass the row's end moves back instead, so that its loads need no tests.
  /// It then repeats some of its neighbours' columns.
  WARPWISE_DEVICE row_share(int tile_start, int columns)
      : tile_start_(tile_start),
        first_(is_run ? min(in_tile(), columns - pieces)
                      : static_cast<int>(tile_start + static_cast<unsigned>(in_tile()))),
        columns_(columns),
        repeated_(is_run ? opaque(in_tile() - first_) : 0) {}

  WARPWISE_DEVICE static int step() { return is_run ? 1 : Layout::lanes() * width; }
  WARPWISE_DEVICE int tile_start() const { return tile_start_; }
  WARPWISE_DEVICE bool is_first() const { return first_ == 0; }
  WARPWISE_DEVICE int column(int piece) const { return first_ + piece * step(); }

  /// Whether the piece is in the row, and is the caller's to reduce and to store.
  WARPWISE_DEVICE bool has(int piece) const {
    return is_run ? piece >= repeated_ : is_below(piece, columns_);
  }

  /// One side of the comparison is a constant, and the other is the same for all pieces.
  WARPWISE_DEVICE bool is_below(int piece, int end) const {
    if constexpr (Layout::span == row_span::lanes && Layout::cut == row_cut::elements) {
      return piece <= (end - column(0) - 1) >> last_lane(blockDim.x);
    } else {
      return piece * step() < end - column(0);
    }
  }

  /// True only if every lane of the warp has all its pieces. It spares elements a test each.
  WARPWISE_DEVICE bool is_full() const { return is_full_below(columns_); }

  /// From a row of which `count` elements exist; the others are 0. Alignment is that of an element. If the tile is kept,
  /// `elsewhere()` is where it starts in shared memory.
  template <int Alignment, class T, class Elsewhere>
  WARPWISE_DEVICE held<T> load(const T* row, int count, bool is_kept, Elsewhere elsewhere) const {
    const T* start = row + column(0);
    if constexpr (width == 1) {
      if constexpr (Layout::span == row_span::batches) {
        // Long rows have no registers to spare, so here narrow elements are packed after all.
        const auto packed = [](const auto& each) { return opaque(pack<T>(each)); };
        return extract_bytes<held<T>, 0>(
            is_kept ? packed(read_elements(elsewhere() + in_tile(), count, space::shared))
                    : packed(read_elements(start, count, space::global, aligned<Alignment>)));
      } else {
        if constexpr (is_run && sizeof(T) == 2 && Alignment == 2) {
          if (count == columns_) return read_pairs(start);
        }
        return from_registers<T>(read_elements(start, count, space::global, aligned<Alignment>));
      }
    } else if constexpr (is_too_wide<T>) {
      held<T> result;
      each_place([&](int i, int j, int at) {
        result[i][j] = load_or(at < count - column(0), start + at, T{}, space::global, aligned<Alignment>);
      });
      return result;
    } else {
      // Joined as elements, the routes would unpack them at once, and so wait for the loads.
      words_of<held<T>> words;
      if (!is_in_pieces(row, count)) {
        words = opaque(to_words(pieces_from<T>([&](int i) {
          return load_first<width>(count - column(0) - i * step(), start + i * step(), T{}, space::global,
                                   aligned<Alignment>);
        })));
      } else if (is_kept) {
        const T* own = elsewhere() + in_tile();
        words = to_words(pieces_from<T>([&](int i) {
          return load_vec<width>(own + i * step(), space::shared, aligned<piece_alignment<T>>);
        }));
      } else {
        words = to_words(read(start, count, space::global, aligned<piece_alignment<T>>));
      }
      return extract_bytes<held<T>, 0>(words);
    }
  }

  template <int Alignment, class T, require<is_too_wide<T>> = 0>
  WARPWISE_DEVICE void store(T* row, int count, const held<T>& values) const {
    each_place([&](int i, int j, int at) {
      store_if(at < count - column(0), row + column(0) + at, values[i][j], space::global, aligned<Alignment>);
    });
  }

  template <int Alignment, class T, require<!is_too_wide<T>> = 0>
  WARPWISE_DEVICE void store(T* row, int count, const held<T>& values) const {
    const auto write = [&](T* start, int end, auto... options) {
      WARPWISE_UNROLL
      for (int i = 0; i < pieces; ++i)
        store_if(is_run ? has(i) && (end == columns_ || is_below(i, end)) : is_below(i, end),
                 start + i * step(), values[i], options...);
    };
    if constexpr (Layout::span == row_span::lanes && width == 1 && sizeof(T) == Alignment &&
                  sizeof(T) <= Layout::element_bytes) {
      if (const staged_rows<Layout, T> rows(row, columns_); rows.are_side_by_side(count == columns_))
        return rows.store([&](T* staged) { write(staged + column(0), columns_, space::shared); });
    }
    if constexpr (Layout::span == row_span::batches && width == 1 && sizeof(T) == 2 && Alignment == 2) {
      if (is_full_below(count)) return store_in_sectors(row + column(0), to_words(values));
    } else if constexpr (width == 1) {
      if (is_full_below(count)) {
        WARPWISE_UNROLL
        for (int i = 0; i < pieces; ++i)
          warpwise::store(row + column(0) + i * step(), values[i], space::global, aligned<Alignment>);
        return;
      }
    }
    // Other lanes may have loaded these columns too.
    if constexpr (is_run) __syncwarp(Layout::row_lanes());
    if (is_in_pieces(row, count)) {
      write(row + column(0), count, space::global, aligned<(width == 1 ? Alignment : piece_alignment<T>)>);
    } else {
      WARPWISE_UNROLL
      for (int i = 0; i < pieces; ++i)
        store_first(count - column(0) - i * step(), row + column(0) + i * step(), values[i], space::global,
                    aligned<Alignment>);
    }
  }

  /// To a row of which `count` elements exist, each of which holds two values.
  template <class Fp4>
  WARPWISE_DEVICE void store_fp4(Fp4* row, int count, const held<float>& values) const {
    Fp4* const start = row + (column(0) >> 1);
    const int left = count - (column(0) >> 1);
    WARPWISE_UNROLL
    for (int i = 0; i < pieces; ++i) {
      const int at = i * (step() >> 1);
      if constexpr (width == 1) {
        const vec<float, 2> both{values[i][0], __shfl_xor_sync(Layout::row_lanes(), values[i][0], 1)};
        store_if((column(0) & 1) == 0 && at < left, start + at, convert<Fp4>(both), space::global);
      } else if (Layout::is_complete || (reinterpret_cast<size_t>(row) | count) % (width / 2) == 0) {
        store_if(at < left, start + at, convert<Fp4>(values[i]), space::global, aligned<width / 2>);
      } else {
        store_first(left - at, start + at, convert<Fp4>(values[i]), space::global, aligned<1>);
      }
    }
  }

  /// Whether the caller's values must change places to be summed in the order of whole pieces. Rows of other lengths are never in those.
  WARPWISE_DEVICE bool stands_in_for_whole_pieces() const { return columns_ % Layout::whole_width == 0; }

 private:
  static constexpr bool is_run = Layout::cut == row_cut::runs;

  template <class T>
  static constexpr int piece_alignment = power_of_two_factor(width * sizeof(T), 16);

  WARPWISE_DEVICE static int in_tile() {
    const unsigned lane = Layout::span == row_span::lanes ? threadIdx.x : threadIdx.x % warp_size;
    return static_cast<int>(lane) * (is_run ? pieces : width);
  }

  /// Calls `visit(piece, place in it, columns past the caller's first)`.
  template <class Visit>
  WARPWISE_DEVICE static void each_place(Visit visit) {
    WARPWISE_UNROLL
    for (int i = 0; i < pieces * width; ++i) visit(i / width, i % width, i / width * step() + i % width);
  }

  WARPWISE_DEVICE bool is_full_below(int end) const {
    return Layout::span != row_span::lanes && tile_start_ <= end - Layout::tile_columns;
  }

  /// Whether the first `count` elements of a row move in whole pieces.
  template <class T>
  WARPWISE_DEVICE static bool is_in_pieces(const T* row, int count) {
    if constexpr (Layout::is_complete || width == 1) {
      return true;
    } else {
      const auto address = static_cast<unsigned>(reinterpret_cast<size_t>(row));
      return ((address & (piece_alignment<T> - 1)) | (count & (width - 1))) == 0;
    }
  }

  template <class T, class... Options>
  WARPWISE_DEVICE held<T> read(const T* start, int end, Options... options) const {
    return pieces_from<T>(
        [&](int i) { return load_vec_or<width>(is_below(i, end), start + i * step(), T{}, options...); });
  }

  /// A full tile of narrow elements. A store that covers only part of a sector of memory is slow. So the lanes
  /// whose elements lie past an aligned boundary store each of them a turn late, beside the other lanes' next.
  template <class T, class Words>
  WARPWISE_DEVICE static void store_in_sectors(T* start, const Words& words) {
    const int place = static_cast<unsigned>(reinterpret_cast<size_t>(start)) / 2 % warp_size;
    const bool is_late = place < in_tile();
    uint16_t* const to = reinterpret_cast<uint16_t*>(start) - (is_late ? warp_size : 0);
    WARPWISE_UNROLL
    for (int i = 0; i < pieces / 2; ++i) {
      const uint32_t both =
          __byte_perm(words[(i == 0 ? pieces / 2 : i) - 1], words[i], is_late ? 0x5432 : 0x7654);
      warpwise::store(to + (i == 0 && is_late ? pieces : 2 * i) * warp_size, static_cast<uint16_t>(both),
                      space::global);
      warpwise::store(to + (2 * i + 1) * warp_size, static_cast<uint16_t>(both >> 16), space::global);
    }
  }

  /// A whole run, which has an odd length. So it is aligned pairs, and one more element before or after them. That halves the loads,
  /// each of which touches every cache line of the warp's rows.
  template <class T>
  WARPWISE_DEVICE static held<T> read_pairs(const T* start) {
    const bool single_is_first = reinterpret_cast<size_t>(start) % 4 != 0;
    const auto* pairs = reinterpret_cast<const uint32_t*>(start + (single_is_first ? 1 : 0));
    const uint32_t single = warpwise::load(
        reinterpret_cast<const uint16_t*>(start + (single_is_first ? 0 : pieces - 1)), space::global);
    vec<uint32_t, pieces / 2 + 1> words;
    uint32_t before = single << 16;
    WARPWISE_UNROLL
    for (int i = 0; i < words.size(); ++i) {
      const uint32_t word = i < pieces / 2 ? warpwise::load(pairs + i, space::global) : single;
      words[i] = __byte_perm(before, word, single_is_first ? 0x5432 : 0x7654);
      before = word;
    }
    return extract_bytes<held<T>, 0>(words);
  }

  /// Each element in registers of its own. Where routes meet, the compiler would otherwise pack narrow ones, only to unpack them again.
  template <class T, class... Options>
  WARPWISE_DEVICE vec<words_of<T>, pieces> read_elements(const T* start, int end, Options... options) const {
    vec<words_of<T>, pieces> result;
    if (is_run ? end == columns_ : is_full_below(end)) {
      WARPWISE_UNROLL
      for (int i = 0; i < pieces; ++i)
        result[i] = in_registers(warpwise::load(start + i * step(), options...));
    } else {
      WARPWISE_UNROLL
      for (int i = 0; i < pieces; ++i)
        result[i] = in_registers(load_or(is_below(i, end), start + i * step(), T{}, options...));
    }
    return result;
  }

  template <class T>
  WARPWISE_DEVICE static words_of<T> in_registers(const T& element) {
    if constexpr (sizeof(T) == 2) {
      return {opaque(uint32_t{bit_cast<uint16_t>(element)})};
    } else {
      return to_words(element);
    }
  }

  /// Left to itself, the compiler would clear the upper half of each element first.
  template <class T, class Words>
  WARPWISE_DEVICE static words_of<held<T>> pack(const Words& words) {
    if constexpr (sizeof(T) == 2) {
      words_of<held<T>> result;
      WARPWISE_UNROLL
      for (int i = 0; i < pieces; i += 2) result[i / 2] = __byte_perm(words[i][0], words[i + 1][0], 0x5410);
      return result;
    } else {
      return to_words(from_registers<T>(words));
    }
  }

  template <class T, class Words>
  WARPWISE_DEVICE static held<T> from_registers(const Words& words) {
    return pieces_from<T>([&](int i) {
      if constexpr (sizeof(T) == 2) {
        return bit_cast<vec<T, 1>>(static_cast<uint16_t>(words[i][0]));
      } else {
        return extract_bytes<vec<T, 1>, 0>(words[i]);
      }
    });
  }

  template <class T, class Piece>
  WARPWISE_DEVICE static held<T> pieces_from(Piece piece) {
    held<T> result{};
    WARPWISE_UNROLL
    for (int i = 0; i < pieces; ++i) result[i] = piece(i);
    return result;
  }

  int tile_start_;
  int first_;
  int columns_;
  int repeated_;
};

}  // namespace warpwise::detail
