// How a product of few rows is dealt out.
//
// The rows of the weights are cut into bands of 8, and each block takes an equal share of those. Two bands make a tile, and four
// tiles a group. The block works through a group a chunk of 1,024 terms at a time, and each of its 8 warps multiplies a slice of 128
// terms. A warp holds its slice of the input in registers while the group's tiles pass. At the end of the group the warps add up their sums.
//
// Every block reads the whole input, from L2. With more than 16 rows that would be more bytes than the weights. So then two blocks
// form a pair, which takes twice the share. Each block multiplies half of the slices, with two warps for each.
//
// Either way a sum has the same terms in the same order. That is why a row's result does not depend on the batch.
#pragma once

#include <warpwise/kernels/detail/weight_parts.cuh>
#include <warpwise/tile.cuh>

namespace warpwise::kernels::detail {

inline constexpr int linear_warps = 8, multiplying_threads = linear_warps * warp_size;
/// Two more warps load the weights and the input.
inline constexpr int weights_warp = linear_warps, input_warp = linear_warps + 1,
                     linear_threads = multiplying_threads + 2 * warp_size;
inline constexpr int band_rows = 8, group_tiles = 4;
inline constexpr int slice_terms = weight_block_size, chunk_terms = linear_warps * slice_terms;
/// The input's rows come in octets, and a warp takes at most two.
inline constexpr int octet_rows = 8, warp_rows = 16;
/// What follows each of the input's rows in shared memory. It puts eight rows in different banks, and has room for the warps' sums of squares.
inline constexpr int spare_row_bytes = 48;

/// A stage of a stream, which holds one or more tiles of any type.
template <int Bytes>
struct alignas(1024) any_stage {
  char bytes[Bytes];

  template <class Tile>
  WARPWISE_DEVICE Tile& as(int number = 0) {
    return reinterpret_cast<Tile*>(bytes)[number];
  }
  template <class Tile>
  WARPWISE_DEVICE const Tile& as(int number = 0) const {
    return reinterpret_cast<const Tile*>(bytes)[number];
  }
};

/// With much smaller stages, the warp that starts their loads could hardly keep up with memory.
inline constexpr int full_stage_bytes = 16 << 10;

/// Weights has the type T or an fp8 type.
template <class T, class Weights, bool HasNorm, int Octets, bool IsPaired>
struct linear_form {
  using element = T;
  using weight = Weights;
  static constexpr bool has_norm = HasNorm, is_paired = IsPaired, is_scaled = sizeof(Weights) == 1;
  /// The input times the norm's weights always fits into bf16, so there the division can follow the product. That spares a pass over
  /// the input. In f16 it might overflow or vanish.
  static constexpr bool divides_last = HasNorm && std::is_same_v<T, __nv_bfloat16>;
  static constexpr int octets = Octets, team_blocks = IsPaired ? 2 : 1;
  static constexpr int own_slices = IsPaired ? linear_warps / 2 : linear_warps,
                       own_terms = own_slices * slice_terms;
  /// The weights in 16 bytes.
  static constexpr int piece = 16 / sizeof(Weights);
  /// A band's part of a chunk is cut into panels that are 128 bytes wide.
  static constexpr int panel_terms = 128 / sizeof(Weights);
  using band = swizzled_tile<Weights, own_terms / panel_terms, band_rows, panel_terms>;
  /// A stage holds one large band, or a whole tile of smaller ones.
  static constexpr int stage_bands = sizeof(band) == full_stage_bytes ? 1 : 2;
  using stage = any_stage<stage_bands * sizeof(band)>;
  /// A pair's rows of the input, as words of four terms. The spare bytes get the next terms, which nothing reads.
  using input_tile = tile<std::uint64_t, max_linear_rows, (chunk_terms + spare_row_bytes) / 8>;

  WARPWISE_DEVICE static int rank_in_pair() { return IsPaired ? blockIdx.x % 2 : 0; }
  WARPWISE_DEVICE static int own_warp() { return static_cast<int>(threadIdx.x) / warp_size; }
  WARPWISE_DEVICE static int own_slice() { return own_warp() % own_slices; }
  /// Where in a chunk the caller's slice starts.
  WARPWISE_DEVICE static int first_term() { return rank_in_pair() * own_terms + own_slice() * slice_terms; }
  /// The first of the input's rows that the caller's warp multiplies.
  WARPWISE_DEVICE static int first_row() { return IsPaired ? own_warp() / own_slices * warp_rows : 0; }
  WARPWISE_DEVICE static warps<linear_warps> team() { return {0, barrier_id<1>}; }
};

/// What the caller has asked for.
template <class T, class Weights>
struct linear_problem {
  matrix<T> out;
  linear_input<T> in;
  maybe_constant<matrix<const Weights>> weights;
  epilogue<T> after;
  weight_scales scales{};
};

/// What the multiplying warps need to know.
template <class Form>
struct product_plan : linear_problem<typename Form::element, typename Form::weight> {
  int rows = 0;
  int columns = 0;
  int terms = 0;
  /// A tile's lower band is so many of the output's columns, and of the weights' rows, after its upper band. With a gate, the two
  /// bands come from the two halves of the weights.
  int lower_columns = 0;
  int lower_rows = 0;
  int tile_columns = 0;
  /// A block or a pair takes so many times 8 columns, and the first `longer_shares` take 8 more.
  int share = 0;
  int longer_shares = 0;
  /// Shared memory holds the input's rows for the chunks of so many terms at a time, a span.
  int span_terms = chunk_terms;
  bool is_input_aligned = false;

  /// Only a single octet leaves room for more than one chunk.
  WARPWISE_HOST_DEVICE int span() const { return Form::octets == 1 ? span_terms : chunk_terms; }
  WARPWISE_HOST_DEVICE int row_bytes() const {
    return span() * 2 / (Form::is_paired ? 2 : 1) + spare_row_bytes;
  }
  /// Then a warp keeps its slice of the input for all the groups.
  WARPWISE_DEVICE bool has_one_chunk() const { return terms <= chunk_terms; }
  /// The norm's weights follow so many rows.
  WARPWISE_HOST_DEVICE int held_rows() const { return Form::is_paired ? max_linear_rows : rows; }
  /// With a gate, 8 of the output's columns take two bands.
  WARPWISE_HOST_DEVICE int bands_of_column() const { return lower_columns == 0 ? 2 : 1; }
  WARPWISE_DEVICE int bands_of(int some_columns) const {
    return (some_columns + band_rows - 1) / band_rows * bands_of_column();
  }
  WARPWISE_DEVICE int group_columns() const { return group_tiles * tile_columns; }

  /// Fills in the sizes, and deals the columns out to so many blocks.
  void deal_out(int blocks) {
    const bool is_gated = this->after.activation != gating::none;
    rows = static_cast<int>(this->out.rows);
    columns = static_cast<int>(this->out.columns);
    terms = static_cast<int>(this->in.values.columns);
    lower_columns = is_gated ? 0 : band_rows;
    lower_rows = is_gated ? columns : band_rows;
    tile_columns = band_rows + lower_columns;
    const int shares = blocks / Form::team_blocks, bands = static_cast<int>(divide_up(columns, band_rows));
    share = bands / shares;
    longer_shares = bands % shares;
  }
};

template <class Form>
struct linear_plan : product_plan<Form> {
  stream_room<typename Form::stage> room{};
  bool are_weights_aligned = false;
  bool has_map = false;
  bool has_input_map = false;
  tensor_map<const typename Form::band> map{};
  std::conditional_t<Form::is_paired, tensor_map<const typename Form::input_tile>, bool> input_map{};
};

/// The output's columns that are left to a block or a pair.
struct column_range {
  int first;
  int end;

  template <class Form>
  WARPWISE_DEVICE static column_range of_own_share(const product_plan<Form>& plan) {
    const int number = static_cast<int>(blockIdx.x) / (Form::is_paired ? 2 : 1);
    const int first = (number * plan.share + min(number, plan.longer_shares)) * band_rows;
    return {first,
            min(first + (plan.share + (number < plan.longer_shares ? 1 : 0)) * band_rows, plan.columns)};
  }
};

}  // namespace warpwise::kernels::detail
