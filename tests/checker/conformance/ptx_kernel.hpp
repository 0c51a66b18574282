// Kernels made from PTX text while a test runs. That costs no compile, and takes forms that are newer than the nvcc at hand.
#pragma once

#include <string>

#include "support/device_buffer.hpp"
#include "support/runtime.hpp"

namespace test {

using words = std::vector<std::uint32_t>;

/// 90 for an sm_90.
inline int device_arch() {
  return 10 * device_attribute(cudaDevAttrComputeCapabilityMajor) +
         device_attribute(cudaDevAttrComputeCapabilityMinor);
}

/// The kernel `k` of a module that has only that.
class ptx_kernel {
 public:
  explicit ptx_kernel(const std::string& module) {
    check(cudaLibraryLoadData(&library_, module.c_str(), nullptr, nullptr, 0, nullptr, nullptr, 0));
    check(cudaLibraryGetKernel(&kernel_, library_, "k"));
  }
  ptx_kernel(const ptx_kernel&) = delete;
  ptx_kernel& operator=(const ptx_kernel&) = delete;
  ~ptx_kernel() { cudaLibraryUnload(library_); }

  operator const void*() const { return kernel_; }

 private:
  cudaLibrary_t library_ = nullptr;
  cudaKernel_t kernel_ = nullptr;
};

/// Runs `body` in whole warps, built for the device's own target with the suffix a. Each thread has `inputs` words of `in` in the registers i0, i1
/// and so on, and leaves `outputs` words in o0, o1 and so on. Each warp is a block.
inline words run_ptx(const std::string& body, const words& in, int inputs, int outputs) {
  const auto text = [](int number) { return std::to_string(number); };
  std::string code = ".version 9.2\n.target sm_" + text(device_arch()) + R"(a
    .address_size 64
    .visible .entry k(.param .u64 from, .param .u64 to) {
    .reg .b32 i<16>, o<16>, lane, thread; .reg .b64 in, out;
    mov.u32 lane, %tid.x; mov.u32 thread, %ctaid.x; mad.lo.u32 thread, thread, 32, lane;
    ld.param.u64 in, [from]; ld.param.u64 out, [to];
    mad.wide.u32 in, thread, )" +
                     text(4 * inputs) + ", in; mad.wide.u32 out, thread, " + text(4 * outputs) + ", out;\n";
  for (int i = 0; i < inputs; ++i) code += "ld.b32 i" + text(i) + ", [in+" + text(4 * i) + "];\n";
  code += body + "\n";
  for (int i = 0; i < outputs; ++i) code += "st.b32 [out+" + text(4 * i) + "], o" + text(i) + ";\n";

  const std::size_t threads = in.size() / inputs;
  const device_buffer<std::uint32_t> from(in), to(threads * outputs);
  std::uint32_t* addresses[] = {from.data(), to.data()};
  void* arguments[] = {static_cast<void*>(addresses), static_cast<void*>(addresses + 1)};
  const ptx_kernel kernel(code + "}");
  check(cudaLaunchKernel(static_cast<const void*>(kernel), threads / 32, 32, arguments, 0, nullptr));
  return to.read();
}

}  // namespace test
