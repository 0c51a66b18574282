// From the warps' sums to the output: adding them up, within a block and across a pair, and the epilogue.
#pragma once

#include <warpwise/exchange/published.cuh>
#include <warpwise/kernels/detail/linear_input.cuh>
#include <warpwise/math.cuh>

namespace warpwise::kernels::detail {

template <class Form>
using group_sums = vec<tile_sums<Form>, group_tiles>;

/// Each warp leaves its sums where its slices of the input were. Each thread then finishes one row of the input, in a turn for
/// each octet. A turn takes row i of both bands of one tile.
///
/// With IsPublished, other blocks of the same launch wait for the output, and more products follow. The columns are then a multiple of 8.
template <class Form, bool IsPublished = false>
class linear_results {
  using T = typename Form::element;
  using scratch = linear_scratch<Form>;
  static constexpr int turns = Form::octets, turn_tiles = group_tiles / turns,
                       row_threads = turn_tiles * band_rows;

 public:
  /// What each warp sends in a trade. The products of one launch share a barrier, so they all send the same.
  static constexpr int messages = Form::divides_last || IsPublished ? 2 : 1;

  /// `trades` is where a block of a pair is in the phases of `has_arrived`.
  WARPWISE_DEVICE linear_results(const product_plan<Form>& plan, phase& trades)
      : plan_(plan), trades_(trades) {}

  /// Starts loading what the epilogue of a group will add, so that the end of the kernel does not wait for it.
  WARPWISE_DEVICE void load_addends(const column_range& left) {
    const epilogue<T>& after = plan_.after;
    WARPWISE_UNROLL
    for (int i = 0; i < turns; ++i) {
      const int column = column_in(left, i);
      const auto load_both = [&](const T* upper, bool has_lower, int lower_offset) {
        return addends{bits_or_zero(column < end_of(left), upper),
                       bits_or_zero(has_lower, upper + lower_offset)};
      };
      residuals_[i] = biases_[i] = {};
      if (after.residual.data != nullptr)
        residuals_[i] = load_both(after.residual.row(row()) + column,
                                  !is_gated() && column + band_rows < end_of(left), band_rows);
      if (after.bias != nullptr)
        biases_[i] =
            load_both(after.bias + column, column + plan_.lower_columns < end_of(left), plan_.lower_rows);
    }
  }

  /// All the multiplying threads call, after a group's last product. If another group will load the input again, it calls `free_rows` once the caller has
  /// finished with the input's rows in shared memory. `is_first` says that the block has finished no group of any product yet.
  template <class FreeRows>
  WARPWISE_DEVICE void finish(const column_range& left, bool is_first, const group_sums<Form>& sums,
                              const vec<float, Form::octets>& squares, FreeRows free_rows) {
    const int columns = left.end - left.first;
    const bool is_last = columns <= plan_.group_columns();
    leave(sums, squares, columns);
    sync(Form::team());
    const thread_sums<Form> own = add_up(0, columns);
    thread_sums<Form> other = add_up(1, columns);
    if (!is_last && !plan_.has_one_chunk()) free_rows();
    if constexpr (Form::is_paired) other = trade(other, is_first);
    const float factor = Form::divides_last
                             ? rsqrtf(__fdividef(own.squares + other.squares, plan_.terms) + plan_.in.epsilon)
                             : 1;
    WARPWISE_UNROLL
    for (int i = 0; i < turns; ++i)
      if (has_turn(i, columns))
        store_both(left, i, fma(own.sums[i] + other.sums[i], factor, widened(biases_[i])));
    if (IsPublished || ((Form::is_paired || plan_.has_one_chunk()) && !is_last)) {
      sync(Form::team());
      if constexpr (Form::is_paired) send_receipt();
    }
  }

 private:
  WARPWISE_DEVICE static int row() { return Form::rank_in_pair() * warp_rows + threadIdx.x / row_threads; }
  WARPWISE_DEVICE bool has_turn(int turn, int columns) const {
    return turn == 0 || columns > turn * turn_tiles * plan_.tile_columns;
  }
  WARPWISE_DEVICE bool is_gated() const { return plan_.after.activation != gating::none; }
  WARPWISE_DEVICE int end_of(const column_range& left) const { return row() < plan_.rows ? left.end : 0; }
  WARPWISE_DEVICE int column_in(const column_range& left, int turn) const {
    return left.first + (turn * turn_tiles + threadIdx.x % row_threads / band_rows) * plan_.tile_columns +
           threadIdx.x % band_rows;
  }

  /// Where a slice's sums of a row are, and the sums of the row's squares.
  WARPWISE_DEVICE vec<float, 2>* sums_of(int of_input, int slice) const {
    static_assert(group_tiles * band_rows * sizeof(vec<float, 2>) == slice_terms * sizeof(T));
    return reinterpret_cast<vec<float, 2>*>(scratch::row(plan_, of_input) + slice * slice_terms);
  }
  WARPWISE_DEVICE float* squares_of(int of_input) const {
    return reinterpret_cast<float*>(scratch::row(plan_, of_input + 1)) - spare_row_bytes / 4;
  }

  /// Nothing may be done with these until the epilogue. Even to pack or widen them, the warp would wait for their loads.
  struct addends {
    std::uint16_t upper;
    std::uint16_t lower;
  };

  WARPWISE_DEVICE static std::uint16_t bits_or_zero(bool exists, const T* from) {
    return load_or(exists, reinterpret_cast<const std::uint16_t*>(from), std::uint16_t{0}, space::global);
  }
  WARPWISE_DEVICE static vec<float, 2> widened(const addends& bits) {
    return {convert<float>(reinterpret<T>(bits.upper)), convert<float>(reinterpret<T>(bits.lower))};
  }

  WARPWISE_DEVICE void leave(const group_sums<Form>& sums, const vec<float, Form::octets>& squares,
                             int columns) const {
    sync(warp{});
    WARPWISE_UNROLL
    for (int tile = 0; tile < group_tiles; ++tile) {
      if (tile % turn_tiles == 0 && !has_turn(tile / turn_tiles, columns)) break;
      WARPWISE_UNROLL
      for (int i = 0; i < 2 * Form::octets; ++i) {
        const int own = Form::first_row() + i / 2 * octet_rows + lane_id() % 4 * 2 + i % 2;
        store_if(Form::is_paired || own < plan_.rows,
                 sums_of(own, Form::own_slice()) + tile * band_rows + lane_id() / 4,
                 vec<float, 2>{sums[tile][i / 2][i % 2], sums[tile][i / 2][2 + i % 2]}, space::shared);
      }
    }
    if constexpr (Form::divides_last) {
      WARPWISE_UNROLL
      for (int octet = 0; octet < Form::octets; ++octet) {
        const int own = Form::first_row() + octet * octet_rows + lane_id() / 4;
        store_if(lane_id() % 4 == lane_id() / 8 && (Form::is_paired || own < plan_.rows),
                 squares_of(own) + Form::own_slice(), squares[octet], space::shared);
      }
    }
  }

  /// The sums of four slices: the first half of the caller's row, or the second. In a pair the second half is that of the partner's row.
  WARPWISE_DEVICE thread_sums<Form> add_up(int half, int columns) const {
    thread_sums<Form> result{};
    if (!Form::is_paired && row() >= plan_.rows) return result;
    const int of_input = Form::is_paired ? row() ^ half * warp_rows : row(),
              first = Form::is_paired ? 0 : 4 * half;
    WARPWISE_UNROLL
    for (int i = 0; i < turns; ++i) {
      const auto of = [&](int slice) {
        return load(sums_of(of_input, first + slice) + i * row_threads + threadIdx.x % row_threads,
                    space::shared);
      };
      if (has_turn(i, columns)) result.sums[i] = (of(0) + of(1)) + (of(2) + of(3));
    }
    if constexpr (Form::divides_last) {
      const vec<float, 4> of_slices = load_vec<4>(squares_of(of_input) + first, space::shared);
      result.squares = (of_slices[0] + of_slices[1]) + (of_slices[2] + of_slices[3]);
    }
    return result;
  }

  /// Each block of a pair finishes 16 of the rows, so it trades its sums of the other rows for the partner's sums of these.
  WARPWISE_DEVICE thread_sums<Form> trade(const thread_sums<Form>& of_other_rows, bool is_first) {
    scratch& pair = scratch::own();
    const int partner = 1 - Form::rank_in_pair();
    if (!is_first) pair.wait_for_receipt(trades_);
    send_to_block(warp{}, partner, &pair.partners_sums[threadIdx.x], of_other_rows.sums, pair.has_arrived,
                  relaxed<scope::cluster>);
    if constexpr (messages > 1)
      send_to_block(warp{}, partner, &pair.partners_squares[threadIdx.x], of_other_rows.squares,
                    pair.has_arrived, relaxed<scope::cluster>);
    pair.has_arrived.wait(trades_);
    return {pair.partners_sums[threadIdx.x], Form::divides_last ? pair.partners_squares[threadIdx.x] : 0};
  }

  /// It is not urgent, so it follows the stores.
  WARPWISE_DEVICE void send_receipt() const {
    scratch& pair = scratch::own();
    if (threadIdx.x == 0) send_to_block(1 - Form::rank_in_pair(), &pair.receipt, 0, pair.was_read);
  }

  WARPWISE_DEVICE void store_both(const column_range& left, int turn, vec<float, 2> values) const {
    const gating kind = plan_.after.activation;
    if (kind == gating::silu) {
      values[0] = __fmul_rn(silu(values[0]), values[1]);
    } else if (kind != gating::none) {
      values[0] = __fmul_rn(kind == gating::gelu ? gelu(values[0]) : gelu_tanh(values[0]), values[1]);
    }
    const vec<T, 2> results = convert<T>(values + widened(residuals_[turn]));
    const int column = column_in(left, turn);
    T* const to = plan_.out.row(row()) + column;
    const bool has_upper = column < end_of(left),
               has_lower = column + band_rows < end_of(left) && !is_gated();
    if constexpr (IsPublished) {
      // Two lanes make whole words: the first of the upper band, and the second of the lower.
      const bool is_first = threadIdx.x % 2 == 0;
      const auto own = reinterpret<std::uint32_t>(results);
      publish_if(is_first ? has_upper : has_lower, is_first ? to : to + band_rows - 1,
                 __byte_perm(own, shuffle_xor(warp{}, own, 1), is_first ? 0x5410 : 0x3276),
                 relaxed<scope::device>);
    } else {
      store_if(has_upper, to, results[0], space::global);
      store_if(has_lower, to + band_rows, results[1], space::global);
    }
  }

  const product_plan<Form>& plan_;
  phase& trades_;
  addends biases_[turns] = {};
  addends residuals_[turns] = {};
};

}  // namespace warpwise::kernels::detail
