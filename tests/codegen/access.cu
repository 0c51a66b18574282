#include <cuda_fp16.h>

#include <warpwise/warpwise.cuh>

namespace ww = warpwise;

// CHECK sass x1: LDG\.E\.128
// CHECK sass x1: STS\.128
// CHECK sass x1: LDS(\.U)?\.128
// CHECK sass x1: STG\.E\.128
// CHECK sass x0: PRMT|\b(LD|ST)\.
extern "C" __global__ void the_compiler_finds_the_space(__half* to, const __half* from) {
  auto& tile = ww::shared_at<__half[256]>(0);
  ww::store(tile + threadIdx.x * 8, ww::load_vec<8>(from + threadIdx.x * 8));
  ww::sync(ww::block<>{});
  ww::store(to + threadIdx.x * 8, ww::load_vec<8>(tile + (threadIdx.x ^ 1) * 8));
}

// CHECK ptx sm>=80 x1: ld\.global\.nc\.L1::no_allocate\.L2::256B\.v4\.b32
// CHECK ptx sm<80 x1: ld\.global\.nc\.L1::no_allocate\.v4\.b32
// CHECK sass sm>=90 x1: LDG\.E\.NA\.LTC256B\.128\.CONSTANT
// CHECK sass x1: STG\.E\.EF\.128
// CHECK sass x0: PRMT
extern "C" __global__ void bytes_stay_packed(char* to, const char* from) {
  ww::store(to, ww::load_vec<16>(from, ww::read_only, ww::l1::no_allocate, ww::l2::prefetch_256),
            ww::cache::streaming);
}

// CHECK sass x1: LDG\.E\.EF\.U16
// CHECK sass x1: STG\.E\.EF\.U16
// CHECK sass x0: PRMT|LOP3
extern "C" __global__ void narrow_accesses_keep_their_options(__half* to, const __half* from) {
  ww::store(to, ww::load(from, ww::cache::streaming), ww::cache::streaming);
}

// CHECK sass sm<100 x2: LDG\S*\.128
// CHECK sass sm>=100 x1: LDG\S*\.256
// CHECK sass sm>=100 x1: STG\S*\.256
extern "C" __global__ void thirty_two_bytes(float* to, const float* from) {
  ww::store(to, ww::load_vec<8>(from, ww::read_only));
}

// CHECK sass x2: LDG\S*\.128
extern "C" __global__ void a_weaker_promise_narrows(float* to, const float* from) {
  ww::store(to, ww::load_vec<8>(from, ww::aligned<16>));
}

// CHECK sass x1: LDG\S*\.64
// CHECK sass x2: LDG
extern "C" __global__ void a_stronger_promise_widens(float3* to, const float3* from) {
  ww::store(to, ww::load(from, ww::aligned<16>));
}

// CHECK sass x0: BRA
// CHECK sass: @!?P\d LDG
extern "C" __global__ void plain_predicates_do_not_branch(float* to, const float* from, unsigned n,
                                                          unsigned m) {
  const size_t far = (size_t{blockIdx.x} * m + threadIdx.x) * n / 7 * 4;
  ww::store_if(threadIdx.x < m, to + far, ww::load_vec_or<4>(threadIdx.x < n, from + far, 1.0F));
  ww::store(to, 0);
}

// CHECK sass x0: BRA
// CHECK sass x1: @!?P\d LDS(\.U)?\.64
// CHECK sass x1: @!?P\d STS\.64
extern "C" __global__ void shared_predicates_do_not_branch(double* to, unsigned n) {
  double* mine = &ww::shared_at<double>(threadIdx.x * 8);
  ww::store_if(threadIdx.x < n, mine, 1, ww::space::shared);
  *to = ww::load_or(threadIdx.x + 1 < n, mine + 1, 0, ww::space::shared);
}

// CHECK ptx x2: ld\.global\.cg
extern "C" __global__ void a_load_is_repeated_after_a_barrier(int* to, const int* from) {
  const int before = ww::load(from, ww::cache::l2);
  ww::sync(ww::block<>{});
  *to = ww::load(from, ww::cache::l2) - before;
}

// CHECK sass x2: PRMT
extern "C" __global__ void byteswap_is_one_permute_a_word(long long* value) { *value = ww::byteswap(*value); }

// CHECK sass sm>=90: (?s)ACQBULK.*LDG
// CHECK sass x1: LDG
// CHECK ptx sm>=90 x1: griddepcontrol\.launch_dependents
// CHECK ptx sm<90 x0: griddepcontrol
extern "C" __global__ void loads_follow_the_dependency_wait(int* to, const int* from) {
  ww::dependency_wait();
  ww::dependency_trigger();
  *to = ww::load(from, ww::space::global);
}

// CHECK ptx sm>=90 x1: cp\.async\.bulk\.prefetch\.L2\.global
// CHECK ptx sm<90 x0: prefetch
extern "C" __global__ void prefetch_is_a_hint(const char* from) { ww::prefetch_bulk(from, ww::bytes<1152>); }
