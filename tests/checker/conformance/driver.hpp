// A context and a small module for tests of the driver's interface.
#pragma once

#include <vector>

#include <cuda.h>
#include <gtest/gtest.h>

#define EXPECT_DONE(call) EXPECT_EQ(call, CUDA_SUCCESS)

namespace test {

/// Each thread of `add` adds `amount` and the variable `bias` to its own int.
inline constexpr const char* adding_ptx = R"(
.version 8.0
.target sm_75
.address_size 64
.visible .global .align 4 .u32 bias;
.visible .entry add(.param .u64 values, .param .u32 amount) {
  .reg .u32 %r<7>;
  .reg .u64 %a<2>;
  ld.param.u64 %a0, [values];
  ld.param.u32 %r0, [amount];
  mov.u32 %r1, %tid.x;
  mov.u32 %r2, %ctaid.x;
  mov.u32 %r3, %ntid.x;
  mad.lo.u32 %r4, %r2, %r3, %r1;
  mad.wide.u32 %a1, %r4, 4, %a0;
  ld.u32 %r5, [%a1];
  ld.global.u32 %r6, [bias];
  add.u32 %r5, %r5, %r0;
  add.u32 %r5, %r5, %r6;
  st.u32 [%a1], %r5;
  ret;
}
)";

/// Ending the context frees what a test has made.
class with_context : public testing::Test {
 protected:
  void SetUp() override {
    ASSERT_EQ(cuInit(0), CUDA_SUCCESS);
    context = new_context();
    ASSERT_EQ(cuModuleLoadData(&module, adding_ptx), CUDA_SUCCESS);
    ASSERT_EQ(cuModuleGetFunction(&add, module, "add"), CUDA_SUCCESS);
  }

  void TearDown() override { EXPECT_DONE(cuCtxDestroy(context)); }

  static CUcontext new_context() {
    CUcontext made = nullptr;
#if CUDA_VERSION >= 13000
    EXPECT_DONE(cuCtxCreate(&made, nullptr, 0, 0));
#else
    EXPECT_DONE(cuCtxCreate(&made, 0, 0));
#endif
    return made;
  }

  static CUdeviceptr zeros(std::size_t count) {
    CUdeviceptr values = 0;
    EXPECT_DONE(cuMemAlloc(&values, count * sizeof(int)));
    EXPECT_DONE(cuMemsetD32(values, 0, count));
    EXPECT_DONE(cuCtxSynchronize());
    return values;
  }

  static std::vector<int> read(CUdeviceptr values, std::size_t count) {
    std::vector<int> result(count);
    EXPECT_DONE(cuMemcpyDtoH(result.data(), values, count * sizeof(int)));
    return result;
  }

  CUresult launch_add(CUdeviceptr values, unsigned count, int amount, CUstream on = nullptr) const {
    void* arguments[] = {&values, &amount};
    return cuLaunchKernel(add, 1, 1, 1, count, 1, 1, 0, on, arguments, nullptr);
  }

  CUcontext context = nullptr;
  CUmodule module = nullptr;
  CUfunction add = nullptr;
};

}  // namespace test
