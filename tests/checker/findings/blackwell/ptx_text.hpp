// Kernels that are written in PTX, for instructions that are newer than the toolkit which builds the tests.
#pragma once

#include <stdexcept>
#include <string>

#include <cuda_runtime.h>

#define PTX_DIGITS(number) #number
#define PTX_LINE(number) ".loc 1 " PTX_DIGITS(number) " 0\n"
/// Gives the instructions that follow the line of the C++ source.
#define PTX_HERE PTX_LINE(__LINE__)

namespace ptx_text {

/// Runs `body` in one block. It finds `memory` in the register of that name, and `choice` in the predicate `fixed`. It has the registers r0 to r7,
/// d0 to d3 and p0 to p3, and the shared variables `tile` of 128 bytes and `bar`.
inline void run(const std::string& file, const std::string& body, void* memory, bool choice = false,
                unsigned threads = 1) {
  const std::string text = ".version 9.5\n.target sm_100a\n.address_size 64\n.file 1 \"" + file + R"("
    .visible .entry k(.param .u64 address, .param .u32 choice) {
      .shared .align 128 .b8 tile[128];
      .shared .align 8 .b64 bar;
      .reg .b32 r<8>;
      .reg .b64 d<4>, memory;
      .reg .pred p<4>, fixed;
      ld.param.u64 memory, [address];
      ld.param.u32 r0, [choice];
      setp.ne.u32 fixed, r0, 0;
  )" + body + "\nret;\n}\n";
  cudaLibrary_t library = nullptr;
  cudaKernel_t kernel = nullptr;
  unsigned number = choice ? 1 : 0;
  void* arguments[] = {static_cast<void*>(&memory), &number};
  if (cudaLibraryLoadData(&library, text.c_str(), nullptr, nullptr, 0, nullptr, nullptr, 0) != cudaSuccess ||
      cudaLibraryGetKernel(&kernel, library, "k") != cudaSuccess ||
      cudaLaunchKernel(static_cast<const void*>(kernel), 1, threads, arguments, 0, nullptr) != cudaSuccess)
    throw std::runtime_error("this kernel cannot be launched:\n" + text);
}

}  // namespace ptx_text
