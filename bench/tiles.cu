// A matrix through shared memory by tensor map, beside a device copy.
#include <cstdint>

#include <warpwise/tile.cuh>

#include "benchmarks.hpp"
#include "random.cuh"
#include "timing.hpp"

namespace ww = warpwise;

namespace bench {
namespace {

constexpr int side = 8192;
/// The bits of a bf16.
using element = std::uint16_t;
using tile = ww::swizzled_tile<element, 64, 128>;

/// One thread moves one tile.
__global__ void copy_tiles(const __grid_constant__ ww::tensor_map<tile> to,
                           const __grid_constant__ ww::tensor_map<const tile> from) {
  __shared__ tile staged;
  __shared__ ww::barrier<ww::scope::block> bar;
  const ww::thread alone;
  const ww::tensor_place<2> at{blockIdx.y * tile::rows, blockIdx.x * tile::columns};
  ww::init(alone, bar, 1);
  ww::dependency_wait();
  ww::dependency_trigger();
  ww::load_tile(alone, staged, from, at, bar, ww::already_fenced);
  bar.arrive_and_wait();
  ww::store_tile(alone, to, at, staged, ww::already_fenced);
  ww::commit_bulk();
  ww::wait_bulk_read<0>(alone);
}

template <class Copy>
double time_copy(Copy copy) {
  constexpr int sets = 3;
  constexpr std::int64_t count = std::int64_t{side} * side;
  const device_array<element> from(sets * count), to(sets * count);
  for (const auto* each : {&from, &to})
    randomise(reinterpret_cast<char*>(each->data()), sets * count * sizeof(element));
  const std::vector<element> original = from.to_host();
  const double time = nanoseconds_per_call(sets, [&](int set, cudaStream_t stream) {
    copy(ww::matrix{to.data() + set * count, side, side}, ww::matrix{from.data() + set * count, side, side},
         stream);
  });
  if (to.to_host() != original) throw std::runtime_error("a timed call moved the wrong bytes");
  return time;
}

void copy_by_tiles(ww::matrix<element> to, ww::matrix<element> from, cudaStream_t stream) {
  ww::tensor_map<tile> to_map;
  ww::tensor_map<const tile> from_map;
  check(ww::first_error({ww::make_tensor_map(to_map, to), ww::make_tensor_map(from_map, from)}));
  // Memory is fastest with about 48 KiB under way for each multiprocessor, so this leaves room for three blocks.
  constexpr std::size_t unused_shared_bytes = 56000;
  check(ww::launch({dim3(side / tile::columns, side / tile::rows), 1, unused_shared_bytes, stream, true},
                   copy_tiles, to_map, from_map));
}

}  // namespace

void tile_copy(results& table) {
  const double copy = time_copy([](ww::matrix<element> to, ww::matrix<element> from, cudaStream_t stream) {
    check(
        cudaMemcpyAsync(to.data, from.data, sizeof(element) * side * side, cudaMemcpyDeviceToDevice, stream));
  });
  table.add_case({{"tile_copy", "8192x8192", "copy", copy},
                  {"tile_copy", "8192x8192", "warpwise", time_copy(copy_by_tiles)}});
}

}  // namespace bench
