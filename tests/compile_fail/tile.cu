#include <warpwise/exchange.cuh>
#include <warpwise/tile.cuh>

namespace ww = warpwise;
using square = ww::tile<float, 8, 8>;

__global__ void on_tiles(const __grid_constant__ ww::tensor_map<square> map,
                         const __grid_constant__ ww::tensor_map<const square> only_read) {
  __shared__ square staged;
  __shared__ ww::swizzled_tile<float, 8, 8> swizzled;
  __shared__ ww::barrier<ww::scope::block> bar;
  const ww::block<> all;
  ww::load_tile(all, staged, only_read, {0, 0}, bar);
  ww::update_tile(all, map, {0, 0}, staged, ww::op::sum);
  // ERROR: not of the type that its tensor_map<Tile> names
  ww::load_tile(all, swizzled, map, {0, 0}, bar);
  // ERROR: one index for each dimension
  ww::load_tile(all, staged, map, {0, 0, 0}, bar);
  // ERROR: only for loads
  ww::store_tile(all, only_read, {0, 0}, staged);
  // ERROR: update_tile sums floats
  ww::update_tile(all, map, {0, 0}, staged, ww::op::max);
  // ERROR: one integer index for each of its sizes
  staged(1) = 0;
  // ERROR: a multiple of 16 bytes
  ww::tile<float, 8, 3>::size(0);
  // ERROR: 32 or 64 bytes, or a multiple of 128
  ww::swizzled_tile<float, 8, 24>::size(0);
  ww::vec<float, 4> sums{};
  // ERROR: multiply_add takes vecs of __half or __nv_bfloat16
  ww::multiply_add(ww::warp{}, sums, ww::vec<short, 4>{}, ww::vec<short, 4>{}, ww::vec<short, 4>{});
  // ERROR: a stream's stage is a multiple of 16 bytes
  ww::stream<float>(all, {2}, 1);
  // ERROR: at most 256
  ww::tensor_map<ww::tile<float, 257, 4>>{};
  // ERROR: transposed, for elements of 2 bytes
  ww::load_matrices<1>(ww::warp{}, staged.data(), ww::transposed);
  // ERROR: 1, 2 or 4 matrices
  ww::load_matrices<3>(ww::warp{}, staged.data());
  // ERROR: a multiple of 8 from 24 to 256
  ww::grow_registers<100>();
}

__global__ void on_exchanges(ww::packet_buffer<int> inbox, ww::packet_round round, ww::peer_barrier<> bar,
                             ww::multicast_pointer<float> values) {
  ww::send_packet(inbox, 0, 1, round, ww::relaxed<ww::scope::system>);
  // ERROR: a packet takes relaxed
  ww::send_packet(inbox, 0, 1, round, ww::release<ww::scope::system>);
  // ERROR: a published value takes relaxed
  ww::publish_if(true, nullptr, 1, ww::release<ww::scope::device>);
  // ERROR: has 4, 8 or 16 bytes
  ww::peek_or(true, nullptr, short{}, ww::relaxed<ww::scope::device>);
  // ERROR: takes only timeout_ns and cancel_if
  bar.arrive_and_wait(ww::block<>{}, 0, ww::acquire<ww::scope::system>);
  // ERROR: multicast memory needs sm_90
  ww::store(values, 1.0F);
}
