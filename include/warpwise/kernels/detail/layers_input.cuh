// How the input of a product in `decode_layers` gets from the blocks that publish it to shared memory.
#pragma once

#include <warpwise/kernels/detail/layers_plan.cuh>

namespace warpwise::kernels::detail {

/// Eight elements as words, which the compiler moves about more cheaply.
using input_piece = vec<std::uint32_t, 4>;

/// A warp loads its own slices of a span, so it waits for no other warp. Each half of it takes every second row, and holds eight slices in
/// registers: of eight chunks if the batch has up to 2 rows, of two chunks if it has up to 8, and otherwise of one.
/// Terms past the last are 0.
template <class Form>
class span_loader {
  using T = typename Form::element;
  using pieces = vec<input_piece, 8>;
  static constexpr int chunk_shift = 10;
  static_assert(1 << chunk_shift == chunk_terms);

 public:
  /// The most chunks of a span.
  WARPWISE_HOST_DEVICE static int most_chunks(int rows) {
    return Form::octets > 1 ? 1 : rows > 2 || Form::has_norm ? 2 : 8;
  }

  WARPWISE_DEVICE explicit span_loader(const product_plan<Form>& plan) : plan_(plan) {
    const int row = Form::first_row() + lane_id() / 16;
    own_rows_ = (plan.rows - row + 1) / 2;
    // The rows are dense.
    from_ = plan.in.values.data + (row * plan.terms + own_term());
    to_ = place_in(row);
  }

  /// In a pair, two warps have the same slice, and each has a copy of the norm's weights.
  WARPWISE_DEVICE int norm_row() const { return plan_.held_rows() + Form::first_row() / warp_rows; }

  /// Takes a first look at the span from that term on.
  WARPWISE_DEVICE void start(int span) {
    if constexpr (Form::has_norm) {
      const int in_span = lane_id() / 16 * chunk_terms, term = span + in_span + own_term();
      norm_weights_ = load_or(in_span < plan_.span() && term < plan_.terms,
                              reinterpret_cast<const input_piece*>(plan_.in.weights + term), input_piece{},
                              space::global);
    }
    WARPWISE_UNROLL
    for (int i = 0; i < pieces::size(); ++i)
      pieces_[i] = look_at(exists(i, plan_.terms - span - own_term()), span, i, {});
  }

  /// Waits until that span is published, and moves it to shared memory.
  WARPWISE_DEVICE void finish(int span) {
    if (!is_published(pieces_)) wait_until_published([&] { return look_again(span); });
    sync(warp{});
    WARPWISE_UNROLL
    for (int i = 0; i < pieces::size(); ++i)
      store_if(Form::is_paired || exists(i, Form::octets > 1 ? 1 : plan_.span()),
               reinterpret_cast<input_piece*>(to_ + offset_of(i, plan_.row_bytes() / 2)), pieces_[i],
               space::shared);
    if constexpr (Form::has_norm) {
      const int in_span = lane_id() / 16 * chunk_terms;
      store_if(in_span < plan_.span(), reinterpret_cast<input_piece*>(place_in(norm_row()) + in_span),
               norm_weights_, space::shared);
    }
    sync(warp{});
  }

 private:
  WARPWISE_DEVICE static int own_term() { return Form::first_term() + lane_id() % 16 * 8; }
  WARPWISE_DEVICE bool has_one_row() const { return Form::octets == 1 && !Form::has_norm && plan_.rows <= 2; }

  WARPWISE_DEVICE T* place_in(int row) const {
    return linear_scratch<Form>::row(plan_, row) + Form::own_slice() * slice_terms + lane_id() % 16 * 8;
  }

  /// From the lane's first piece to its i-th, where rows are that far apart.
  WARPWISE_DEVICE int offset_of(int i, int stride) const {
    if (Form::octets > 1) return 2 * i * stride;
    return i % 4 * (has_one_row() ? chunk_terms : 2 * stride) + i / 4 * (has_one_row() ? 4 : 1) * chunk_terms;
  }

  /// Whether the row of the lane's i-th piece exists, and its chunk starts before that term of the span.
  WARPWISE_DEVICE bool exists(int i, int end) const {
    if (Form::octets > 1) return i < (end > 0 ? own_rows_ : 0);
    const int terms = min(end, plan_.span()) - i / 4 * (has_one_row() ? 4 : 1) * chunk_terms;
    return i % 4 < (has_one_row() ? own_rows_ * ((terms + chunk_terms - 1) >> chunk_shift)
                    : terms > 0   ? own_rows_
                                  : 0);
  }

  WARPWISE_DEVICE input_piece look_at(bool is_wanted, int span, int i, const input_piece& otherwise) const {
    return peek_or(is_wanted, from_ + span + offset_of(i, plan_.terms), otherwise, relaxed<scope::device>);
  }

  /// If the waiting blocks loaded all their pieces again, they would take much of L2's bandwidth from those that they wait for.
  WARPWISE_DEVICE const pieces& look_again(int span) {
    WARPWISE_UNROLL
    for (int i = 0; i < pieces::size(); ++i)
      pieces_[i] = look_at(!is_published(pieces_[i]), span, i, pieces_[i]);
    return pieces_;
  }

  const product_plan<Form>& plan_;
  /// How many rows the lane has, unless it is more than it can hold.
  int own_rows_;
  const T* from_;
  T* to_;
  pieces pieces_;
  input_piece norm_weights_;
};

}  // namespace warpwise::kernels::detail
