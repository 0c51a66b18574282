#include <numeric>

#include <warpwise/tile.cuh>

#include "support/device_buffer.hpp"

namespace ww = warpwise;

namespace {

/// Other lanes write the rows before the load, and read them after the store, with no sync.
template <int Count, class... Options>
__global__ void there_and_back(short* held, short* stored) {
  __shared__ ww::tile<short, 32, 8> from, to;
  const int lane = ww::lane_id();
  for (int i = 0; i < 8; ++i) from(31 - lane, i) = static_cast<short>(8 * (31 - lane) + i);
  const auto values = ww::load_matrices<Count>(ww::warp{}, &from(lane, 0), Options{}...);
  for (int i = 0; i < 8; ++i) from(31 - lane, i) = 0;
  ww::store(held + 2 * Count * lane, values);
  ww::store_matrices(ww::warp{}, &to(lane, 0), values, Options{}...);
  for (int i = 0; i < 8 && lane < 8 * Count; ++i) stored[8 * (lane ^ 7) + i] = to(lane ^ 7, i);
}

template <int Count, class... Options>
void expect_layout(Options...) {
  const test::device_buffer<short> held(64 * Count), stored(64 * Count);
  there_and_back<Count, Options...><<<1, 32>>>(held.data(), stored.data());
  std::vector<short> expected, all(64 * Count);
  for (int lane = 0; lane < 32; ++lane) {
    for (int i = 0; i < 2 * Count; ++i) {
      const int row = lane / 4, column = lane % 4 * 2 + i % 2;
      expected.push_back(
          static_cast<short>(i / 2 * 64 + (sizeof...(Options) != 0 ? 8 * column + row : 8 * row + column)));
    }
  }
  std::iota(all.begin(), all.end(), 0);
  EXPECT_TRUE(test::same(held.read(), expected));
  EXPECT_TRUE(test::same(stored.read(), all));
}

TEST(matrices, lie_in_registers_as_tensor_cores_take_them) {
  expect_layout<1>();
  expect_layout<2>();
  expect_layout<4>();
  expect_layout<1>(ww::transposed);
  expect_layout<2>(ww::transposed);
  expect_layout<4>(ww::transposed);
}

/// Moves a patch of a swizzled tile to another place.
__global__ void move_patch(int* held, int* moved) {
  __shared__ ww::swizzled_tile<int, 32, 64> tile;
  for (int i = ww::lane_id(); i < 32 * 64; i += 32) tile(i / 64, i % 64) = i;
  const ww::vec<int, 4> values = ww::load_matrices(ww::warp{}, tile, 3, 28);
  ww::store(held + 4 * ww::lane_id(), values);
  ww::store_matrices(ww::warp{}, tile, 16, 56, values);
  for (int i = ww::lane_id(); i < 16 * 8; i += 32) moved[i] = tile(16 + i / 8, 56 + i % 8);
}

TEST(matrices, come_from_any_patch_of_a_tile) {
  const test::device_buffer<int> held(128), moved(128);
  move_patch<<<1, 32>>>(held.data(), moved.data());
  std::vector<int> in_registers, in_rows;
  for (int i = 0; i < 128; ++i) {
    const int lane = i / 4, matrix = i % 4;
    in_registers.push_back((3 + lane / 4 + matrix % 2 * 8) * 64 + 28 + lane % 4 + matrix / 2 * 4);
    in_rows.push_back((3 + i / 8) * 64 + 28 + i % 8);
  }
  EXPECT_TRUE(test::same(held.read(), in_registers));
  EXPECT_TRUE(test::same(moved.read(), in_rows));
}

}  // namespace
