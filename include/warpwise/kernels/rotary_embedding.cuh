// Rotary position embedding of queries and keys, in place, optionally after normalising each head.
#pragma once

#include <warpwise/kernels/detail/launching.cuh>
#include <warpwise/kernels/norm_weights.cuh>
#include <warpwise/rowwise.cuh>

namespace warpwise {

/// Which of a head's first n elements turn together.
enum class rotary_pairing {
  /// i and i + n / 2, as in GPT-NeoX and Llama.
  halves,
  /// 2i and 2i + 1, as in GPT-J.
  adjacent
};

/// What turns the heads of each token.
template <class Index, class Table>
struct rotation {
  /// Elements in a head.
  int head_size;
  /// One for each token. A token whose position is not in the table, such as -1, is left as it was.
  const Index* positions;
  /// For each position, n / 2 cosines and then n / 2 sines. A head's elements past n do not turn.
  matrix<Table> table;
  /// Which elements turn together.
  rotary_pairing pairing = rotary_pairing::halves;
};

/// Lets `rotation{...}` find its types.
template <class Index, class Table, class... Pairing>
rotation(int, const Index*, matrix<Table>, Pairing...) -> rotation<Index, Table>;

/// An `rms_norm` of each whole head, with a weight for each of its elements. T is the type of the heads, or float.
template <class T>
struct head_norm {
  const T* query_weights;  ///< One for each element of a query's head.
  const T* key_weights;    ///< The same for a key's.
  float epsilon;           ///< Added to the mean square.
  /// As `one_plus`.
  bool adds_one = false;
};

namespace kernels::detail {

inline constexpr int max_head_size = 512;

struct no_norm {};

/// A row is a head, and a column a pair.
template <rotary_pairing Pairing, class T, class Index, class Table, class Norm>
struct rotary_formula {
  head_matrix<T> queries;
  head_matrix<T> keys;
  rotation<Index, Table> by;
  Norm norm;
  unsigned query_heads;
  divisor all_heads;

  template <class Row>
  WARPWISE_DEVICE void operator()(Row row) const {
    const unsigned token = all_heads.divide(row.index()), head = row.index() - token * all_heads.value();
    const bool is_query = head < query_heads;
    T* const x = is_query ? queries.head(token, head) : keys.head(token, head - query_heads);
    const auto position = static_cast<std::int64_t>(load(by.positions + token, space::global));
    auto [a, b] = load_pairs(row, x);
    if (position < 0 || position >= by.table.rows) return;
    const auto cosine = row.load(by.table.row(position), pairs()),
               sine = row.load(by.table.row(position) + pairs(), pairs());

    if constexpr (!std::is_same_v<Norm, no_norm>) {
      const auto* weights = is_query ? norm.query_weights : norm.key_weights;
      const float one = norm.adds_one ? 1 : 0;
      const int turned = 2 * pairs(), others = by.head_size - turned;
      const auto [of_a, of_b] = load_pairs(row, weights);
      const auto rest = row.load(x + turned, others), of_rest = row.load(weights + turned, others);
      const float scale =
          rsqrtf(__fdividef(row.sum(fma(a, a, fma(b, b, rest * rest))), by.head_size) + norm.epsilon);
      a = a * scale * (of_a + one);
      b = b * scale * (of_b + one);
      row.store(x + turned, rest * scale * (of_rest + one), others);
    }
    // Left to itself, the compiler might fuse other products in the kernel for unaligned heads.
    store_pairs(row, x, fma(a, cosine, -(b * sine)), fma(b, cosine, a * sine));
  }

 private:
  WARPWISE_DEVICE int pairs() const { return static_cast<int>(by.table.columns) / 2; }

  template <class Row, class Element>
  WARPWISE_DEVICE auto load_pairs(Row row, const Element* head) const {
    if constexpr (Pairing == rotary_pairing::adjacent) {
      return row.load_pairs(head, pairs());
    } else {
      return tuple{row.load(head, pairs()), row.load(head + pairs(), pairs())};
    }
  }

  template <class Row, class Values>
  WARPWISE_DEVICE void store_pairs(Row row, T* head, const Values& a, const Values& b) const {
    if constexpr (Pairing == rotary_pairing::adjacent) {
      row.store_pairs(head, a, b, pairs());
    } else {
      row.store(head, a, pairs());
      row.store(head + pairs(), b, pairs());
    }
  }
};

template <class T, class Index, class Table>
status check_rotation(const head_matrix<T>& queries, const head_matrix<T>& keys,
                      const rotation<Index, Table>& by) {
  static_assert(std::is_integral_v<Index>, "warpwise: positions are integers");
  const int size = by.head_size;
  if (size < 1 || size > max_head_size) return require_that(false, "the head size is not from 1 to 512");
  return first_error(
      {validate(queries), validate(keys), validate(matrix{by.positions, 1, queries.tokens}),
       require_that(keys.tokens == queries.tokens || (keys.tokens == 0 && keys.heads == 0),
                    "the queries and the keys have different row counts"),
       require_that(queries.columns == size && (keys.columns == size || keys.heads == 0),
                    "the heads do not have the rotation's head size"),
       require_that(by.table.columns % 2 == 0 && by.table.columns >= 2 && by.table.columns <= size,
                    "the table's width is not an even number from 2 to the head size"),
       require_that(!overlaps(queries, keys), "the queries overlap the keys")});
}

template <class T, class Index, class Table, class Norm>
status rotate(const head_matrix<T>& queries, const head_matrix<T>& keys, const rotation<Index, Table>& by,
              const Norm& norm, cudaStream_t stream, const kernel_options& options) {
  require_float_elements<T>();
  require_float_elements<Table>();
  if (const status checked = check_rotation(queries, keys, by); !checked.ok()) return checked;
  const std::int64_t heads = queries.tokens == 0 ? 0 : queries.heads + keys.heads,
                     pairs = by.table.columns / 2;
  if (heads == 0) return {};
  if (queries.tokens > std::numeric_limits<int>::max() / heads)
    return require_that(false, "there are 2^31 heads or more");

  constexpr bool has_norm = !std::is_same_v<Norm, no_norm>;
  const std::int64_t others = has_norm ? by.head_size - 2 * pairs : 0;
  auto shape = row_shape<T, max_head_size / 2>(queries.tokens * heads, max(pairs, others))
                   .requiring(require_that(others <= max_head_size / 2,
                                           "with a norm, more than 256 of a head's elements do not turn"));
  const matrix<const Table> table = by.table;
  // The empty matrix says where else within a head the accesses start.
  shape = shape.with(queries)
              .with(keys)
              .with(table)
              .beside(table)
              .beside(matrix{by.positions, 1, queries.tokens})
              .with(matrix<T>{nullptr, 0, pairs});
  if constexpr (has_norm) {
    if (!queries.empty())
      shape = shape.with(norm.query_weights).beside(matrix{norm.query_weights, 1, by.head_size});
    if (!keys.empty()) shape = shape.with(norm.key_weights).beside(matrix{norm.key_weights, 1, by.head_size});
    shape = shape.requiring(check_epsilon(norm.epsilon));
  }
  const auto run = [&](auto pairing) {
    using formula = rotary_formula<decltype(pairing)::value, T, Index, Table, Norm>;
    return for_each_row(shape.and_no_other(), stream,
                        formula{queries, keys, by, norm, static_cast<unsigned>(queries.heads),
                                divisor(static_cast<std::uint32_t>(heads))},
                        options);
  };
  return by.pairing == rotary_pairing::adjacent
             ? run(std::integral_constant<rotary_pairing, rotary_pairing::adjacent>{})
             : run(std::integral_constant<rotary_pairing, rotary_pairing::halves>{});
}

}  // namespace kernels::detail

/// Turns every head of the queries and the keys, whose rows are tokens, in f32. They may be slices of one matrix, and `keys` may be `{}`.
template <class T, class Index, class Table>
status rotary_embedding(const matrix<T>& queries, const matrix<T>& keys, const rotation<Index, Table>& by,
                        cudaStream_t stream, const kernel_options& options = {}) {
  return kernels::detail::rotate(heads_of(queries, by.head_size), heads_of(keys, by.head_size), by,
                                 kernels::detail::no_norm{}, stream, options);
}

/// The same after a norm of each head, with no rounding between the two.
template <class T, class Index, class Table, class Weight = T>
status rotary_embedding(const matrix<T>& queries, const matrix<T>& keys, const rotation<Index, Table>& by,
                        const head_norm<Weight>& norm, cudaStream_t stream,
                        const kernel_options& options = {}) {
  return kernels::detail::rotate(heads_of(queries, by.head_size), heads_of(keys, by.head_size), by, norm,
                                 stream, options);
}

/// The same as the first, for heads that have a stride of their own, such as the part of each head that MLA turns.
template <class T, class Index, class Table>
status rotary_embedding(const head_matrix<T>& queries, const head_matrix<T>& keys,
                        const rotation<Index, Table>& by, cudaStream_t stream,
                        const kernel_options& options = {}) {
  return kernels::detail::rotate(queries, keys, by, kernels::detail::no_norm{}, stream, options);
}

/// Likewise after a norm of each head.
template <class T, class Index, class Table, class Weight = T>
status rotary_embedding(const head_matrix<T>& queries, const head_matrix<T>& keys,
                        const rotation<Index, Table>& by, const head_norm<Weight>& norm, cudaStream_t stream,
                        const kernel_options& options = {}) {
  return kernels::detail::rotate(queries, keys, by, norm, stream, options);
}

}  // namespace warpwise
