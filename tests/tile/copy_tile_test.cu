#include <cmath>
#include <numeric>

#include <warpwise/float_formats.cuh>
#include <warpwise/tile.cuh>

#include "support/device_buffer.hpp"
#include "support/runtime.hpp"

namespace ww = warpwise;
using test::check;
using test::device_buffer;

namespace {

constexpr int threads = 64;
using team = ww::block<threads>;
template <class Tile>
using place = ww::tensor_place<Tile::rank>;

template <class Tile, int Dimension = 0, class... Outer>
__device__ auto& nth(Tile& tile, int n, Outer... outer) {
  if constexpr (Dimension == Tile::rank) {
    return tile(outer...);
  } else {
    int inner = 1;
    for (int i = Dimension + 1; i < Tile::rank; ++i) inner *= Tile::size(i);
    return nth<Tile, Dimension + 1>(tile, n % inner, outer..., n / inner);
  }
}

template <class Tile>
constexpr int elements = Tile::rows * Tile::columns;

/// The tile has had ordinary writes, and lies behind a static variable.
template <class Tile>
__global__ void load_one(const __grid_constant__ ww::tensor_map<const Tile> map, place<Tile> at,
                         typename Tile::value_type* out) {
  __shared__ ww::barrier<ww::scope::block> bar;
  Tile& tile = ww::shared_at<Tile>();
  if (team::rank() < elements<Tile>) tile.data()[team::rank()] = {};
  ww::init(team{}, bar, threads);
  ww::prefetch_tensor_map(map);
  ww::prefetch_tile(map, at, ww::l2::evict_last);
  ww::load_tile(team{}, tile, map, at, bar, ww::l2::evict_first);
  bar.arrive_and_wait();
  for (int i = team::rank(); i < elements<Tile>; i += threads) out[i] = nth(tile, i);
}

template <class Tile, class... Op>
__global__ void store_one(const __grid_constant__ ww::tensor_map<Tile> map, place<Tile> at,
                          const typename Tile::value_type* in) {
  __shared__ Tile tile;
  for (int i = team::rank(); i < elements<Tile>; i += threads) nth(tile, i) = in[i];
  if constexpr (sizeof...(Op) == 0) {
    ww::store_tile(team{}, map, at, tile);
  } else {
    ww::update_tile(team{}, map, at, tile, Op{}..., ww::l2::evict_last);
  }
  ww::commit_bulk();
  ww::wait_bulk_read<0>(team{});
}

/// For each element of the tile, its offset in the tensor, or -1.
template <class Tile, class View>
std::vector<long> offsets_of(const View& tensor, const place<Tile>& at) {
  std::vector<long> offsets(elements<Tile>);
  for (int n = 0; n < elements<Tile>; ++n) {
    for (int i = Tile::rank - 1, rest = n; i >= 0 && offsets[n] >= 0; rest /= Tile::size(i--)) {
      const long index = at.indices[i] + rest % Tile::size(i);
      offsets[n] = index < 0 || index >= tensor.sizes[i] ? -1 : offsets[n] + index * tensor.strides[i];
    }
  }
  return offsets;
}

template <class T>
std::vector<T> counting(std::size_t count, int first) {
  std::vector<T> values(count);
  for (std::size_t i = 0; i < count; ++i) {
    const std::size_t number = (first + i) % 251 + (first + i) / 251 * 256 + 1;
    values[i] = static_cast<T>(number);
  }
  return values;
}

constexpr int capacity = 1 << 13;

template <class Tile>
void expect_copies(typename ww::tensor_map<Tile>::view tensor, std::initializer_list<place<Tile>> places) {
  using element = typename Tile::value_type;
  const std::vector<element> before = counting<element>(capacity, 0),
                             fresh = counting<element>(elements<Tile>, 100);
  for (const place<Tile>& at : places) {
    SCOPED_TRACE(testing::Message() << "rank " << Tile::rank << ", " << Tile::columns << " columns, from "
                                    << at.indices[0]);
    const device_buffer<element> memory(before), loaded(elements<Tile>), stored(fresh);
    tensor.data = memory.data();
    ww::tensor_map<const Tile> from;
    ww::tensor_map<Tile> to;
    check(ww::make_tensor_map(from, tensor));
    check(ww::launch({1, threads, sizeof(Tile)}, load_one<Tile>, from, at, loaded.data()));
    const bool can_store = *std::min_element(at.indices, at.indices + Tile::rank) >= 0 &&
                           tensor.sizes[Tile::rank - 1] * sizeof(element) % 16 == 0;
    if (can_store) check(ww::make_tensor_map(to, tensor));
    if (can_store) store_one<<<1, threads>>>(to, at, stored.data());

    std::vector<element> expected, after = before;
    for (const long offset : offsets_of<Tile>(tensor, at)) {
      if (offset >= 0 && can_store) after[offset] = fresh[expected.size()];
      expected.push_back(offset >= 0 ? before[offset] : 0);
    }
    EXPECT_TRUE(test::same(loaded.read(), expected));
    EXPECT_TRUE(test::same(memory.read(), after));
  }
}

template <class Tile>
void expect_matrix_copies() {
  constexpr int width = 16 / sizeof(typename Tile::value_type);
  expect_copies<Tile>({nullptr, {19, 176}, {192, 1}},
                      {{0, 0}, {3, width}, {16, 160}, {-2, -width}, {19, 176}});
}

TEST(tiles, are_indexed_as_their_maps_lay_them_out) {
  expect_matrix_copies<ww::tile<short, 5, 24>>();
  expect_matrix_copies<ww::swizzled_tile<char, 11, 32>>();
  expect_matrix_copies<ww::swizzled_tile<int, 11, 16>>();
  expect_matrix_copies<ww::swizzled_tile<short, 16, 64>>();
  expect_matrix_copies<ww::swizzled_tile<long long, 11, 48>>();
}

TEST(tiles, have_one_to_five_dimensions) {
  expect_copies<ww::tile<int, 64>>({nullptr, {100}}, {{4}, {60}});
  expect_copies<ww::swizzled_tile<int, 2, 3, 64>>({nullptr, {3, 5, 72}}, {{0, 1, 4}, {2, 3, 16}});
  expect_copies<ww::tile<short, 2, 1, 3, 16>>({nullptr, {3, 1, 4, 24}, {24, 7, 80, 1}},
                                              {{1, 0, 2, 16}, {-1, 0, 0, 0}});
  expect_copies<ww::swizzled_tile<int, 2, 2, 3, 2, 8>>({nullptr, {2, 3, 3, 2, 12}},
                                                       {{0, 1, 0, 0, 4}, {1, 2, 1, 1, 8}});
}

TEST(tiles, are_loaded_from_a_row_that_ends_inside_16_bytes) {
  expect_copies<ww::swizzled_tile<short, 4, 16>>({nullptr, {5, 21}, {32, 1}}, {{0, 16}, {2, 8}});
}

template <class T>
void expect_nan_outside() {
  using tile = ww::tile<T, 2, 32>;
  const device_buffer<T> memory(std::vector<T>(32, T(1.0F))), loaded(64);
  ww::tensor_map<const tile> map;
  ww::tensor_map_options options;
  options.fill_with_nan = true;
  check(ww::make_tensor_map(map, ww::matrix{memory.data(), 1, 29, 32}, options));
  check(ww::launch({1, threads, sizeof(tile)}, load_one<tile>, map, place<tile>{0, 0}, loaded.data()));
  const std::vector<T> values = loaded.read();
  for (int i = 0; i < 64; ++i) EXPECT_EQ(std::isnan(static_cast<double>(values[i])), i >= 29) << i;
}

TEST(tiles, can_be_filled_with_nan) {
  expect_nan_outside<float>();
  expect_nan_outside<double>();
}

/// Three blocks update the same elements.
template <class T, class Op, class Expected>
void expect_updates(Op, T old, T operand, Expected expected) {
  using tile = ww::swizzled_tile<T, 3, 32>;
  const device_buffer<T> memory(std::vector<T>(64, old)), operands(std::vector<T>(96, operand));
  ww::tensor_map<tile> map;
  check(ww::make_tensor_map(map, ww::matrix{memory.data(), 2, 24, 32}));
  store_one<tile, Op><<<3, threads>>>(map, {0, 0}, operands.data());
  const std::vector<T> values = memory.read();
  const T right(expected);
  const auto bytes_of = [](const T& value) { return static_cast<const void*>(&value); };
  for (int i = 0; i < 64; ++i)
    EXPECT_EQ(std::memcmp(bytes_of(values[i]), bytes_of(i % 32 < 24 ? right : old), sizeof(T)), 0) << i;
}

TEST(tiles, are_combined_with_their_tensor) {
  expect_updates(ww::op::sum, 1e-40F, 1e-40F, 1e-40F + 1e-40F + 1e-40F + 1e-40F);
  expect_updates(ww::op::sum, 0.5, 2.0, 6.5);
  expect_updates(ww::op::sum, __float2bfloat16(1), __float2bfloat16(2), __float2bfloat16(7));
  expect_updates(ww::op::max, __float2half(-3), __float2half(2), __float2half(2));
  expect_updates(ww::op::min, 5, -7, -7);
  expect_updates(ww::op::max, 5LL, -7LL, 5);
  expect_updates(ww::op::sum, 1ULL << 40, 1ULL, (1ULL << 40) + 3);
  expect_updates(ww::op::bit_xor, 12U, 10U, 6U);
}

using row = ww::tile<int, 1, 32>;

/// Block 0 points a copy of the map at each tensor in turn, and the other block loads through it.
__global__ void load_from_each(ww::tensor_map<const row>* maps, const int* tensors, int* out,
                               ww::grid_state* state) {
  __shared__ row tile;
  __shared__ ww::barrier<ww::scope::block> bar;
  const ww::grid all(state);
  ww::init(ww::warp{}, bar, ww::warp_size);
  for (int i = 0; i < 3; ++i) {
    if (all.rank() == 0 && i == 0) {
      maps[1] = maps[0];
      ww::release_tensor_maps();
    } else if (all.rank() == 0) {
      ww::change_tensor_map(maps[1], {tensors + 100 * i, {2, 10 * i}, {40, 1}});
    }
    ww::sync(all);
    if (blockIdx.x == 1) {
      if (threadIdx.x == 5) ww::acquire_tensor_map(maps[1]);
      ww::sync(ww::warp{});
      ww::load_tile(ww::warp{}, tile, maps[1], {1, 0}, bar);
      bar.arrive_and_wait();
      out[32 * i + threadIdx.x] = tile(0, threadIdx.x);
    }
    ww::sync(all);
  }
}

__global__ void change_to(ww::tensor_map<row>* map, int* tensor, int columns) {
  ww::change_tensor_map(*map, {tensor, {2, columns}, {40, 1}});
}

/// Exits with 1 if the kernel stopped.
[[noreturn]] void exit_after_change_to(int columns) {
  const device_buffer<int> tensor(80);
  ww::tensor_map<row> first;
  check(ww::make_tensor_map(first, {tensor.data(), {2, 32}}));
  const device_buffer<ww::tensor_map<row>> map(std::vector(1, first));
  change_to<<<1, 1>>>(map.data(), tensor.data(), columns);
  std::exit(cudaDeviceSynchronize() == cudaSuccess ? 0 : 1);
}

TEST(tensor_maps, are_not_changed_to_rows_that_a_store_would_overrun) {
  EXPECT_EXIT(exit_after_change_to(12), testing::ExitedWithCode(0), "");
  EXPECT_EXIT(exit_after_change_to(10), testing::ExitedWithCode(1), "");
}

TEST(tensor_maps, are_changed_on_the_device) {
  const std::vector<int> values = counting<int>(300, 0);
  const device_buffer<int> tensors(values), out(96);
  ww::tensor_map<const row> first;
  check(ww::make_tensor_map(first, {tensors.data(), {2, 32}}));
  const device_buffer<ww::tensor_map<const row>> maps(std::vector(2, first));
  const device_buffer<ww::grid_state> state(std::vector<ww::grid_state>(1));
  check(ww::launch({2, 32, 0, nullptr, false, 1, true}, load_from_each, maps.data(), tensors.data(),
                   out.data(), state.data()));
  std::vector<int> expected(96);
  std::copy_n(&values[32], 32, &expected[0]);
  std::copy_n(&values[140], 10, &expected[32]);
  std::copy_n(&values[240], 20, &expected[64]);
  EXPECT_TRUE(test::same(out.read(), expected));
}

TEST(tensor_maps, name_the_rule_that_is_broken_and_stay_as_they_were) {
  const device_buffer<int> memory(64);
  int* data = memory.data();
  ww::tensor_map<row> map;
  check(ww::make_tensor_map(map, {data, {2, 32}}));
  const auto expect_refused = [&](ww::status result, const char* words) {
    EXPECT_EQ(result.code(), cudaErrorInvalidValue) << words;
    EXPECT_NE(std::strstr(result.message(), words), nullptr) << result.message();
    EXPECT_EQ(map.tensor().data, data);
  };
  expect_refused(ww::make_tensor_map(map, {nullptr, {2, 32}}), "null");
  expect_refused(ww::make_tensor_map(map, {data + 1, {2, 32}}), "pointer is not a multiple of 16");
  expect_refused(ww::make_tensor_map(map, {data, {0, 32}}), "size");
  expect_refused(ww::make_tensor_map(map, {data, {(1LL << 31) + 1, 32}}), "size");
  expect_refused(ww::make_tensor_map(map, {data, {2, 30}, {32, 1}}), "cannot be stored");
  expect_refused(ww::make_tensor_map(map, {data, {2, 28}, {30, 1}}),
                 "stride of the tensor is not a multiple of 16");
  expect_refused(ww::make_tensor_map(map, {data, {2, 32}, {1LL << 38, 1}}), "2^40");
  expect_refused(ww::make_tensor_map(map, {data, {2, 32}, {-32, 1}}), "negative");
  expect_refused(ww::make_tensor_map(map, {data, {2, 8}, {32, 4}}), "innermost");
  expect_refused(ww::make_tensor_map(map, {data, {2, 32}, {0, 1}}), "const Tile");
  expect_refused(ww::make_tensor_map(map, ww::matrix{data, 2, 32, 16}), "overlap");
  expect_refused(ww::make_tensor_map(map, {data, {2, 32}}, {true}), "fill_with_nan");
  expect_refused(ww::make_tensor_map(map, {data, {2, 32}}, {false, 32}), "l2_prefetch_bytes");
  ww::tensor_map<ww::tile<int, 256, 256>> huge;
  expect_refused(ww::make_tensor_map(huge, {data, {2, 32}}), "shared memory");
  ww::tensor_map<const row> repeating;
  EXPECT_OK(ww::make_tensor_map(repeating, {data, {2, 32}, {0, 1}}).code());
  EXPECT_OK(ww::make_tensor_map(repeating, {data, {1, 30}}).code());
}

}  // namespace
