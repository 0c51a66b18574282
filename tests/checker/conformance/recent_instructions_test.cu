// Hopper's and Blackwell's instructions, in inline PTX. These pass on a GPU and in the simulator alike.
#include <numeric>

#include "support/device_buffer.hpp"
#include "support/runtime.hpp"

namespace {

#if __CUDA_ARCH__ >= 900
__device__ unsigned shared(const void* pointer) {
  return static_cast<unsigned>(__cvta_generic_to_shared(pointer));
}

__device__ unsigned in_block(const void* pointer, unsigned rank) {
  unsigned address = 0;
  asm("mapa.shared::cluster.u32 %0, %1, %2;" : "=r"(address) : "r"(shared(pointer)), "r"(rank));
  return address;
}

__device__ void sync_cluster() { asm volatile("barrier.cluster.arrive; barrier.cluster.wait;" ::: "memory"); }

__device__ void wait(const std::uint64_t* barrier) {
  asm volatile(
      "{ .reg .pred p; again: mbarrier.try_wait.parity.acquire.cluster.shared.b64 p, [%0], 0; @!p bra again; "
      "}" ::"r"(shared(barrier))
      : "memory");
}
#endif

/// Each of two blocks gets 4 words by multicast, 4 from its neighbour's shared memory, 2 from its registers, and a sum.
__global__ void exchange([[maybe_unused]] const int* in, [[maybe_unused]] int* out) {
#if __CUDA_ARCH__ >= 900
  __shared__ alignas(16) int got[12];
  __shared__ alignas(16) int own[4];
  __shared__ std::uint64_t barrier;
  const unsigned other = 1 - blockIdx.x;
  for (int i = 0; i < 4; ++i) own[i] = 100 * (blockIdx.x + 1) + i;
  got[10] = 1000;
  got[11] = 0;
  asm volatile(
      "mbarrier.init.shared.b64 [%0], 1; mbarrier.arrive.expect_tx.shared.b64 _, [%0], 44; "
      "fence.proxy.async;" ::"r"(shared(&barrier))
      : "memory");
  sync_cluster();
  if (blockIdx.x == 0) {
    asm volatile(
        "cp.async.bulk.shared::cluster.global.mbarrier::complete_tx::bytes.multicast::cluster [%0], [%1], "
        "16, [%2], 3;" ::"r"(shared(got)),
        "l"(in), "r"(shared(&barrier))
        : "memory");
  }
  const unsigned far = in_block(got, other), far_barrier = in_block(&barrier, other);
  asm volatile(
      "cp.async.bulk.shared::cluster.shared::cta.mbarrier::complete_tx::bytes [%0+16], [%1], 16, [%2];"
      "st.async.weak.shared::cluster.mbarrier::complete_tx::bytes.v2.b32 [%0+32], {%3, 8}, [%2];"
      "red.async.relaxed.cluster.shared::cluster.mbarrier::complete_tx::bytes.add.u32 [%0+40], %3, [%2];" ::
          "r"(far),
      "r"(shared(own)), "r"(far_barrier), "r"(blockIdx.x + 5)
      : "memory");
  wait(&barrier);
  asm volatile("red.relaxed.cluster.shared::cluster.add.u32 [%0+44], 9;" ::"r"(far) : "memory");
  sync_cluster();
  asm volatile(
      "fence.proxy.async; cp.async.bulk.global.shared::cta.bulk_group [%0], [%1], 48; "
      "cp.async.bulk.commit_group; cp.async.bulk.wait_group 0;" ::"l"(out + 12 * blockIdx.x),
      "r"(shared(got))
      : "memory");
#endif
}

__global__ void wide_atomics([[maybe_unused]] ulonglong2* cell) {
#if __CUDA_ARCH__ >= 900
  ulonglong2 seen{0, 0};
  for (bool done = false; !done;) {
    const ulonglong2 expected = seen;
    asm volatile(
        "{ .reg .b128 a, b; mov.b128 a, {%0, %1}; mov.b128 b, {%3, %4}; atom.cas.b128 a, [%2], a, b; "
        "mov.b128 {%0, %1}, a; }"
        : "+l"(seen.x), "+l"(seen.y)
        : "l"(cell), "l"(expected.x + 1), "l"(expected.y + 2)
        : "memory");
    done = seen.x == expected.x && seen.y == expected.y;
  }
#endif
}

/// Each result has an equal that is made of older instructions.
__global__ void blackwell([[maybe_unused]] const float* in, [[maybe_unused]] float* out) {
#if __CUDA_ARCH__ >= 1000
  float v[8];
  asm("ld.global.v8.f32 {%0, %1, %2, %3, %4, %5, %6, %7}, [%8];"
      : "=f"(v[0]), "=f"(v[1]), "=f"(v[2]), "=f"(v[3]), "=f"(v[4]), "=f"(v[5]), "=f"(v[6]), "=f"(v[7])
      : "l"(in + 8 * threadIdx.x));
  asm("max.f32 %0, %1, %2, %3;" : "=f"(v[0]) : "f"(v[0]), "f"(v[1]), "f"(v[2]));
  asm("{ .reg .b64 a, b; mov.b64 a, {%0, %1}; mov.b64 b, {%2, %3}; fma.rn.f32x2 a, a, b, b; mov.b64 {%0, "
      "%1}, a; }"
      : "+f"(v[1]), "+f"(v[2])
      : "f"(v[3]), "f"(v[4]));
  asm("{ .reg .b16 h; cvt.rn.bf16.f32 h, 0f40400000; fma.rn.f32.bf16 %0, h, h, %0; }" : "+f"(v[3]));
#if defined(__CUDA_ARCH_FEAT_SM100_ALL)
  asm volatile("redux.sync.min.abs.f32 %0, %0, -1;" : "+f"(v[4]));
  asm volatile("redux.sync.max.f32 %0, %0, -1;" : "+f"(v[5]));
  asm volatile("setmaxnreg.dec.sync.aligned.u32 24;");
#endif
  asm volatile("st.global.v8.f32 [%8], {%0, %1, %2, %3, %4, %5, %6, %7};" ::"f"(v[0]), "f"(v[1]), "f"(v[2]),
               "f"(v[3]), "f"(v[4]), "f"(v[5]), "f"(v[6]), "f"(v[7]), "l"(out + 8 * threadIdx.x)
               : "memory");
#endif
}

TEST(cluster, copies_between_blocks) {
  if (test::target_of(exchange) < 90) GTEST_SKIP();
  const test::device_buffer<int> in(std::vector{1, 2, 3, 4}), out(24);
  EXPECT_OK(test::launch_with(test::clusters_of(2), 2, 1, nullptr, exchange, in.data(), out.data()));
  EXPECT_EQ(out.read(), (std::vector{1, 2, 3, 4, 200, 201, 202, 203, 6, 8, 1006, 9,
                                     1, 2, 3, 4, 100, 101, 102, 103, 5, 8, 1005, 9}));
}

TEST(atomics, of_128_bits) {
  if (test::target_of(wide_atomics) < 90) GTEST_SKIP();
  const test::device_buffer<ulonglong2> cell(std::vector{ulonglong2{0, 0}});
  wide_atomics<<<2, 40>>>(cell.data());
  EXPECT_EQ(cell.read()[0].x, 80);
  EXPECT_EQ(cell.read()[0].y, 160);
}

TEST(blackwell, wide_accesses_packed_floats_and_float_reductions) {
  if (test::target_of(blackwell) < 100) GTEST_SKIP();
  std::vector<float> values(8 * 128), expected;
  std::iota(values.begin(), values.end(), -98.0F);
  for (int thread = 0; thread < 128; ++thread) {
    const float* v = &values[8 * thread];
    const float* warp = &values[8 * (thread / 32 * 32)];
    expected.insert(expected.end(), {v[2], v[1] * v[3] + v[3], v[2] * v[4] + v[4], v[3] + 9,
                                     thread < 32 ? 2 : warp[4], warp[8 * 31 + 5], v[6], v[7]});
  }
  const test::device_buffer<float> in(values), out(values.size());
  blackwell<<<1, 128>>>(in.data(), out.data());
  EXPECT_TRUE(test::same(out.read(), expected));
}

}  // namespace
