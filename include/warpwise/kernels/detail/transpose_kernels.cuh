// The kernels behind `transpose`. Each block takes one tile. Word is the unsigned integer of the element's size.
#pragma once

#include <climits>

#include <warpwise/kernels/detail/launching.cuh>
#include <warpwise/warpwise.cuh>

namespace warpwise::kernels::detail {

template <class Word>
struct transposition {
  matrix<Word> out;
  matrix<const Word> in;
  divisor tiles_across;

  /// The first row and column of the block's tile.
  WARPWISE_DEVICE vec<std::int64_t, 2> corner(int height, int width) const {
    const unsigned down = tiles_across.divide(blockIdx.x);
    return {std::int64_t{down} * height, std::int64_t{blockIdx.x - down * tiles_across.value()} * width};
  }
};

/// Transposes N x N elements that are packed into 32-bit words, by swapping halves, then bytes, between pairs of words.
template <int Words, int N>
WARPWISE_DEVICE auto transpose_square(vec<vec<unsigned, Words>, N> rows) {
  constexpr int per_word = N / Words;
  WARPWISE_UNROLL
  for (int distance = per_word / 2; distance >= 1; distance /= 2) {
    const bool halves = distance == per_word / 2;
    WARPWISE_UNROLL
    for (int i = 0; i < N * Words; ++i) {
      const int row = i / Words, word = i % Words;
      if ((row & distance) != 0) continue;
      const unsigned a = rows[row][word], b = rows[row + distance][word];
      rows[row][word] = __byte_perm(a, b, halves ? 0x5410 : 0x6240);
      rows[row + distance][word] = __byte_perm(a, b, halves ? 0x7632 : 0x7351);
    }
  }
  vec<vec<unsigned, Words>, N> columns;
  WARPWISE_UNROLL
  for (int i = 0; i < N * Words; ++i) {
    const int column = i / Words, word = i % Words;
    columns[column][word] = rows[word * per_word + column % per_word][column / per_word];
  }
  return columns;
}

/// For rows of whole, aligned pieces of Bytes. Each thread transposes a square of one piece's width in its registers, and shared
/// memory puts the results in the order of the output. A tile is Down by Across squares.
template <class Word, int Bytes, int Down, int Across>
__global__ void __launch_bounds__(Down* Across) transpose_pieces(const transposition<Word> job) {
  constexpr int n = Bytes / sizeof(Word);
  using piece = vec<unsigned, Bytes / 4>;
  __shared__ piece tile[Across * n][Down];
  // Neighbouring lanes write lines that are n apart, and this puts them in different banks.
  const auto at = [&](unsigned line, unsigned place) -> piece& { return tile[line][place ^ line / n % 8]; };
  const unsigned x = threadIdx.x % Across, y = threadIdx.x / Across;
  const auto corner = job.corner(Down * n, Across * n);
  const std::int64_t row = corner[0] + y * n, column = corner[1] + x * n;
  dependency_wait();
  dependency_trigger();

  vec<piece, n> square;
  WARPWISE_UNROLL
  for (int i = 0; i < n; ++i) {
    const auto* from = reinterpret_cast<const unsigned*>(job.in.row(row + i) + column);
    square[i] =
        load_vec_or<piece::size()>(row < job.in.rows && column < job.in.columns, from, 0, space::global);
  }
  square = transpose_square(square);
  WARPWISE_UNROLL
  for (int i = 0; i < n; ++i) at(x * n + i, y) = square[i];
  sync(block<Down * Across>{});

  const unsigned place = threadIdx.x % Down;
  WARPWISE_UNROLL
  for (int i = 0; i < n; ++i) {
    const unsigned line = i * Across + threadIdx.x / Down;
    auto* to = reinterpret_cast<unsigned*>(job.out.row(corner[1] + line) + corner[0] + place * n);
    store_if(corner[1] + line < job.out.rows && corner[0] + place * n < job.out.columns, to, at(line, place),
             space::global);
  }
}

struct element_tile {
  static constexpr int height = 128;
  static constexpr int width = 32;
  static constexpr int threads = 256;
  static constexpr int sector_bytes = 32;
};

/// For any other shape or alignment. Writing part of a memory sector is slow, so each line of the output is shifted back to the
/// start of one, and a tile also reads a margin of rows above it.
template <class Word>
__global__ void __launch_bounds__(element_tile::threads) transpose_elements(const transposition<Word> job) {
  using shape = element_tile;
  constexpr int margin = shape::sector_bytes / sizeof(Word), per_word = 4 / sizeof(Word);
  constexpr int rows_at_once = shape::threads / shape::width, loads = (shape::height + margin) / rows_at_once;
  // Transposed. An odd number of words in a line puts neighbouring lines in different banks.
  __shared__ Word tile[shape::width][shape::height + margin + per_word];
  const auto corner = job.corner(shape::height, shape::width);
  const int above = static_cast<int>(min<std::int64_t>(corner[0], margin));
  const int height = static_cast<int>(min<std::int64_t>(job.in.rows - corner[0], shape::height));
  const int width = static_cast<int>(min<std::int64_t>(job.in.columns - corner[1], shape::width));
  const auto exists = [&](int row) {
    return static_cast<unsigned>(row + above) < static_cast<unsigned>(height + above);
  };
  const int x = static_cast<int>(threadIdx.x % shape::width),
            y = static_cast<int>(threadIdx.x / shape::width);
  dependency_wait();
  dependency_trigger();

  Word values[loads];
  const Word* from = job.in.row(corner[0] - margin + y) + corner[1] + x;
  WARPWISE_UNROLL
  for (int i = 0; i < loads; ++i, from += rows_at_once * job.in.stride)
    values[i] = load_or(x < width && exists(y + i * rows_at_once - margin), from, 0, space::global);
  WARPWISE_UNROLL
  for (int i = 0; i < loads; ++i) tile[x][y + i * rows_at_once] = values[i];
  sync(block<shape::threads>{});

  constexpr int words = shape::height / per_word;
  WARPWISE_UNROLL
  for (int first = 0; first < shape::width * words; first += shape::threads) {
    const int line = static_cast<int>((first + threadIdx.x) / words);
    if (line >= width) break;
    Word* start = job.out.row(corner[1] + line) + corner[0];
    const int shift =
        static_cast<int>(reinterpret_cast<std::size_t>(start) % shape::sector_bytes / sizeof(Word));
    const int row = static_cast<int>((first + threadIdx.x) % words) * per_word - shift;
    const auto word = load_vec<per_word>(tile[line] + margin + row, aligned<sizeof(Word)>);
    if (exists(row) && exists(row + per_word - 1)) {
      store(start + row, word, space::global);
    } else {
      WARPWISE_UNROLL
      for (int i = 0; i < per_word; ++i) store_if(exists(row + i), start + row + i, word[i], space::global);
    }
  }
}

/// How many elements a thread of `transpose_thin` moves.
template <class Word>
inline constexpr int thin_steps = sizeof(Word) == 4 ? 8 : 16;

/// An odd pitch spreads the elements of a long row over the banks.
WARPWISE_HOST_DEVICE constexpr unsigned thin_pitch(unsigned breadth) { return breadth | 1; }

/// One thread's way along a thin tile, through the matrix with the short rows or through that with the long ones.
template <bool ShortRows>
struct thin_walk {
  unsigned across;
  unsigned along;

  WARPWISE_DEVICE explicit thin_walk(const divisor& breadth) : across(threadIdx.y), along(threadIdx.x) {
    if constexpr (ShortRows) {
      const unsigned rank = threadIdx.y * blockDim.x + threadIdx.x;
      along = breadth.divide(rank);
      across = rank - along * breadth.value();
    }
  }

  /// Calls `visit(step, whether it exists, the element in the matrix, its index in the tile)`.
  template <class Word, class Visit>
  WARPWISE_DEVICE void go(const matrix<Word>& side, Visit visit) const {
    const std::int64_t first = std::int64_t{blockIdx.x} * blockDim.x * thin_steps<Word> + along;
    const int left =
        static_cast<int>(min<std::int64_t>((ShortRows ? side.rows : side.columns) - first, INT_MAX));
    const int step = static_cast<int>(blockDim.x);
    Word* element = ShortRows ? side.row(first) + across : side.row(across) + first;
    WARPWISE_UNROLL
    for (int i = 0; i < thin_steps<Word>; ++i, element += ShortRows ? step * side.stride : step)
      visit(i, i * step < left, element, (along + i * step) * thin_pitch(blockDim.y) + across);
  }
};

/// For a matrix that is only blockDim.y elements wide if Tall, or else high. A tile spans that breadth, so no thread idles.
template <class Word, bool Tall>
__global__ void __launch_bounds__(max_block_size)
    transpose_thin(const transposition<Word> job, const divisor breadth) {
  const thin_walk<Tall> reader(breadth);
  const thin_walk<!Tall> writer(breadth);
  dependency_wait();
  dependency_trigger();

  Word values[thin_steps<Word>];
  reader.go(job.in, [&](int i, bool exists, const Word* from, unsigned) {
    values[i] = load_or(exists, from, 0, space::global);
  });
  reader.go(job.in,
            [&](int i, bool, const Word*, unsigned at) { shared_at<Word>(at * sizeof(Word)) = values[i]; });
  sync(block<>{});
  writer.go(job.out, [&](int, bool exists, Word* to, unsigned at) {
    store_if(exists, to, shared_at<Word>(at * sizeof(Word)), space::global);
  });
}

inline constexpr int vector_threads = 128;
inline constexpr int vector_tile_bytes = vector_threads * 16;

/// A single contiguous row or column has the same bytes as its transpose.
template <class Word, bool IsInVectors>
__global__ void __launch_bounds__(vector_threads) transpose_vector(const transposition<Word> job) {
  constexpr int tile = vector_tile_bytes / sizeof(Word);
  const std::int64_t start = std::int64_t{blockIdx.x} * tile;
  const int count = static_cast<int>(min<std::int64_t>(job.in.rows * job.in.columns - start, tile));
  Word* to = job.out.data + start;
  const Word* from = job.in.data + start;
  dependency_wait();
  dependency_trigger();
  if constexpr (IsInVectors) {
    constexpr int n = 16 / sizeof(Word);
    const int own = static_cast<int>(threadIdx.x) * n;
    if (own < count) store(to + own, load_vec<n>(from + own, space::global), space::global);
  } else {
    copy(block<vector_threads>{}, to, from, count * sizeof(Word));
  }
}

}  // namespace warpwise::kernels::detail
