#include <warpwise/warpwise.cuh>

namespace ww = warpwise;
using ww::scope;

// CHECK ptx x1: ld\.acquire\.sys\.global\.L1::no_allocate\.b64
// CHECK ptx x1: st\.release\.gpu\.global\.b32
// CHECK sass x0: I2I|\bLD\.|\bST\.
extern "C" __global__ void ordered_accesses(const long* from, int* to) {
  ww::store(to, static_cast<int>(ww::load(from, ww::acquire<scope::system>, ww::l1::no_allocate)),
            ww::release<scope::device>, ww::space::global);
}

// CHECK ptx x1: red\.release\.gpu\.global\.add\.u32
// CHECK sass x0: ATOM
extern "C" __global__ void a_signal_does_not_wait_for_memory(unsigned* counter) {
  ww::signal_add(ww::block<>{}, counter, 1, ww::release<scope::device>, ww::space::global);
}

// CHECK ptx sm>=90 x1: atom\.acq_rel\.cluster\.min\.s64
// CHECK ptx sm<90 x1: atom\.acq_rel\.gpu\.min\.s64
// CHECK ptx x1: fence\.sc\.sys[\s\S]*st\.relaxed\.sys
extern "C" __global__ void wider_scopes_stand_in(long* x) {
  ww::store(x + 1, ww::fetch_min(x, 5, ww::acq_rel<scope::cluster>), ww::seq_cst<scope::system>);
}

// CHECK ptx x0: globaltimer|nanosleep
extern "C" __global__ void a_plain_wait_reads_no_clock(const int* flag) {
  ww::wait_until(flag, [](int x) { return x != 0; }, ww::acquire<scope::device>);
}

// ThunderKittens#209
// CHECK ptx x2: ld\.shared\.\w+32
// CHECK ptx sm>=90: mbarrier\.try_wait\.parity
// CHECK ptx sm>=80 x0: atom|nanosleep
extern "C" __global__ void a_wait_makes_the_compiler_read_again(int* out) {
  __shared__ ww::barrier<scope::block> bar;
  __shared__ int word;
  ww::init(ww::block<>{}, bar, 1);
  if (threadIdx.x == 32) word = *out;
  ww::phase first;
  const int before = word;
  bar.wait(first);
  *out = word - before;
}

// Only its own block waits on it, but an arrival of narrower scope would not be atomic with those from other blocks.
// CHECK ptx sm>=90 x3: mbarrier\.arrive\S*\.release\.cluster
extern "C" __global__ void a_cluster_barrier_keeps_its_scope() {
  if constexpr (ww::target::has_cluster) {
    __shared__ ww::barrier<scope::cluster> bar;
    ww::init(ww::cluster{}, bar, 3);
    bar.arrive();
    bar.arrive_expecting_bytes(16);
    bar.arrive_and_drop();
  }
}

// llama.cpp#24030
// CHECK sass sm>=90: ACQBULK[\s\S]*LDG
// CHECK sass sm>=90 x0: LDG[\s\S]*ACQBULK
extern "C" __global__ void loads_follow_the_dependency_wait(const float* __restrict__ in,
                                                            float* __restrict__ out) {
  ww::dependency_wait();
  out[0] = ww::load(in, ww::read_only) + ww::load(in + 1, ww::cache::streaming) + ww::load(in + 2);
}

// CHECK sass sm>=80 x3: LDGSTS\.E\.BYPASS
// CHECK sass sm>=80 x0: BRA|STS(?!\.E)
extern "C" __global__ void a_row_is_three_copies(const char* in, int* out) {
  __shared__ ww::vec<int, 288> row;
  ww::copy_async(ww::warp{}, &row, in, ww::bytes<1152>, ww::aligned<16>);
  ww::commit_async();
  ww::wait_async<0>(ww::warp{});
  out[threadIdx.x] = row[static_cast<int>(threadIdx.x)];
}

// CHECK ptx sm>=90 x2: cp\.async\.bulk\.\w+[.:]\w*[.:]
// CHECK ptx sm>=90 x1: fence\.proxy\.async
// CHECK ptx x0: trap
extern "C" __global__ void bulk_copies_fence_unless_told(int4* values) {
  __shared__ int4 tile[64];
  __shared__ ww::barrier<scope::block> bar;
  ww::init(ww::warp{}, bar, 32);
  ww::load_bulk(ww::warp{}, tile, values, sizeof tile, bar, ww::already_fenced);
  bar.arrive_and_wait();
  ww::store_bulk(ww::warp{}, values + 64, tile, ww::bytes<sizeof tile>, ww::l2::evict_first);
  ww::commit_bulk();
  ww::wait_bulk<0>(ww::warp{});
}

// A descriptor in an odd register is an illegal instruction, which ptxas before 13.4 makes of a cache policy here.
// CHECK sass sm>=80: LDGSTS
// CHECK sass x0: desc\[UR\d*[13579]\]
extern "C" __global__ void a_ring_with_an_eviction_hint(const int4* in, int* out, int count) {
  using row = ww::vec<int4, 36>;
  __shared__ ww::ring<row, 4> ring;
  const int index = out[threadIdx.x];
  int sum = 0;
  ww::pipelined(
      ww::warp{}, ring, count,
      [&](int i, row& stage) {
        ww::copy_async(ww::warp{}, &stage, in + __shfl_sync(~0U, index, i) * 36, ww::bytes<sizeof(row)>,
                       ww::l2::evict_first);
      },
      [&](int, const row& stage) {
        for (int i = ww::lane_id(); i < 36; i += 32) sum += stage[i].x;
      });
  out[threadIdx.x] = sum;
}

// The work is compiled once, and costs a target without cluster launch control only its sync.
// CHECK ptx x1: ex2\.approx
// CHECK ptx sm>=100 x1: clusterlaunchcontrol\.try_cancel
// CHECK ptx sm>=100 x1: fence\.proxy\.async\.shared::cta
// CHECK ptx sm<100 x0: mbarrier|\.shared
extern "C" __global__ void blocks_take_over(float* values) {
  ww::take_over_blocks(ww::block<>{}, [&](ww::block_index index) {
    float& own = values[index.x * blockDim.x + threadIdx.x];
    own = exp2f(own);
  });
}
