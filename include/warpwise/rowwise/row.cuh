// What a formula of `for_each_row` is given.
#pragma once

#include <warpwise/rowwise/detail/groups.cuh>
#include <warpwise/rowwise/detail/reductions.cuh>
#include <warpwise/rowwise/detail/worker.cuh>
#include <warpwise/rowwise/scales.cuh>

namespace warpwise {
namespace detail {

template <int Size>
struct column_groups {
  static_assert(is_power_of_two(Size) && Size >= 8 && Size <= 128,
                "warpwise: groups_of<N> takes a power of two from 8 to 128");
};

template <class Values>
struct summary_of : type_is<float> {};
template <class... Values>
struct summary_of<tuple<Values...>> : type_is<tuple<typename summary_of<Values>::type...>> {};

}  // namespace detail

/// Makes a row's reduction, load or store one for each Size columns. The last group may be shorter.
template <int Size>
WARPWISE_TAG detail::column_groups<Size> groups_of{};

namespace detail {

/// The `row` of a formula, which takes it as `auto` or a template parameter, and may copy it. Its members are public, but not its type's name.
///
/// The row's values are a `vec` in each thread, whose length and order the launch decides: compute on them with arithmetic, the
/// functions of <warpwise/math.cuh> and `map`. Pointers are to global memory. A matrix is a `matrix` or a `head_matrix`. It has the shape's rows and columns, or else the kernel stops, unless the shape was given
/// that matrix. Past the end of such a matrix, or of a length, a load gives 0 and a store does nothing.
template <class Layout>
class formula_row {
  static constexpr int count = Layout::capacity, width = Layout::width;
  using floats = vec<float, count>;
  /// Where registers are scarce.
  static constexpr bool loads_late = Layout::span == row_span::batches || Layout::width == 1;

 public:
  /// `for_each_row` makes it.
  WARPWISE_DEVICE explicit formula_row(row_worker<Layout>& worker) : worker_(&worker) {}

  /// The row's number.
  WARPWISE_DEVICE std::int64_t index() const { return worker_->index(); }
  /// How many columns it has.
  WARPWISE_DEVICE int size() const { return worker_->plan().columns; }

  /// Each value's column, which is always less than `size()`, and so safe as an index.
  WARPWISE_DEVICE vec<int, count> columns() const {
    vec<int, count> result;
    WARPWISE_UNROLL
    for (int i = 0; i < count; ++i) {
      // The last threads also have values past the row's end, which no store or reduction uses.
      result[i] = detail::min(share().column(i / width) + i % width, size() - 1);
    }
    return result;
  }

  /// True once for the row, in one thread, when all its reductions are known: for writing a result of the whole row.
  WARPWISE_DEVICE bool elect() const { return share().is_first() && worker_->stores(); }

  /// This row of a matrix, or the elements at a pointer, such as one weight a column, as floats.
  template <class... Source>
  WARPWISE_DEVICE floats load(const Source&... source) const {
    const auto held = load_pieces(source...);
    return from_pieces<float>([&](int i) { return convert<float>(held[i]); });
  }

  /// The same in their own type, which may be any. 16-bit floats then take half the registers, and packed arithmetic.
  template <class... Source>
  WARPWISE_DEVICE auto load_raw(const Source&... source) const {
    const auto held = load_pieces(source...);
    return bit_cast<vec<remove_cv<remove_reference<decltype(held[0][0])>>, count>>(held);
  }

  /// A function that returns `load_raw(first, length)`, to be called after a reduction. A short row loads now, which hides the
  /// latency, and a long one then, which saves registers.
  template <class T>
  WARPWISE_DEVICE auto load_ahead(const T* first, int length = INT_MAX) const {
    if constexpr (loads_late) {
      return [row = *this, first, length = worker_->unstored_length(first, length)] {
        return bit_cast<vec<T, count>>(
            row.worker_->template load<alignof(T)>(first, row.late_length(first, length)));
      };
    } else {
      return [row = *this, first, length, values = load_raw(first, length)] {
        row.late_length(first, length);
        return values;
      };
    }
  }

  /// The same for this row of a matrix.
  template <class Matrix, if_matrix<Matrix> = 0>
  WARPWISE_DEVICE auto load_ahead(const Matrix& from) const {
    if constexpr (Layout::span == row_span::batches) {
      worker_->note_for_prefetch(from);
      return load_ahead(from.row(index()), worker_->length_of(from));
    } else {
      const auto values = load_raw(from);
      return [row = *this, first = from.row(index()), length = worker_->length_of(from), values] {
        row.late_length(first, length);
        return values;
      };
    }
  }

  /// As `load`, but from the row of that number in a matrix of any height. A number outside the matrix gives zeros.
  template <class Matrix, if_matrix<Matrix> = 0>
  WARPWISE_DEVICE floats load_at(const Matrix& from, std::int64_t number) const {
    return convert<float>(load_raw_at(from, number));
  }

  /// The same in their own type.
  template <class Matrix, if_matrix<Matrix> = 0>
  WARPWISE_DEVICE auto load_raw_at(const Matrix& from, std::int64_t number) const {
    const int length = worker_->length_at(from, number);
    return load_raw(from.row(length != 0 ? number : 0), length);
  }

  /// For column c, the elements 2c and 2c + 1 at a pointer, which has `length` pairs.
  template <class T>
  WARPWISE_DEVICE tuple<floats, floats> load_pairs(const T* first, int length) const {
    const auto* pairs = reinterpret_cast<const vec<T, 2>*>(first);
    const auto held = worker_->template load<alignof(T)>(pairs, worker_->unstored_length(pairs, length));
    const auto both = convert<float>(bit_cast<vec<T, 2 * count>>(held));
    tuple<floats, floats> result;
    WARPWISE_UNROLL
    for (int i = 0; i < count; ++i) {
      result.first[i] = both[2 * i];
      result.second[i] = both[2 * i + 1];
    }
    return result;
  }

  /// For each value, its group's element of the matrix.
  template <class Matrix, int Size, if_matrix<Matrix> = 0>
  WARPWISE_DEVICE floats load(const Matrix& per_group, column_groups<Size>) const {
    using T = typename Matrix::element_type;
    require_groups<Layout>();
    const T* first = per_group.row(index());
    const int groups = worker_->unstored_length(first, worker_->length_of(per_group, group_count<Size>()));
    return from_pieces<float>([&](int i) {
      const int group = share().column(i) / Size;
      return repeat<width>(
          convert<float>(load_or(has_group(i, group, groups), first + group, remove_cv<T>{}, space::global)));
    });
  }

  /// Converts the values, stores them, and returns them as they were stored, in the type that they came in. A later load of
  /// that memory stops the kernel.
  template <class T, class Value>
  WARPWISE_DEVICE vec<Value, count> store(T* first, const vec<Value, count>& values,
                                          int length = INT_MAX) const {
    const auto held = bit_cast<pieces_of<Value>>(values);
    store_elements<alignof(T)>(first, length, [&](int i) { return as<T>(held[i]); });
    return from_pieces<Value>([&](int i) { return as<Value>(as<T>(held[i])); });
  }

  /// The same, to this row of a matrix.
  template <class Matrix, class Value, if_matrix<Matrix> = 0>
  WARPWISE_DEVICE vec<Value, count> store(const Matrix& to, const vec<Value, count>& values) const {
    return store(to.row(index()), values, worker_->length_of(to));
  }

  /// Stores one number in every column of this row of a matrix.
  template <class Matrix, if_matrix<Matrix> = 0>
  WARPWISE_DEVICE floats store(const Matrix& to, float value) const {
    return store(to, repeat<count>(value));
  }

  /// Stores the values in the row of that number in a matrix of any height. A number outside the matrix, such as -1, stores nothing. Rows that
  /// name the same number race.
  template <class Matrix, class Value, if_matrix<Matrix> = 0>
  WARPWISE_DEVICE vec<Value, count> store_at(const Matrix& to, std::int64_t number,
                                             const vec<Value, count>& values) const {
    const int length = worker_->length_at(to, number);
    return store(to.row(length != 0 ? number : 0), values, length);
  }

  /// The reverse of `load_pairs`.
  template <class T>
  WARPWISE_DEVICE void store_pairs(T* first, const floats& even, const floats& odd, int length) const {
    store_elements<alignof(T)>(reinterpret_cast<vec<T, 2>*>(first), length, [&](int i) {
      vec<float, 2 * width> both;
      WARPWISE_UNROLL
      for (int j = 0; j < 2 * width; ++j) both[j] = (j % 2 == 0 ? even : odd)[i * width + j / 2];
      return bit_cast<vec<vec<T, 2>, width>>(convert<T>(both));
    });
  }

  /// The first value of each group.
  template <class Matrix, int Size, if_matrix<Matrix> = 0>
  WARPWISE_DEVICE void store(const Matrix& per_group, const floats& values, column_groups<Size>) const {
    store_groups<Size>(per_group.row(index()), 1, worker_->length_of(per_group, group_count<Size>()), values);
  }

  /// Stores `values * (1 / scale)` as fp8, rounded to nearest, and the scales that it computes from the finite
  /// values. An infinity saturates, and NaN stays NaN.
  template <class Fp8>
  WARPWISE_DEVICE void store_quantized(const matrix<Fp8>& to, const group_scales& scales,
                                       const floats& values) const {
    const floats scale = map([&](float magnitude) { return scale_for<Fp8>(magnitude, scales.rounding); },
                             max(magnitudes(values), groups_of<fp8_group_size>));
    store(to, values * map([](float x) { return __frcp_rn(x); }, scale));
    store_scales(scales, scale);
  }

  /// The same with the default rounding and layout.
  template <class Fp8>
  WARPWISE_DEVICE void store_quantized(const matrix<Fp8>& to, const matrix<float>& scales,
                                       const floats& values) const {
    store_quantized(to, group_scales{scales}, values);
  }

  /// The same with one scale for the row.
  template <class Fp8>
  WARPWISE_DEVICE void store_quantized(const matrix<Fp8>& to, const row_scales& scales,
                                       const floats& values) const {
    const float scale = scale_for<Fp8>(max(magnitudes(values)), scales.rounding);
    store_if(elect(), scales.values + index(), scale, space::global);
    worker_->note_store(scales.values + index(), 1);
    store(to, values * __frcp_rn(scale));
  }

  /// The same with a scale that it reads.
  template <class Fp8>
  WARPWISE_DEVICE void store_quantized(const matrix<Fp8>& to, const tensor_scale& scale,
                                       const floats& values) const {
    require_fp8<Fp8>();
    store(to, values * __frcp_rn(warpwise::load(scale.value, space::global)));
  }

  /// The same with `mx_scales`, `nvfp4_scales` or `packed_group_scales`, whose padding it writes too. A matrix of fp4 has half the
  /// shape's columns. Every row must make the call, or the padding may be incomplete.
  template <class Value, class Scales, require<are_block_scales<Scales>> = 0>
  WARPWISE_DEVICE void store_quantized(const matrix<Value>& to, const Scales& scales,
                                       const floats& values) const {
    constexpr int block_size = Scales::block_size;
    worker_->require_suitable(scales);
    const block_scaler<Value, Scales> scaler(scales, index(), worker_->plan().rows, size());
    // What needs the scales' addresses comes first, so that those leave their registers to the conversion.
    if (scaler.pads() && worker_->stores()) {
      WARPWISE_NO_UNROLL
      for (int i = 0; i < Layout::pieces; ++i) scaler.pad(share().column(i));
    }
    const auto own = share();
    const auto largest_of = group_results<block_size>(
        own, map([&](float x) { return scaler.magnitude(x); }, values), scaler.maximum());
    auto scaled = bit_cast<pieces_of<float>>(values);
    WARPWISE_UNROLL
    for (int i = 0; i < Layout::pieces; ++i) {
      const block_scale scale = scaler.scale_of(largest_of(i));
      if (i % pieces_between_groups<block_size> == 0)
        scaler.store_scale_if(stores_for_group<block_size>(i, group_count<block_size>()),
                              own.column(i) / unsigned{block_size}, scale.bits);
      scaled[i] = scaled[i] * scale.inverse;
    }
    store_narrow(to, bit_cast<floats>(scaled));
  }

  /// A float, the same in all the row's threads, and the same bits whatever the other rows. The operation is an `op::`, or a function
  /// of yours that is associative and commutative. A tuple of values gives a tuple for the cost of one; it takes one `op::`, a tuple
  /// of operations, or your function of two tuples of floats.
  template <class Values, class Op>
  WARPWISE_DEVICE auto reduce(const Values& values, Op op) const {
    using summary = typename summary_of<Values>::type;
    return worker_->reduce(plain_reduction<summary, with_identity<summary, Op>>{{op}}, values);
  }

  /// For each value, the result of its group. It takes no barrier.
  template <class T, class Op, int Size>
  WARPWISE_DEVICE floats reduce(const vec<T, count>& values, Op op, column_groups<Size>) const {
    const auto results = reduce_groups<Size>(share(), values, with_identity<float, Op>{op});
    return from_pieces<float>([&](int i) { return repeat<width>(results[i]); });
  }

  /// `reduce` with `op::sum`.
  template <class Values, class... Groups>
  WARPWISE_DEVICE auto sum(const Values& values, Groups... groups) const {
    return reduce(values, op::sum, groups...);
  }

  /// `reduce` with `op::max`.
  template <class Values, class... Groups>
  WARPWISE_DEVICE auto max(const Values& values, Groups... groups) const {
    return reduce(values, op::max, groups...);
  }

  /// `reduce` with `op::min`.
  template <class Values, class... Groups>
  WARPWISE_DEVICE auto min(const Values& values, Groups... groups) const {
    return reduce(values, op::min, groups...);
  }

  /// The largest value and its column; on a tie, the lowest column. NaN is skipped, unless the row has nothing else.
  template <class T>
  WARPWISE_DEVICE indexed<float> arg_max(const vec<T, count>& values) const {
    return worker_->reduce(arg_reduction<builtin<operation::max>>{}, values);
  }

  /// The same for the least value.
  template <class T>
  WARPWISE_DEVICE indexed<float> arg_min(const vec<T, count>& values) const {
    return worker_->reduce(arg_reduction<builtin<operation::min>>{}, values);
  }

  /// The sum divided by the size, which is exact if a float can hold the quotient. A tuple of values gives a tuple.
  template <class Values>
  WARPWISE_DEVICE auto mean(const Values& values) const {
    const auto sums = sum(values);
    if constexpr (is_tuple<Values>) {
      return per_member<remove_cv<decltype(sums)>>([&](float each) { return per_column(each); }, sums);
    } else {
      return per_column(sums);
    }
  }

  /// `mean(x * x)` for a norm, where the last bit does not matter. It saves an instruction for each value.
  WARPWISE_DEVICE float mean_square(const floats& values) const {
    return worker_->reduce(square_reduction{}, values) * worker_->plan().inverse_columns;
  }

  /// The maximum, and the sum of `approximate_exp2((x - maximum) * scale)`, for the cost of one reduction. The scale is positive. A
  /// row of -inf gives the least float and 0, and one with NaN or +inf a sum of NaN.
  template <class T>
  WARPWISE_DEVICE exp2_summary exp2_sum(const vec<T, count>& values, float scale) const {
    return worker_->reduce(exp2_reduction{scale}, values);
  }

  /// Each term of `exp2_sum` divided by their sum, with one exponential for each value. A row of -inf gives zeros, and one with NaN or
  /// +inf gives NaN. With the default scale it is the softmax of the values.
  template <class T>
  WARPWISE_DEVICE floats softmax(const vec<T, count>& values, float scale = log2_e) const {
    const exp2_reduction reduction{scale};
    const auto own = reduction.terms_of(share(), values);
    const exp2_summary all = worker_->reduce(reduction, own);
    // A sum of terms is 0, NaN or at least 1.
    return own.terms *
           (all.sum == 0 ? 0 : reduction.term(own.maximum, all.maximum) * approximate_reciprocal(all.sum));
  }

  /// The logarithm of the sum of the exponentials, in one reduction.
  template <class T>
  WARPWISE_DEVICE float log_sum_exp(const vec<T, count>& values) const {
    const exp2_summary all = exp2_sum(values, log2_e);
    return all.maximum + logf(all.sum);
  }

 private:
  template <class T>
  using pieces_of = typename row_share<Layout>::template held<T>;

  /// A short row loads early and a long one late, so a store in between counts against both. The check takes ten registers, so
  /// after `and_no_other` it is left to the shape, which refuses a pointer that overlaps what is written.
  template <class T>
  WARPWISE_DEVICE int late_length(const T* first, int length) const {
    return !Layout::is_complete || has_assertions ? worker_->unstored_length(first, length) : length;
  }

  WARPWISE_DEVICE row_share<Layout> share() const { return worker_->share(); }

  /// One Newton step on the product with 1 / size takes a fraction of a division's instructions. The bare product can be off in its last
  /// bit, which a norm of a constant row would magnify.
  WARPWISE_DEVICE float per_column(float total) const {
    const float inverse = worker_->plan().inverse_columns, estimate = total * inverse;
    const float refined = fmaf(fmaf(-estimate, static_cast<float>(size()), total), inverse, estimate);
    return fabsf(total) <= FLT_MAX ? refined : total;
  }

  template <int Size>
  WARPWISE_DEVICE int group_count() const {
    return static_cast<int>(static_cast<unsigned>(size() + Size - 1) / Size);
  }

  WARPWISE_DEVICE bool has_group(int piece, int group, int groups) const {
    return share().has(piece) && (Layout::is_complete || group < groups);
  }

  template <class To, class From>
  WARPWISE_DEVICE static vec<To, width> as(const vec<From, width>& piece) {
    if constexpr (is_same<To, From>) {
      return piece;
    } else {
      return convert<To>(piece);
    }
  }

  template <class T, class Piece>
  WARPWISE_DEVICE static pieces_of<T> pieces_from(Piece piece) {
    pieces_of<T> result;
    WARPWISE_UNROLL
    for (int i = 0; i < Layout::pieces; ++i) result[i] = piece(i);
    return result;
  }

  template <class T, class Piece>
  WARPWISE_DEVICE static vec<T, count> from_pieces(Piece piece) {
    return bit_cast<vec<T, count>>(pieces_from<T>(piece));
  }

  WARPWISE_DEVICE static floats magnitudes(const floats& values) {
    return map([](float x) { return finite_magnitude(x); }, values);
  }

  template <class T>
  WARPWISE_DEVICE pieces_of<T> load_pieces(const T* first, int length = INT_MAX) const {
    return worker_->template load<alignof(T)>(first, worker_->unstored_length(first, length));
  }

  template <class Matrix, if_matrix<Matrix> = 0>
  WARPWISE_DEVICE auto load_pieces(const Matrix& values) const {
    return worker_->load_matrix(values, values.row(index()));
  }

  template <int Alignment, class T, class Piece>
  WARPWISE_DEVICE void store_elements(T* first, int length, Piece piece) const {
    worker_->note_store(first, length);
    // The pieces are made inside the branch, or every pass over a long row would convert them.
    if (worker_->stores()) worker_->template store<Alignment>(first, length, pieces_from<T>(piece));
  }

  template <class Value>
  WARPWISE_DEVICE void store_narrow(const matrix<Value>& to, const floats& values) const {
    if constexpr (is_packed<Value>) {
      const int length = worker_->length_of(to, size() / 2);
      worker_->note_store(to.row(index()), length);
      if (worker_->stores()) share().store_fp4(to.row(index()), length, bit_cast<pieces_of<float>>(values));
    } else {
      store(to, values);
    }
  }

  /// With as many lanes as there can be, only every so many pieces can start a group; with fewer, only some of those.
  template <int Size>
  static constexpr int pieces_between_groups = detail::max(Size / (warp_size * width), 1);

  /// Whether that piece starts one of the first `groups` groups, in the pass that stores.
  template <int Size>
  WARPWISE_DEVICE bool stores_for_group(int piece, int groups) const {
    const auto column = static_cast<unsigned>(share().column(piece));
    return column % Size == 0 && has_group(piece, static_cast<int>(column / Size), groups) &&
           worker_->stores();
  }

  template <int Size, class T>
  WARPWISE_DEVICE void store_groups(T* first, std::int64_t step, int groups, const floats& values) const {
    require_groups<Layout>();
    worker_->note_store(first, step == 1 ? groups : 0);
    WARPWISE_UNROLL
    for (int i = 0; i < Layout::pieces; i += pieces_between_groups<Size>) {
      store_if(stores_for_group<Size>(i, groups),
               first + static_cast<unsigned>(share().column(i)) / Size * step, convert<T>(values[i * width]),
               space::global);
    }
  }

  WARPWISE_DEVICE void store_scales(const group_scales& scales, const floats& values) const {
    const int groups = group_count<fp8_group_size>();
    const matrix<float>& all = scales.values;
    const bool by_rows = scales.layout == scale_layout::row_major;
    float* first = all.data + index() * (by_rows ? all.stride : 1);
    int length = 0;
    if (scales.layout != scale_layout::column_major_batched) {
      length = worker_->length_of(all, groups, !by_rows);
    } else {
      if (all.rows * all.columns != worker_->plan().rows * groups) worker_->require_declared(all);
      const auto height = static_cast<unsigned>(all.columns);
      const std::int64_t earlier = static_cast<unsigned>(index()) / detail::max(height, 1U);
      first += earlier * (groups * all.stride - height);
      length = height != 0 && (earlier + 1) * groups <= all.rows ? groups : 0;
    }
    store_groups<fp8_group_size>(first, by_rows ? 1 : all.stride, length, values);
  }

  row_worker<Layout>* worker_;
};

}  // namespace detail
}  // namespace warpwise
