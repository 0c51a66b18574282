// usage: with_driver FILE racy|careful. A .cuh file goes through NVRTC to a cubin; any other is loaded as it is.
#include <cstdio>
#include <cstdlib>
#include <fstream>
#include <iterator>
#include <numeric>
#include <string>

#include <cuda.h>
#include <nvrtc.h>

namespace {

void expect_success(int code) {
  if (code == 0) return;
  std::fprintf(stderr, "error %d\n", code);
  std::exit(1);
}

std::string compile(const std::string& path) {
  std::ifstream file(path);
  const std::string source(std::istreambuf_iterator<char>(file), {});
  nvrtcProgram program = nullptr;
  expect_success(nvrtcCreateProgram(&program, source.c_str(), path.c_str(), 0, nullptr, nullptr));
  const char* target = "-arch=sm_90";
  expect_success(nvrtcCompileProgram(program, 1, &target));
  std::size_t bytes = 0;
  expect_success(nvrtcGetCUBINSize(program, &bytes));
  std::string cubin(bytes, '\0');
  expect_success(nvrtcGetCUBIN(program, cubin.data()));
  expect_success(nvrtcDestroyProgram(&program));
  return cubin;
}

}  // namespace

int main(int argc, char** argv) {
  if (argc != 3) return 1;
  const std::string path = argv[1];
  CUcontext context = nullptr;
  expect_success(cuInit(0));
  expect_success(cuDevicePrimaryCtxRetain(&context, 0));
  expect_success(cuCtxSetCurrent(context));
  CUmodule module = nullptr;
  const bool is_source = path.substr(path.rfind('.')) == ".cuh";
  expect_success(is_source ? cuModuleLoadData(&module, compile(path).data())
                           : cuModuleLoad(&module, argv[1]));
  CUfunction kernel = nullptr;
  expect_success(cuModuleGetFunction(&kernel, module, "rotate_values"));

  int values[64];
  std::iota(values, values + 64, 0);
  CUdeviceptr on_device = 0;
  expect_success(cuMemAlloc(&on_device, sizeof values));
  expect_success(cuMemcpyHtoD(on_device, values, sizeof values));
  int is_careful = std::string(argv[2]) == "careful" ? 1 : 0;
  void* arguments[] = {&on_device, &is_careful};
  expect_success(cuLaunchKernel(kernel, 1, 1, 1, 64, 1, 1, 0, nullptr, arguments, nullptr));
  expect_success(cuMemcpyDtoH(values, on_device, sizeof values));
  std::printf("%d %d\n", values[0], values[63]);
}
