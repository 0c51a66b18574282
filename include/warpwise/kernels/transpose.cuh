#pragma once

#include <climits>

#include <warpwise/kernels/detail/launching.cuh>
#include <warpwise/kernels/detail/transpose_kernels.cuh>

namespace warpwise {
namespace kernels::detail {

/// `margin` is how many rows the last tile may leave to one below it.
template <class Word>
status launch_tiles(void (*kernel)(transposition<Word>), int height, int width, int margin, int threads,
                    transposition<Word> job, launch_config config) {
  const std::int64_t across = divide_up(job.in.columns, width);
  job.tiles_across = divisor(static_cast<std::uint32_t>(min<std::int64_t>(across, INT_MAX)));
  config.block = threads;
  return launch_blocks(across * divide_up(job.in.rows + margin, height), config, kernel, job);
}

template <int Bytes, int Down, int Across, class Word>
status launch_pieces(const transposition<Word>& job, const launch_config& config) {
  constexpr int n = Bytes / sizeof(Word);
  return launch_tiles(transpose_pieces<Word, Bytes, Down, Across>, Down * n, Across * n, 0, Down * Across,
                      job, config);
}

/// Up to this breadth, the other kernels' tiles would be mostly empty.
inline constexpr int thin_breadth = 16;

template <class Word>
status launch_thin(const transposition<Word>& job, launch_config config) {
  const auto breadth = static_cast<unsigned>(min(job.in.rows, job.in.columns));
  const unsigned step = breadth > thin_breadth ? warp_size / 2 : warp_size * max(8 / breadth, 1U);
  const unsigned length = step * thin_steps<Word>;
  config.block = dim3(step, breadth);
  config.shared_bytes = length * thin_pitch(breadth) * sizeof(Word);
  return launch_blocks(divide_up(max(job.in.rows, job.in.columns), length), config,
                       breadth == job.in.columns ? transpose_thin<Word, true> : transpose_thin<Word, false>,
                       job, divisor(breadth));
}

template <class Word>
status launch_transposition(const transposition<Word>& job, cudaStream_t stream,
                            const kernel_options& options) {
  const launch_config config = config_for(vector_threads, stream, options);
  const std::int64_t bytes = job.in.rows * job.in.columns * std::int64_t{sizeof(Word)};
  if ((job.in.rows == 1 && job.out.stride == 1) || (job.in.columns == 1 && job.in.stride == 1)) {
    const std::int64_t count = job.in.rows * job.in.columns;
    const bool is_in_vectors =
        matrix{job.in.data, 1, count}.is_in_pieces(16) && matrix{job.out.data, 1, count}.is_in_pieces(16);
    return launch_blocks(divide_up(bytes, vector_tile_bytes), config,
                         is_in_vectors ? transpose_vector<Word, true> : transpose_vector<Word, false>, job);
  }

  // A large matrix is bound by DRAM, which wants runs of 256 bytes, and a small one by latency, which wants many short threads.
  constexpr std::int64_t large = 16 << 20, small = 1 << 20;
  const auto has_pieces_of = [&](int size) {
    return job.in.is_in_pieces(size) && job.out.is_in_pieces(size);
  };
  const bool is_thin = min(job.in.rows, job.in.columns) <= thin_breadth;
  if (has_pieces_of(8) ? is_thin && bytes > small : is_thin || job.in.rows < element_tile::height / 2)
    return launch_thin(job, config);
  if (bytes >= large && has_pieces_of(16))
    return launch_pieces<16, 16, (sizeof(Word) == 1 ? 8 : 16)>(job, config);
  if (has_pieces_of(8)) return launch_pieces<8, 8, 16>(job, config);
  return launch_tiles(transpose_elements<Word>, element_tile::height, element_tile::width,
                      element_tile::sector_bytes / sizeof(Word) - 1, element_tile::threads, job, config);
}

}  // namespace kernels::detail

/// `out[c][r] = in[r][c]`, for elements of 1, 2 or 4 bytes. The two must not overlap.
template <class T>
status transpose(const matrix<T>& out, const kernels::detail::input<T>& in, cudaStream_t stream,
                 const kernel_options& options = {}) {
  using namespace kernels::detail;
  static_assert(is_bit_copyable_v<T>,
                "warpwise: transpose takes a type that is trivially copyable, or for which "
                "warpwise::is_bit_copyable is specialised");
  static_assert(sizeof(T) == 1 || sizeof(T) == 2 || sizeof(T) == 4,
                "warpwise: transpose takes elements of 1, 2 or 4 bytes");

  const status checked =
      first_error({validate(out), validate(in),
                   require_that(out.rows == in.columns && out.columns == in.rows,
                                "the output's shape is not the transpose of the input's"),
                   require_that(!overlaps(out, in),
                                "the output overlaps the input: a matrix cannot be transposed in place")});
  if (!checked.ok() || in.empty()) return checked;

  using word = std::conditional_t<sizeof(T) == 1, std::uint8_t,
                                  std::conditional_t<sizeof(T) == 2, std::uint16_t, std::uint32_t>>;
  const transposition<word> job{{reinterpret_cast<word*>(out.data), out.rows, out.columns, out.stride},
                                {reinterpret_cast<const word*>(in.data), in.rows, in.columns, in.stride},
                                {}};
  if (const status aligned = first_error({validate(job.out), validate(job.in)}); !aligned.ok())
    return aligned;
  return launch_transposition(job, stream, options);
}

}  // namespace warpwise
