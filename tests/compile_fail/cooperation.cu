// Compiled for sm_75, which has no clusters.
#include <warpwise/compat/deepspeed.cuh>
#include <warpwise/compat/sglang.cuh>
#include <warpwise/warpwise.cuh>

namespace ww = warpwise;
using ww::scope;

struct product {
  __device__ float operator()(float a, float b) const { return a * b; }
};

struct nothing {
  __device__ void operator()() const {}
};

__global__ void collectives(float x, double wide) {
  __shared__ ww::scratch<float> enough;
  __shared__ ww::scratch<float, 4> small;
  ww::reduce(ww::block<128>{}, x, ww::op::sum, small);
  ww::reduce(ww::block<>{}, x, ww::op::sum, enough);
  // ERROR: needs scratch
  ww::reduce(ww::block<>{}, x, ww::op::sum);
  // ERROR: too little scratch: it needs a slot for each warp
  ww::reduce(ww::block<160>{}, x, ww::op::sum, small);
  // ERROR: too little scratch: it needs a slot for each warp
  ww::reduce(ww::block<>{}, x, ww::op::sum, small);
  // ERROR: too little scratch: declare it for the type
  ww::reduce(ww::block<>{}, wide, ww::op::sum, enough);
  // ERROR: bit operations take integers
  ww::reduce(ww::warp{}, x, ww::op::bit_or);
  // ERROR: inside one warp
  ww::shuffle(ww::block<>{}, x, 0);
  // ERROR: pass initial(value)
  ww::exclusive_scan(ww::warp{}, x, product{});
  // ERROR: a group of K lanes
  ww::transpose(ww::lanes<4>{}, ww::vec<float, 2>{});
  // ERROR: a power of two of values
  ww::reduce_scatter(ww::lanes<4>{}, ww::vec<float, 8>{}, ww::op::sum);
  // ERROR: clusters need sm_90
  ww::sync(ww::cluster{});
}

__global__ void ordering(int* flag, short* narrow, float* real) {
  // ERROR: a load is relaxed, acquire or seq_cst
  ww::load(flag, ww::release<scope::device>);
  // ERROR: a store is relaxed, release or seq_cst
  ww::store(flag, 1, ww::acq_rel<scope::device>);
  // ERROR: update reads nothing
  ww::update(flag, 1, ww::op::sum, ww::acquire<scope::device>);
  // ERROR: a fence is acquire
  ww::fence(ww::relaxed<scope::device>);
  // ERROR: give one order with its scope
  ww::fetch_add(flag, 1);
  // ERROR: an order goes only with
  ww::load(flag, ww::acquire<scope::device>, ww::read_only);
  // ERROR: 4 or 8 bytes
  ww::load(narrow, ww::relaxed<scope::block>);
  // ERROR: for others use compare_exchange
  ww::fetch_max(real, 1, ww::relaxed<scope::block>);
  // ERROR: a signal publishes
  ww::signal_add(ww::block<>{}, flag, 1, ww::relaxed<scope::device>);
}

__global__ void copies(const int4* global) {
  __shared__ int4 tile[4];
  __shared__ ww::barrier<scope::block> plain;
  __shared__ ww::barrier<scope::block, nothing> completing;
  ww::load_bulk(ww::thread{}, tile, global, ww::bytes<32>, plain);
  completing.init(1);
  // mirage#705
  // ERROR: a bulk size is a multiple of 16
  ww::load_bulk(ww::thread{}, tile, global, ww::bytes<24>, plain);
  // ERROR: byte counts need sm_90
  plain.expect_bytes(16);
  // ERROR: no completion function
  completing.native_handle();
  // ERROR: copy_async takes aligned<N>
  ww::copy_async(ww::warp{}, tile, global, 16, ww::read_only);
  // ERROR: mem_access moves 4, 8 or 16 bytes
  mem_access::load_global<12>(tile, global);
  // ERROR: mem_access moves 4, 8 or 16 bytes
  mem_access::memcpy_async<2>(tile, global);
  // ERROR: copy_bytes takes a multiple of 4
  device::warp::copy_bytes<6>(global, tile);
  // ERROR: from 0.5.21, reduce<N, false> is reduce<N, 32>
  sglang::device::warp::reduce_sum<8, false>(1);
  // ERROR: no instance of function template
  sglang::device::warp::store_bytes<64>(tile, sglang::device::warp::load_bytes<32>(global));
}

__global__ void taking_over_by_a_warp() {
  // ERROR: take_over_blocks takes a block
  ww::take_over_blocks(ww::warp{}, [](ww::block_index) {});
}

__global__ void taking_over_until_told() {
  const auto work = [](ww::block_index index) { return index.x < 5; };
  // ERROR: the work of take_over_blocks returns nothing
  ww::take_over_blocks(ww::block<>{}, work);
}
