#define WARPWISE_DEBUG

#include <cstdio>
#include <cstdlib>

#include <unistd.h>

#include <warpwise/exchange.cuh>
#include <warpwise/tile.cuh>

#include "support/device_buffer.hpp"

namespace ww = warpwise;

namespace {

enum class mistake {
  none,
  copied_map,
  inside_chunk,
  negative_store,
  outside_tile,
  round_zero,
  outside_packets
};
using square = ww::tile<int, 8, 8>;

/// Without a mistake, every call is at the edge of what is allowed.
__global__ void make(mistake chosen, const __grid_constant__ ww::tensor_map<square> map,
                     ww::packet_buffer<int> inbox) {
  const auto is = [=](mistake each) { return chosen == each; };
  __shared__ square staged;
  __shared__ ww::barrier<ww::scope::block> bar;
  const ww::thread alone;
  ww::init(alone, bar, 1);
  const auto copy = map;
  ww::load_tile(alone, staged, is(mistake::copied_map) ? copy : map, {-1, is(mistake::inside_chunk) ? 2 : 4},
                bar);
  bar.arrive_and_wait();
  staged(7, is(mistake::outside_tile) ? 8 : 7) = 1;
  ww::store_tile(alone, map, {is(mistake::negative_store) ? -1 : 0, 0}, staged);
  ww::commit_bulk();
  ww::wait_bulk<0>(alone);
  ww::send_packet(inbox, is(mistake::outside_packets) ? 2 : 1, 5, {is(mistake::round_zero) ? 0U : 1U},
                  ww::relaxed<ww::scope::device>);
}

/// Exits with 1 if the kernel stopped. Its message goes where a death test looks.
[[noreturn]] void run(mistake chosen) {
  dup2(STDERR_FILENO, STDOUT_FILENO);
  const test::device_buffer<int> tensor(64), packets(16);
  ww::tensor_map<square> map;
  test::check(ww::make_tensor_map(map, ww::matrix{tensor.data(), 8, 8}).code());
  make<<<1, 1>>>(chosen, map, {packets.data(), 2});
  const bool stopped = cudaDeviceSynchronize() != cudaSuccess;
  std::fflush(stdout);
  std::exit(stopped ? 1 : 0);
}

TEST(tile_assertions, accept_right_code) {
  EXPECT_EXIT(run(mistake::none), testing::ExitedWithCode(0), "^$");
}

TEST(tile_assertions, name_the_mistake) {
  const std::pair<mistake, const char*> all[] = {
      {mistake::copied_map, "is a copy; declare the parameter const __grid_constant__"},
      {mistake::inside_chunk, "innermost index, 2, is not a multiple of 16 bytes"},
      {mistake::negative_store, "stored at the negative index -1"},
      {mistake::outside_tile, "dimension of 8 has no index 8"},
      {mistake::round_zero, "round is 0; take it from advance"},
      {mistake::outside_packets, "2 packets has no index 2"}};
  for (const auto& [chosen, message] : all) EXPECT_EXIT(run(chosen), testing::ExitedWithCode(1), message);
}

}  // namespace
