// The input of `linear`: from global memory to shared memory, from there to each warp's registers, and through the norm.
#pragma once

#include <warpwise/exchange/cluster_messages.cuh>
#include <warpwise/kernels/detail/linear_plan.cuh>

namespace warpwise::kernels::detail {

/// What a thread adds up after each group, and in a pair sends to its partner: two sums for each of its turns, and a sum of squares.
template <class Form>
struct thread_sums {
  vec<vec<float, 2>, Form::octets> sums;
  float squares;
};

/// The start of shared memory. The input's rows follow it, and then the stream of weights.
template <class Form>
struct alignas(128) linear_scratch {
  float norm_factors[max_linear_rows];
  barrier<scope::block> input_has_come;
  barrier<scope::block> rows_are_free;
  barrier<scope::cluster> has_arrived;
  /// The partner has read what this block sent last. It says so in a message, which unlike a plain arrival waits for no stores.
  barrier<scope::cluster> was_read;
  int receipt;
  decltype(thread_sums<Form>::sums) partners_sums[Form::is_paired ? multiplying_threads : 1];
  float partners_squares[Form::is_paired ? multiplying_threads : 1];

  WARPWISE_DEVICE static linear_scratch& own() { return shared_at<linear_scratch>(); }

  WARPWISE_DEVICE static typename Form::element* row(const product_plan<Form>& plan, int number) {
    return &shared_at<typename Form::element>(static_cast<int>(sizeof(linear_scratch)) +
                                              number * plan.row_bytes());
  }

  /// One thread calls it. A sync of the block follows, and in a pair one of the cluster.
  WARPWISE_DEVICE void prepare([[maybe_unused]] int messages) {
    input_has_come.init(1);
    rows_are_free.init(linear_warps);
    if constexpr (Form::is_paired) {
      has_arrived.init(messages * linear_warps);
      was_read.init(1);
      fence_barrier_init<Form>();
    }
  }

  /// Waits until the partner has read the message before that one. For the first it returns at once.
  WARPWISE_DEVICE void wait_for_receipt(phase trade) {
    phase before = trade.next();
    was_read.wait(before);
  }

  /// A multiplying warp has finished with the input's rows.
  WARPWISE_DEVICE void free_rows() {
    sync(warp{});
    if (lane_id() == 0) rows_are_free.arrive();
  }
};

/// Copies 16 bytes to shared memory, of which the first `count` elements exist. The others become 0. Where rows are aligned, a piece has
/// all its elements or none.
template <class T>
WARPWISE_DEVICE void copy_piece(T* to, const T* from, int count, bool is_aligned) {
  constexpr int piece = 16 / sizeof(T);
  if (is_aligned) {
    copy_async_or_zero(count > 0, thread{}, to, from, bytes<16>, aligned<16>);
  } else {
    WARPWISE_NO_UNROLL
    for (int i = 0; i < piece; ++i)
      store(to + i, load_or(i < count, from + i, T{}, space::global), space::shared);
  }
}

template <class T>
WARPWISE_DEVICE vec<T, 4> four_of(std::uint32_t first, std::uint32_t second) {
  return reinterpret<vec<T, 4>>(vec<std::uint32_t, 2>{first, second});
}

/// For each octet, what `multiply_add` gives for a tile.
template <class Form>
using tile_sums = vec<vec<float, 4>, Form::octets>;

/// The warp that loads the input. Each lane has a row of its own, and the norm's weights are a row after the last.
template <class Form>
class input_feeder {
  using T = typename Form::element;
  using scratch = linear_scratch<Form>;

 public:
  WARPWISE_DEVICE explicit input_feeder(const linear_plan<Form>& plan)
      : plan_(plan),
        first_row_(has_map() ? plan.rows : 0),
        end_row_(plan.rows + (Form::has_norm ? 1 : 0)),
        own_source_(source_of(first_row_ + lane_id())),
        own_place_(place_of(first_row_ + lane_id())) {}

  WARPWISE_DEVICE void feed(const column_range& share) const {
    if constexpr (Form::is_paired) {
      if (has_map()) prefetch_tensor_map(plan_.input_map);
    }
    dependency_wait(own_source_, own_place_);
    phase freed;
    for (int group = share.first, span = 0;;) {
      load_span(span + Form::rank_in_pair() * Form::own_terms);
      sync(warp{});
      if (elect(warp{})) scratch::own().input_has_come.arrive();
      span += plan_.span();
      if (span >= plan_.terms) {
        span = 0;
        group += plan_.group_columns();
        if (group >= share.end || plan_.has_one_chunk()) return;
      }
      scratch::own().rows_are_free.wait(freed);
      fence_async_proxy(space::shared);
    }
  }

 private:
  WARPWISE_DEVICE bool has_map() const { return Form::is_paired && plan_.has_input_map; }
  WARPWISE_DEVICE const T* source_of(int row) const {
    return row < plan_.rows ? plan_.in.values.row(row) : plan_.in.weights;
  }
  WARPWISE_DEVICE T* place_of(int row) const {
    return scratch::row(plan_, row < plan_.rows ? row : plan_.held_rows());
  }

  WARPWISE_DEVICE void load_span(int first) const {
    barrier<scope::block>& landed = scratch::own().input_has_come;
    const int count = min(plan_.terms - first, Form::is_paired ? Form::own_terms : plan_.span());
    const bool is_in_bulk =
        target::has_bulk_copy && plan_.is_input_aligned && (!Form::is_paired || has_map());
    if constexpr (Form::is_paired) {
      if (has_map())
        load_tile(warp{}, reinterpret_cast<typename Form::input_tile&>(*scratch::row(plan_, 0)),
                  plan_.input_map, {0, first / 4}, landed, already_fenced);
    }
    if (is_in_bulk && count > 0 && first_row_ + lane_id() < end_row_)
      load_bulk(thread{}, own_place_, own_source_ + first, 2 * count, landed, already_fenced);
    if (is_in_bulk && count > 0 && count % Form::own_terms == 0) return;

    // The last chunk is filled up with zeros.
    const int whole = (max(count, 1) + Form::own_terms - 1) / Form::own_terms * Form::own_terms;
    WARPWISE_NO_UNROLL
    for (int row = first_row_; row < end_row_; ++row) {
      WARPWISE_NO_UNROLL
      for (int at = (is_in_bulk ? max(count, 0) : 0) + 8 * lane_id(); at < whole; at += 8 * warp_size)
        copy_piece(place_of(row) + at, source_of(row) + first + at, count - at, plan_.is_input_aligned);
    }
    commit_async();
    wait_async<0>(thread{});
  }

  const linear_plan<Form>& plan_;
  /// The rows that no tensor map loads.
  int first_row_;
  int end_row_;
  const T* own_source_;
  T* own_place_;
};

/// A lane's terms of a slice in shared memory, in the order in which `load_matrices` gives the weights. For 16 bits those are two
/// terms of every eight, and for fp8 four of every sixteen.
template <class Form>
class slice_reader {
  using T = typename Form::element;

 public:
  /// The row of an octet that the caller names.
  WARPWISE_DEVICE static int row_in_octet() { return Form::is_scaled ? lane_id() / 4 : lane_id() % 8; }

  WARPWISE_DEVICE slice_reader(const product_plan<Form>& plan, int row)
      : first_(linear_scratch<Form>::row(plan, row) + Form::own_slice() * slice_terms +
               (Form::is_scaled ? lane_id() % 4 * 4 : lane_id() / 8 * 8)) {}

  /// Of the chunk that starts so many terms into the span.
  WARPWISE_DEVICE vec<vec<T, 4>, 8> load(int offset) const {
    vec<vec<T, 4>, 8> terms;
    WARPWISE_UNROLL
    for (int i = 0; i < 8; i += 2) {
      if constexpr (Form::is_scaled) {
        for (int j = i; j < i + 2; ++j) terms[j] = load_vec<4>(first_ + offset + 16 * j, space::shared);
      } else {
        const auto both = reinterpret<vec<vec<T, 4>, 2>>(load_matrices<4>(warp{}, first_ + offset + 16 * i));
        terms[i] = both[0];
        terms[i + 1] = both[1];
      }
    }
    return terms;
  }

 private:
  const T* first_;
};

/// One slice of the warp's rows of the input, in registers.
template <class Form>
class input_slice {
  using T = typename Form::element;

 public:
  /// Shared memory holds so many rows.
  WARPWISE_DEVICE void load(const product_plan<Form>& plan, int offset, int rows) {
    WARPWISE_UNROLL
    for (int octet = 0; octet < Form::octets; ++octet) {
      // In the place of a row that does not exist, the warp takes the last of its own.
      const int row =
          min(Form::first_row() + octet * octet_rows + slice_reader<Form>::row_in_octet(), rows - 1);
      terms_[octet] = slice_reader<Form>(plan, row).load(offset);
    }
  }

  /// Adds the squares of row g to the sums of lane 4g + g / 2. They are the diagonal of the octet's product with itself.
  WARPWISE_DEVICE void add_squares(vec<float, Form::octets>& sums) const {
    WARPWISE_UNROLL
    for (int octet = 0; octet < Form::octets; ++octet) {
      vec<float, 4> of_upper{}, of_lower{};
      WARPWISE_UNROLL
      for (const auto& words : reinterpret<vec<vec<std::uint32_t, 4>, 4>>(terms_[octet])) {
        const vec<T, 4> upper = four_of<T>(words[0], words[2]), lower = four_of<T>(words[1], words[3]);
        multiply_add(warp{}, of_upper, upper, lower, upper);
        multiply_add(warp{}, of_lower, upper, lower, lower);
      }
      sums[octet] += lane_id() / 4 % 2 == 0 ? of_upper[0] + of_lower[2] : of_upper[1] + of_lower[3];
    }
  }

  /// Multiplies by the norm's weights. Unless the form divides last, it also multiplies by the factor of each of the lane's rows.
  WARPWISE_DEVICE void normalise(const vec<vec<T, 4>, 8>& weights,
                                 [[maybe_unused]] const vec<float, Form::octets>& factors) {
    WARPWISE_UNROLL
    for (int i = 0; i < 8 * Form::octets; ++i) {
      vec<T, 4>& own = terms_[i % Form::octets][i / Form::octets];
      if constexpr (Form::divides_last) {
        own *= weights[i / Form::octets];
      } else {
        own = convert<T>(convert<float>(own) * factors[i % Form::octets] * weights[i / Form::octets]);
      }
    }
  }

  /// Adds the products of the sixteen terms of that number with those of a tile.
  WARPWISE_DEVICE void multiply(tile_sums<Form>& sums, int number, const vec<T, 4>& upper,
                                const vec<T, 4>& lower) const {
    WARPWISE_UNROLL
    for (int octet = 0; octet < Form::octets; ++octet)
      multiply_add(warp{}, sums[octet], upper, lower, terms_[octet][number]);
  }

 private:
  vec<vec<T, 4>, 8> terms_[Form::octets];
};

/// Calls `add` for a lane's share of a row, eight terms at a time.
template <class Form, class Add>
WARPWISE_DEVICE void for_each_eight(const product_plan<Form>& plan, const typename Form::element* row,
                                    Add add) {
  using T = typename Form::element;
  const auto add_all = [&](auto load_eight) {
#pragma unroll 4
    for (int at = 8 * lane_id(); at < plan.terms; at += 8 * warp_size) add(load_eight(at));
  };
  if (plan.is_input_aligned) {
    add_all([&](int at) { return load_vec<8>(row + at, space::global); });
  } else {
    add_all([&](int at) {
      return load_first<8>(plan.terms - at, row + at, T{}, space::global, aligned<sizeof(T)>);
    });
  }
}

/// For each of the lane's rows, 1 / sqrt(mean square + epsilon). All the multiplying threads call. `read(row, add)` is like `for_each_eight`.
template <class Form, class Read>
WARPWISE_DEVICE vec<float, Form::octets> find_norm_factors(const product_plan<Form>& plan, Read read) {
  float* const factors = linear_scratch<Form>::own().norm_factors;
  for (int row = Form::own_warp(); row < plan.rows; row += linear_warps) {
    float sum = 0;
    read(plan.in.values.row(row), [&](const vec<typename Form::element, 8>& eight) {
      WARPWISE_UNROLL
      for (const float x : convert<float>(eight)) sum = fmaf(x, x, sum);
    });
    sum = reduce(warp{}, sum, op::sum);
    if (lane_id() == 0) factors[row] = rsqrtf(__fdividef(sum, plan.terms) + plan.in.epsilon);
  }
  sync(Form::team());
  vec<float, Form::octets> result;
  WARPWISE_UNROLL
  for (int octet = 0; octet < Form::octets; ++octet)
    result[octet] = factors[min(Form::first_row() + octet * octet_rows + lane_id() / 4, plan.rows - 1)];
  return result;
}

}  // namespace warpwise::kernels::detail
