#include <cooperative_groups.h>

#include <warpwise/warpwise.cuh>

namespace ww = warpwise;
namespace cg = cooperative_groups;

// CHECK sass x3: LDG\.E\.128\.CONSTANT
// CHECK sass x3: STG\.E\.NA\.128
// CHECK sass x1: @!?P\d LDG
// CHECK sass x0: (?s)STG.*LDG
// CHECK sass x0: BRA
extern "C" __global__ void a_row_is_loaded_then_stored(char* to, const char* from) {
  ww::copy(ww::warp{}, to, from, ww::bytes<1152>, ww::aligned<16>, ww::from(ww::read_only),
           ww::to(ww::l1::no_allocate));
}

// CHECK sass x3: LDG\.E\.128
// CHECK sass x0: BRA
extern "C" __global__ void a_tile_has_a_constant_size_too(int4* to, const int4* from) {
  ww::copy(cg::tiled_partition<32>(cg::this_thread_block()), to, from, ww::bytes<1152>);
}

// CHECK ptx x1: (ld\.global.*\n){7}(.*\n)?st\.global
// CHECK ptx x7: ld\.global
extern "C" __global__ void unroll_sets_the_batch(char* to, const char* from) {
  ww::copy(ww::warp{}, to, from, ww::bytes<14336>, ww::aligned<16>, ww::unroll<7>);
}

// 1024 threads leave each 64 registers.
// CHECK resources: Used [1-3]?\d registers
extern "C" __global__ void __launch_bounds__(1024, 1) a_long_row_does_not_spill(char* to, const char* from) {
  const size_t row = ww::warp_id() * size_t{14336};
  ww::copy(ww::warp{}, to + row, from + row, ww::bytes<14336>, ww::aligned<16>, ww::from(ww::read_only));
}

// CHECK sass: LDG\.E\.128
// CHECK sass: STS\.128
// CHECK sass x0: \b(LD|ST)\.
extern "C" __global__ void __launch_bounds__(1024, 1)
    nor_does_any_size_or_alignment(const char* from, int offset, int size) {
  ww::copy(ww::warp{}, &ww::shared_at<char>(offset), from, size);
}

// CHECK sass x4: LDG\.E\.128
// CHECK sass x1: LDG\.E\.U8
// CHECK sass x5: LDG
extern "C" __global__ void a_promise_removes_the_dispatch(char* to, const char* from, int size) {
  ww::copy(ww::block<>{}, to, from, size, ww::aligned<16>);
}

// CHECK sass x0: (?s)STG.*LDG
// CHECK sass x6: LDG\.E\.128
extern "C" __global__ void two_rows_are_in_flight(char* to, const char* a, const char* b) {
  const auto first = ww::load_bytes(ww::warp{}, a, ww::bytes<1152>, ww::aligned<16>);
  const auto second = ww::load_bytes(ww::warp{}, b, ww::bytes<1152>, ww::aligned<16>);
  ww::store_bytes(ww::warp{}, to, first);
  ww::store_bytes(ww::warp{}, to + 1152, second);
}

// CHECK sass x4: LDG\.E\.128
extern "C" __global__ void an_array_stays_in_registers(float* to, const float* from) {
  alignas(16) float mine[16];
  ww::copy(ww::thread{}, mine, from, ww::bytes<sizeof mine>, ww::aligned<16>);
  float sum = 0;
  for (const float each : mine) sum += each;
  *to = sum;
}

// CHECK sass x1: STG\.E\.128
// CHECK sass x1: STG
extern "C" __global__ void an_aligned_fill_has_no_head_or_tail(float* to) {
  ww::fill(ww::block<256>{}, to, 1, ww::bytes<4096>, ww::aligned<16>);
}
