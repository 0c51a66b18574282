// Matrices of 8 rows by 16 bytes, between shared memory and the registers in which tensor cores take and leave them.
//
// Lane l holds 4 bytes of row l / 4 of each matrix, from byte 4 * (l % 4) on. The whole warp calls, and what any lane did to those
// bytes before or does afterwards is ordered with the call. One instruction: `ldmatrix` from sm_75, and `stmatrix` from sm_90.
#pragma once

#include <warpwise/collective/shuffle.cuh>
#include <warpwise/isa/ptx/warp_matrix.cuh>
#include <warpwise/memory/access.cuh>
#include <warpwise/tile/tile.cuh>

namespace warpwise {
namespace detail {

enum class transposition { none, each_matrix };

template <class T, int Count, class... Options>
struct matrix_access {
  static constexpr bool is_transposed = sizeof...(Options) != 0;
  static_assert(Count == 1 || Count == 2 || Count == 4,
                "warpwise: a warp moves 1, 2 or 4 matrices, of 4 bytes a lane each");
  static_assert(sizeof(T) <= 4 && 4 % sizeof(T) == 0, "warpwise: a matrix's elements have 1, 2 or 4 bytes");
  static_assert(sizeof...(Options) <= 1 && (is_kind<transposition, Options> && ...) &&
                    (!is_transposed || sizeof(T) == 2),
                "warpwise: the only option is transposed, for elements of 2 bytes");

  WARPWISE_DEVICE static void check(const void* row) {
    assert_accessible<load_options<option_of<address_space::shared>>, 16>(lane_id() < 8 * Count, row);
  }

  /// Calls `move(place in shared memory, place among the caller's halves)`, for targets that lack the instruction.
  template <class Half, class Move>
  WARPWISE_DEVICE static void for_each_half(Half* row, Move move) {
    const int lane = lane_id();
    sync(warp{});
    WARPWISE_UNROLL
    for (int i = 0; i < 2 * Count; ++i) {
      const int along = lane % 4 * 2 + i % 2, across = lane / 4;
      move(shuffle(warp{}, row, i / 2 * 8 + (is_transposed ? along : across)) +
               (is_transposed ? across : along),
           i);
    }
    sync(warp{});
  }
};

/// The row that the caller names, of the four matrices from that element on.
template <class Tile>
WARPWISE_DEVICE auto* row_for_lane(Tile& shared, int row, int column) {
  static_assert(Tile::rank == 2, "warpwise: give a tile of two sizes, or a pointer to each lane's row");
  return &shared(row + lane_id() % 16,
                 column + lane_id() / 16 * (16 / static_cast<int>(sizeof(typename Tile::value_type))));
}

}  // namespace detail

/// Each matrix is transposed on its way.
WARPWISE_TAG detail::option_of<detail::transposition::each_matrix> transposed{};

/// Lane 8 * i + r gives row r of matrix i, aligned to 16 bytes. The pointers of the lanes after those are not used.
template <int Count, class T, class... Options>
WARPWISE_DEVICE auto load_matrices(warp, const T* row, Options...) {
  using access = detail::matrix_access<T, Count, Options...>;
  using result = vec<T, Count * 4 / sizeof(T)>;
  access::check(row);
  if constexpr (target::has_load_matrices) {
    return detail::bit_cast<result>(isa::load_matrices<Count, access::is_transposed>(row));
  } else {
    vec<detail::uint16_t, 2 * Count> halves;
    access::for_each_half(
        reinterpret_cast<const detail::uint16_t*>(row),
        [&](const detail::uint16_t* from, int i) { halves[i] = load(from, space::shared); });
    return detail::bit_cast<result>(halves);
  }
}

/// The reverse, of as many matrices as the values fill.
template <class T, int N, class... Options>
WARPWISE_DEVICE void store_matrices(warp, T* row, const vec<T, N>& values, Options...) {
  constexpr int count = sizeof values % 4 == 0 ? sizeof values / 4 : 0;
  using access = detail::matrix_access<T, count, Options...>;
  access::check(row);
  if constexpr (target::has_store_matrices) {
    isa::store_matrices<count, access::is_transposed>(row,
                                                      detail::bit_cast<vec<detail::uint32_t, count>>(values));
  } else {
    const auto halves = detail::bit_cast<vec<detail::uint16_t, 2 * count>>(values);
    access::for_each_half(reinterpret_cast<detail::uint16_t*>(row),
                          [&](detail::uint16_t* to, int i) { store(to, halves[i], space::shared); });
  }
}

/// The 16 rows by 32 bytes of a tile from that element on, as operand A of `mma` and its results lie: the upper left matrix, the lower
/// left, the upper right, and the lower right.
template <class T, bool Swizzled, int... Sizes, class... Options>
WARPWISE_DEVICE auto load_matrices(warp all, const basic_tile<T, Swizzled, Sizes...>& shared, int row,
                                   int column, Options... options) {
  return load_matrices<4>(all, detail::row_for_lane(shared, row, column), options...);
}

/// The reverse of that.
template <class T, bool Swizzled, int... Sizes, class... Options>
WARPWISE_DEVICE void store_matrices(warp all, basic_tile<T, Swizzled, Sizes...>& shared, int row, int column,
                                    const detail::non_deduced<vec<T, 16 / sizeof(T)>>& values,
                                    Options... options) {
  store_matrices(all, detail::row_for_lane(shared, row, column), values, options...);
}

}  // namespace warpwise
