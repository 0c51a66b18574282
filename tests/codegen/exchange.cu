#include <warpwise/exchange.cuh>
#include <warpwise/float_formats.cuh>

namespace ww = warpwise;

// CHECK ptx x1: st\.relaxed\.sys.*\.v2\.[bu]64
// CHECK ptx: ld\.relaxed\.sys.*\.v2\.[bu]64
// CHECK sass x0: MEMBAR|ATOM
extern "C" __global__ void a_packet_needs_no_fence(ww::packet_buffer<double> to,
                                                   ww::packet_buffer<double> from, ww::packet_round round) {
  constexpr auto order = ww::relaxed<ww::scope::system>;
  ww::send_packet(to, threadIdx.x, ww::receive_packet(from, threadIdx.x, round, order).value, round, order);
}

// CHECK ptx x1: st\.relaxed\.gpu.*\.v4\.b32
// CHECK ptx: ld\.relaxed\.gpu.*\.v4\.b32
// CHECK sass x0: MEMBAR|ATOM
extern "C" __global__ void a_published_value_needs_no_fence(void* to, const void* from) {
  constexpr auto order = ww::relaxed<ww::scope::device>;
  const auto look = [&] { return ww::peek_or(true, from, ww::vec<float, 4>{}, order); };
  ww::publish_if(true, to, ww::wait_until_published(look).value, order);
}

// CHECK sass x0: ATOM|\bRED
// CHECK ptx x2: fence\.\w+\.sys
extern "C" __global__ void devices_meet_by_stores(ww::peer_barrier<> bar) {
  bar.arrive_and_wait(ww::block<>{}, 0);
}

// CHECK ptx sm>=90: st\.async
// CHECK ptx sm>=90 x1: barrier\.cluster\.wait
// CHECK sass sm>=90 x0: MEMBAR\.\w+\.(GPU|SYS)
extern "C" __global__ void a_cluster_sums_by_messages([[maybe_unused]] float* values) {
#if __CUDA_ARCH__ >= 900
  __shared__ ww::cluster_scratch<float> storage;
  auto team = ww::with_scratch<128>(ww::cluster{}, storage);
  values[threadIdx.x] = ww::reduce(team, values[threadIdx.x], ww::op::sum);
#endif
}

// CHECK ptx sm>=90 x1: multimem\.ld_reduce.*\.add\.acc::f32\.v4\.bf16x2
// CHECK ptx sm>=90 x1: multimem\.st.*\.v4
// CHECK ptx sm>=90 x1: multimem\.red\.release\.sys.*\.add\.u32
// CHECK ptx sm>=90 x1: multimem\.ld_reduce\.acquire\.sys.*\.min\.u32
extern "C" __global__ void multicast_memory([[maybe_unused]] ww::multicast_pointer<__nv_bfloat16> values,
                                            [[maybe_unused]] ww::multicast_pointer<unsigned> counts) {
#if __CUDA_ARCH__ >= 900
  ww::store(values + 8, ww::load_vec_reduced<8>(values, ww::op::sum));
  ww::update(counts, ww::load_reduced(counts + 1, ww::op::min, ww::acquire<ww::scope::system>), ww::op::sum,
             ww::release<ww::scope::system>);
#endif
}
