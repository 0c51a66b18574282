// A kernel that loads images of shared and tensor memory, runs one instruction of tcgen05 on them, and gives tensor memory back.
#pragma once

#include "support/device_buffer.hpp"
#include "support/runtime.hpp"

namespace tensor_test {

inline constexpr int lanes = 128, columns = 128, shared_bytes = 16384;

struct image {
  std::uint8_t shared[shared_bytes];
  std::uint32_t words[lanes][columns];
};

/// The columns count from the allocation, and the descriptors' starts from the image.
struct operands {
  unsigned d = 0;
  unsigned a_column = 0;
  unsigned a_scales = 0;
  unsigned b_scales = 0;
  std::uint64_t a = 0;
  std::uint64_t b = 0;
  unsigned descriptor = 0;
  int adds = 1;
  unsigned disabled = 0;
  std::uint64_t zero_columns = 0;
};

/// The bits of a shared memory descriptor. `swizzle` is the manual's number for it.
inline std::uint64_t descriptor_of(int start, int leading, int stride, int swizzle) {
  const auto field = [](int value, int first_bit) { return static_cast<std::uint64_t>(value) << first_bit; };
  return field(start / 16, 0) | field(leading / 16, 16) | field(stride / 16, 32) | field(1, 46) |
         field(swizzle, 61);
}

/// `Work::run(which, operands)` is called by one thread, or if `Work::is_by_warps` by all.
template <int Blocks, class Work>
__global__ void run_on_images([[maybe_unused]] image* images, [[maybe_unused]] int which,
                              [[maybe_unused]] operands given) {
#if __CUDA_ARCH__ >= 1000 && __CUDA_ARCH__ < 1200
  __shared__ alignas(1024) uint4 staged[shared_bytes / sizeof(uint4)];
  __shared__ std::uint64_t done;
  __shared__ unsigned start;
  const auto shared = [](const void* pointer) {
    return static_cast<unsigned>(__cvta_generic_to_shared(pointer));
  };
  const auto sync = [] {
    asm volatile(
        "tcgen05.wait::st.sync.aligned; tcgen05.wait::ld.sync.aligned; tcgen05.fence::before_thread_sync;"
        "barrier.cluster.arrive; barrier.cluster.wait; tcgen05.fence::after_thread_sync;" ::
            : "memory");
  };
  image& own = images[blockIdx.x];
  if (threadIdx.x < 32) {
    asm volatile("tcgen05.alloc.cta_group::%2.sync.aligned.shared::cta.b32 [%0], %1;" ::"r"(shared(&start)),
                 "n"(columns), "n"(Blocks)
                 : "memory");
  }
  if (threadIdx.x == 0) asm volatile("mbarrier.init.shared.b64 [%0], 1;" ::"r"(shared(&done)) : "memory");
  for (unsigned i = threadIdx.x; i < shared_bytes / sizeof(uint4); i += lanes)
    staged[i] = reinterpret_cast<const uint4*>(own.shared)[i];
  asm volatile("fence.proxy.async;" ::: "memory");
  sync();
  const unsigned own_lanes = start + (threadIdx.x / 32 * 32 << 16);
  auto* const row = reinterpret_cast<uint4*>(own.words[threadIdx.x]);
#pragma unroll 1
  for (int i = 0; i < columns / 4; ++i) {
    asm volatile("tcgen05.st.sync.aligned.32x32b.x4.b32 [%0], {%1, %2, %3, %4};" ::"r"(own_lanes + 4 * i),
                 "r"(row[i].x), "r"(row[i].y), "r"(row[i].z), "r"(row[i].w)
                 : "memory");
  }
  sync();

  for (unsigned* column : {&given.d, &given.a_column, &given.a_scales, &given.b_scales})
    *column += Work::is_by_warps ? own_lanes : start;
  for (std::uint64_t* descriptor : {&given.a, &given.b}) *descriptor += shared(staged) % (1 << 18) / 16;
  const bool leads = blockIdx.x == 0 && threadIdx.x == 0;
  if (Work::is_by_warps || leads) Work::run(which, given);
  if (leads) {
    asm volatile(
        "tcgen05.commit.cta_group::%2.mbarrier::arrive::one.shared::cluster.multicast::cluster.b64 [%0], "
        "%1;" ::"r"(shared(&done)),
        "h"(static_cast<unsigned short>((1 << Blocks) - 1)), "n"(Blocks)
        : "memory");
  }
  asm volatile(
      "{ .reg .pred p; again: mbarrier.try_wait.parity.shared.b64 p, [%0], 0; @!p bra again; }" ::"r"(
          shared(&done))
      : "memory");
  __syncwarp();
  sync();
#pragma unroll 1
  for (int i = 0; i < columns / 4; ++i) {
    uint4 got;
    asm volatile("tcgen05.ld.sync.aligned.32x32b.x4.b32 {%0, %1, %2, %3}, [%4];"
                 : "=r"(got.x), "=r"(got.y), "=r"(got.z), "=r"(got.w)
                 : "r"(own_lanes + 4 * i)
                 : "memory");
    row[i] = got;
  }
  sync();
  if (threadIdx.x < 32)
    asm volatile("tcgen05.dealloc.cta_group::%2.sync.aligned.b32 %0, %1;" ::"r"(start), "n"(columns),
                 "n"(Blocks)
                 : "memory");
#endif
}

/// An image for each block.
template <int Blocks, class Work>
std::vector<image> after(const std::vector<image>& images, int which, const operands& given) {
  const test::device_buffer<image> on_device(images);
  EXPECT_OK(test::launch_with(test::clusters_of(Blocks), Blocks, lanes, nullptr, run_on_images<Blocks, Work>,
                              on_device.data(), which, given));
  return on_device.read();
}

inline std::vector<std::uint32_t> words_of(const image& all) {
  std::vector<std::uint32_t> words;
  for (const auto& lane : all.words) words.insert(words.end(), lane, lane + columns);
  return words;
}

class needs_tensor_memory : public testing::Test {
  void SetUp() override {
    if (test::device_attribute(cudaDevAttrComputeCapabilityMajor) != 10)
      GTEST_SKIP() << "it needs tensor memory";
  }
};

}  // namespace tensor_test
