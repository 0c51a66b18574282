// The kernel that writes only those rows of the experts that hold a token. With few tokens most rows hold none, so its grid
// follows the assignments or the experts, and not the rows.
#pragma once

#include <warpwise/kernels/detail/block_rows.cuh>
#include <warpwise/kernels/valid_rows.cuh>

namespace warpwise::kernels::detail {

inline constexpr int expert_piece = 8;
inline constexpr int most_expert_threads = 1024;

/// `source(token, row, piece)` computes a piece of a row, in f32. The token is only known where the rows are listed.
template <class Output, class Source>
__global__ void __launch_bounds__(most_expert_threads)
    write_valid_rows(const __grid_constant__ Output out, const __grid_constant__ Source source,
                     const valid_rows valid, const divisor blocks_in_group, const int height) {
  __shared__ scratch<float> storage;
  auto team = with_scratch(block<>{}, storage);
  // A group is a token or an expert.
  const std::int64_t group = blocks_in_group.divide(blockIdx.x),
                     own = blockIdx.x - group * blocks_in_group.value();
  dependency_wait();
  dependency_trigger();
  std::int64_t row = group * height + own, end = 0;
  if (valid.is_listed) {
    row = load(valid.places.row(group) + own, space::global);
    end = row >= 0 && row < out.values.rows ? row + 1 : row;
  } else {
    end = group * height + min(valid.counts.load_or(true, group, 0), height);
  }
  for (; row < end; row += blocks_in_group.value())
    out.template store<expert_piece>(
        team, row, [&](row_piece<expert_piece> piece) { return source(group, row, piece); });
}

/// Stands for the scales of an output that has none.
struct no_scales {};

template <class Value, class Scales, class T>
status check_valid_rows(const matrix<Value>& out, const Scales& scales, const matrix<const T>& in,
                        const valid_rows& valid) {
  require_float_elements<T>();
  const auto check_inputs = [&](const auto& written) {
    return first_error({require_that(!overlaps(written, in), "an output overlaps the input"),
                        require_that(!overlaps(written, valid.places), "an output overlaps the places"),
                        check_integers(valid.counts, 1, valid.experts, 0, written)});
  };
  const status result = first_error(
      {validate(out), validate(in), validate(valid.places), check_row_length(in),
       require_that(out.rows <= std::numeric_limits<int>::max(), "there are 2^31 rows or more"),
       require_that(valid.is_listed || (valid.experts > 0 ? out.rows % valid.experts == 0 : out.rows == 0),
                    "the number of experts does not divide the rows"),
       check_inputs(out)});
  if constexpr (std::is_same_v<Scales, no_scales>) {
    return result;
  } else if constexpr (std::is_same_v<Scales, tensor_scale>) {
    return first_error({result, validate(scales, out)});
  } else {
    bool has_whole_tiles = true;
    // A product that takes counts looks for each expert's scales at the start of a tile.
    if constexpr (std::is_same_v<Scales, mx_scales> || std::is_same_v<Scales, nvfp4_scales>)
      has_whole_tiles = scales.layout != block_layout::tiled || valid.experts <= 1 ||
                        out.rows / valid.experts % scale_tile_rows == 0;
    return first_error(
        {result, validate(scales, out), check_inputs(memory_of(scales, out)),
         require_that(has_whole_tiles,
                      "with tiled scales and counts, each expert's rows must be a multiple of 128")});
  }
}

template <class Value, class Scales, class Source>
status launch_valid_rows(const matrix<Value>& out, const Scales& scales, const Source& source,
                         const valid_rows& valid, cudaStream_t stream, const kernel_options& options) {
  const status checked = check_valid_rows(out, scales, source.in, valid);
  if (!checked.ok() || out.empty() || (valid.is_listed && valid.places.empty())) return checked;
  const auto output = [&] {
    if constexpr (std::is_same_v<Scales, no_scales>) {
      return plain_rows<Value>{out};
    } else {
      return quantized_rows(out, scales);
    }
  }();
  // Blocks that find no row still take time to start, so their number is limited, and each takes several rows of a full expert.
  constexpr int usual_blocks = 4096, few_blocks = 256, usual_threads = 256;
  const std::int64_t groups = valid.is_listed ? valid.places.rows : valid.experts,
                     height = valid.is_listed ? 0 : out.rows / groups,
                     in_group = valid.is_listed ? valid.places.columns
                                                : min(height, divide_up(usual_blocks, groups));
  if (in_group > std::numeric_limits<int>::max())
    return require_that(false, "the matrix is too large for one launch");
  const std::int64_t warps = divide_up(value_columns(out), expert_piece * warp_size),
                     turns = divide_up(
                         warps,
                         (groups * in_group <= few_blocks ? most_expert_threads : usual_threads) / warp_size);
  return launch_blocks(
      groups * in_group,
      config_for(static_cast<unsigned>(divide_up(warps, turns) * warp_size), stream, options),
      write_valid_rows<std::remove_cv_t<decltype(output)>, Source>, output, source, valid,
      divisor(static_cast<std::uint32_t>(in_group)), static_cast<int>(height));
}

}  // namespace warpwise::kernels::detail
