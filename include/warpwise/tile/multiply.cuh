// A warp's product of small matrices, for operands that come straight from vector loads.
#pragma once

#include <warpwise/collective/shuffle.cuh>
#include <warpwise/isa/ptx/warp_matrix.cuh>
#include <warpwise/memory/convert.cuh>

namespace warpwise {
namespace detail {

template <class T>
WARPWISE_DEVICE void multiply_add_by_shuffles(vec<float, 4>& sums, const vec<T, 4>& upper,
                                              const vec<T, 4>& lower, const vec<T, 4>& column) {
  const int first_of_row = lane_id() & ~3, first_of_columns = lane_id() % 4 * 8;
  WARPWISE_NO_UNROLL
  for (int part = 0; part < 4; ++part) {
    const auto from = [&](const vec<T, 4>& own, int lane) {
      return convert<float>(shuffle(warp{}, own, lane + part));
    };
    const vec<float, 4> rows[2] = {from(upper, first_of_row), from(lower, first_of_row)};
    const vec<float, 4> columns[2] = {from(column, first_of_columns), from(column, first_of_columns + 4)};
    WARPWISE_UNROLL
    for (int i = 0; i < 16; ++i)
      sums[i / 4] = fmaf(rows[i / 8][i % 4], columns[i / 4 % 2][i % 4], sums[i / 4]);
  }
}

}  // namespace detail

/// Adds the product of a matrix A of 16 rows and a matrix B of 8 columns to `sums`. T is f16 or bf16, and the whole warp calls.
///
/// Lanes 4g to 4g + 3 hold rows g and g + 8 of A, as `upper` and `lower`, and column g of B. Each has a quarter of the terms. It may be
/// any quarter in any order, so long as all three operands, and all lanes with the same `lane % 4`, agree on it. Lane 4g + t
/// gets columns 2t and 2t + 1 of row g, and then of row g + 8.
///
/// From sm_80 every four of a lane's terms take one `mma`. Older targets use shuffles, and may round the sums differently.
template <class T, int N>
WARPWISE_DEVICE void multiply_add(warp, vec<float, 4>& sums, const vec<T, N>& upper, const vec<T, N>& lower,
                                  const vec<T, N>& column) {
  static_assert(
      detail::is_one_of<T, __half, __nv_bfloat16> && N % 4 == 0,
      "warpwise: multiply_add takes vecs of __half or __nv_bfloat16, whose length is a multiple of 4");
  using words = vec<detail::uint32_t, N / 2>;
  const auto a = detail::bit_cast<words>(upper), c = detail::bit_cast<words>(lower),
             b = detail::bit_cast<words>(column);
  WARPWISE_UNROLL
  for (int i = 0; i < N / 2; i += 2) {
    if constexpr (target::has_multiply_add) {
      isa::multiply_add<detail::is_same<T, __nv_bfloat16>>(sums, {a[i], c[i], a[i + 1], c[i + 1]},
                                                           {b[i], b[i + 1]});
    } else {
      const auto four = [&](const words& all) {
        return detail::bit_cast<vec<T, 4>>(vec<detail::uint32_t, 2>{all[i], all[i + 1]});
      };
      detail::multiply_add_by_shuffles(sums, four(a), four(c), four(b));
    }
  }
}

}  // namespace warpwise
