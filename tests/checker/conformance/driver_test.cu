// The driver's contexts, modules, launches and streams. These pass on a GPU and in the simulator alike.
#include <string>
#include <thread>

#include "checker/conformance/driver.hpp"

__global__ void triple(int* value) { *value *= 3; }

namespace {

using driver = test::with_context;
using ints = std::vector<int>;

CUcontext current_context() {
  CUcontext found = nullptr;
  EXPECT_DONE(cuCtxGetCurrent(&found));
  return found;
}

CUstream new_stream() {
  CUstream made = nullptr;
  EXPECT_DONE(cuStreamCreate(&made, CU_STREAM_NON_BLOCKING));
  return made;
}

CUevent new_event(unsigned flags = 0) {
  CUevent made = nullptr;
  EXPECT_DONE(cuEventCreate(&made, flags));
  return made;
}

TEST_F(driver, contexts_form_a_stack) {
  CUcontext second = new_context(), popped = nullptr;
  EXPECT_EQ(current_context(), second);
  EXPECT_DONE(cuCtxPopCurrent(&popped));
  EXPECT_EQ(popped, second);
  EXPECT_EQ(current_context(), context);
  EXPECT_DONE(cuCtxPushCurrent(second));
  EXPECT_DONE(cuCtxDestroy(second));
  EXPECT_EQ(current_context(), context);
}

TEST_F(driver, a_new_thread_has_no_context) {
  std::thread([&] {
    CUdeviceptr memory = 0;
    EXPECT_EQ(current_context(), nullptr);
    EXPECT_EQ(cuMemAlloc(&memory, 4), CUDA_ERROR_INVALID_CONTEXT);
    EXPECT_DONE(cuCtxSetCurrent(context));
    EXPECT_DONE(cuMemAlloc(&memory, 4));
  }).join();
}

TEST_F(driver, the_runtime_uses_the_primary_context) {
  std::thread([] {
    EXPECT_EQ(cudaSetDevice(0), cudaSuccess);
    CUcontext primary = nullptr;
    EXPECT_DONE(cuDevicePrimaryCtxRetain(&primary, 0));
    EXPECT_EQ(current_context(), primary);
    EXPECT_DONE(cuDevicePrimaryCtxRelease(0));
    unsigned flags = 0;
    int is_active = 0;
    EXPECT_DONE(cuDevicePrimaryCtxGetState(0, &flags, &is_active));
    EXPECT_EQ(is_active, 1);
  }).join();
}

TEST_F(driver, the_runtime_works_in_the_current_context) {
  const CUdeviceptr value = zeros(1);
  EXPECT_DONE(launch_add(value, 1, 5));
  triple<<<1, 1>>>(reinterpret_cast<int*>(value));  // NOLINT(performance-no-int-to-ptr)
  EXPECT_EQ(read(value, 1), ints{15});
  EXPECT_EQ(current_context(), context);
}

TEST_F(driver, devices) {
  CUdevice device = 0;
  int count = 0, lanes = 0;
  EXPECT_DONE(cuDeviceGetCount(&count));
  EXPECT_EQ(cuDeviceGet(&device, count), CUDA_ERROR_INVALID_DEVICE);
  EXPECT_DONE(cuDeviceGetAttribute(&lanes, CU_DEVICE_ATTRIBUTE_WARP_SIZE, 0));
  EXPECT_EQ(lanes, 32);
}

TEST_F(driver, error_names) {
  const char* name = nullptr;
  EXPECT_DONE(cuGetErrorName(CUDA_ERROR_NOT_FOUND, &name));
  EXPECT_STREQ(name, "CUDA_ERROR_NOT_FOUND");
  EXPECT_EQ(cuGetErrorName(static_cast<CUresult>(998), &name), CUDA_ERROR_INVALID_VALUE);
}

TEST_F(driver, entry_points_by_name_and_version) {
  void* found = nullptr;
  CUdriverProcAddressQueryResult status{};
  EXPECT_DONE(cuGetProcAddress("cuMemAlloc", &found, 12000, CU_GET_PROC_ADDRESS_DEFAULT, &status));
  ASSERT_EQ(status, CU_GET_PROC_ADDRESS_SUCCESS);
  CUdeviceptr memory = 0;
  EXPECT_DONE(reinterpret_cast<CUresult (*)(CUdeviceptr*, std::size_t)>(found)(&memory, 4));
  EXPECT_DONE(cuMemFree(memory));
  cuGetProcAddress("cuNoSuchCall", &found, 12000, CU_GET_PROC_ADDRESS_DEFAULT, &status);
  EXPECT_EQ(status, CU_GET_PROC_ADDRESS_SYMBOL_NOT_FOUND);
  cuGetProcAddress("cuMemAllocAsync", &found, 11000, CU_GET_PROC_ADDRESS_DEFAULT, &status);
  EXPECT_EQ(status, CU_GET_PROC_ADDRESS_VERSION_NOT_SUFFICIENT);
  EXPECT_EQ(found, nullptr);
}

TEST_F(driver, each_module_has_its_own_variables) {
  CUmodule other = nullptr;
  CUdeviceptr bias = 0, other_bias = 0;
  std::size_t bytes = 0;
  EXPECT_DONE(cuModuleLoadData(&other, test::adding_ptx));
  EXPECT_DONE(cuModuleGetGlobal(&bias, &bytes, module, "bias"));
  EXPECT_DONE(cuModuleGetGlobal(&other_bias, nullptr, other, "bias"));
  EXPECT_EQ(bytes, 4U);
  EXPECT_DONE(cuMemsetD32(bias, 100, 1));
  const CUdeviceptr values = zeros(2);
  EXPECT_DONE(launch_add(values, 2, 1));
  EXPECT_EQ(read(values, 2), (ints{101, 101}));
  EXPECT_EQ(read(other_bias, 1), ints{0});
  EXPECT_DONE(cuModuleUnload(other));
}

TEST_F(driver, what_is_missing_is_not_found) {
  CUfunction function = nullptr;
  CUdeviceptr variable = 0;
  CUmodule other = nullptr;
  EXPECT_EQ(cuModuleGetFunction(&function, module, "bias"), CUDA_ERROR_NOT_FOUND);
  EXPECT_EQ(cuModuleGetGlobal(&variable, nullptr, module, "absent"), CUDA_ERROR_NOT_FOUND);
  EXPECT_EQ(cuModuleLoad(&other, "no such file.ptx"), CUDA_ERROR_FILE_NOT_FOUND);
}

TEST_F(driver, a_library_gives_kernels) {
  CUlibrary library = nullptr;
  CUkernel kernel = nullptr;
  EXPECT_DONE(cuLibraryLoadData(&library, test::adding_ptx, nullptr, nullptr, 0, nullptr, nullptr, 0));
  EXPECT_DONE(cuLibraryGetKernel(&kernel, library, "add"));
  EXPECT_DONE(cuKernelGetFunction(&add, kernel));
  const CUdeviceptr value = zeros(1);
  EXPECT_DONE(launch_add(value, 1, 2));
  add = reinterpret_cast<CUfunction>(kernel);
  EXPECT_DONE(launch_add(value, 1, 3));
  EXPECT_EQ(read(value, 1), ints{5});
  EXPECT_DONE(cuLibraryUnload(library));
}

TEST_F(driver, a_sound_module_leaves_the_error_log_empty) {
  std::string log(64, 'x');
  CUjit_option options[] = {CU_JIT_ERROR_LOG_BUFFER, CU_JIT_ERROR_LOG_BUFFER_SIZE_BYTES};
  // NOLINTNEXTLINE(performance-no-int-to-ptr): the interface passes sizes so.
  void* values[] = {log.data(), reinterpret_cast<void*>(log.size())};
  EXPECT_DONE(cuModuleLoadDataEx(&module, test::adding_ptx, 2, options, values));
  EXPECT_STREQ(log.c_str(), "");
  EXPECT_EQ(values[1], nullptr);
}

// Triton's compiler keeps such addresses in 32 bits.
TEST_F(driver, short_addresses_of_parameters_and_constants) {
  constexpr const char* ptx = R"(
    .version 8.0
    .target sm_75
    .address_size 64
    .const .align 4 .u32 table[2] = {10, 20};
    .visible .entry add(.param .u64 values, .param .u32 amount) {
      .reg .u32 %r<4>;
      .reg .u64 %a;
      ld.param.u64 %a, [values];
      mov.b32 %r0, amount;
      ld.param.u32 %r1, [%r0];
      mov.b32 %r2, table;
      ld.const.u32 %r3, [%r2+4];
      add.u32 %r1, %r1, %r3;
      st.u32 [%a], %r1;
      ret;
    })";
  ASSERT_EQ(cuModuleLoadData(&module, ptx), CUDA_SUCCESS);
  EXPECT_DONE(cuModuleGetFunction(&add, module, "add"));
  const CUdeviceptr value = zeros(1);
  EXPECT_DONE(launch_add(value, 1, 7));
  EXPECT_EQ(read(value, 1), ints{27});
}

// As in Triton's conversions from fp8.
TEST_F(driver, a_register_and_a_numbered_set_share_a_name) {
  constexpr const char* ptx = R"(
    .version 8.0
    .target sm_75
    .address_size 64
    .visible .entry add(.param .u64 values, .param .u32 amount) {
      .reg .b32 a;
      .reg .b16 a<2>;
      .reg .b64 b<1>;
      .reg .b32 b;
      ld.param.u64 b0, [values];
      ld.param.u32 a, [amount];
      mov.b32 {a0, a1}, a;
      mov.b32 b, {a1, a0};
      st.u32 [b0], b;
      ret;
    })";
  ASSERT_EQ(cuModuleLoadData(&module, ptx), CUDA_SUCCESS);
  EXPECT_DONE(cuModuleGetFunction(&add, module, "add"));
  const CUdeviceptr value = zeros(1);
  EXPECT_DONE(launch_add(value, 1, 0x10002));
  EXPECT_EQ(read(value, 1), ints{0x20001});
}

TEST_F(driver, a_link_gives_a_module) {
  CUlinkState link = nullptr;
  std::string text = test::adding_ptx;
  void* cubin = nullptr;
  std::size_t bytes = 0;
  EXPECT_DONE(cuLinkCreate(0, nullptr, nullptr, &link));
  EXPECT_DONE(
      cuLinkAddData(link, CU_JIT_INPUT_PTX, text.data(), text.size() + 1, "adding", 0, nullptr, nullptr));
  EXPECT_DONE(cuLinkComplete(link, &cubin, &bytes));
  EXPECT_DONE(cuModuleLoadData(&module, cubin));
  EXPECT_DONE(cuLinkDestroy(link));
  EXPECT_DONE(cuModuleGetFunction(&add, module, "add"));
  const CUdeviceptr value = zeros(1);
  EXPECT_DONE(launch_add(value, 1, 7));
  EXPECT_EQ(read(value, 1), ints{7});
}

TEST_F(driver, every_form_of_launch) {
  struct {
    CUdeviceptr values;
    int amount;
  } packed{zeros(4), 1};
  std::size_t bytes = sizeof packed.values + sizeof packed.amount;
  // NOLINTNEXTLINE(performance-no-int-to-ptr)
  void* extra[] = {CU_LAUNCH_PARAM_BUFFER_POINTER, &packed, CU_LAUNCH_PARAM_BUFFER_SIZE, &bytes,
                   CU_LAUNCH_PARAM_END};
  void* arguments[] = {&packed.values, &packed.amount};
  CUlaunchAttribute cluster{};
  cluster.id = CU_LAUNCH_ATTRIBUTE_CLUSTER_DIMENSION;
  cluster.value.clusterDim = {2, 1, 1};
  const CUlaunchConfig config{2, 1, 1, 2, 1, 1, 0, nullptr, &cluster, 1};
  EXPECT_DONE(cuLaunchKernel(add, 1, 1, 1, 1, 1, 1, 0, nullptr, nullptr, extra));
  EXPECT_DONE(cuLaunchCooperativeKernel(add, 2, 1, 1, 1, 1, 1, 0, nullptr, arguments));
  EXPECT_DONE(cuLaunchKernelEx(&config, add, arguments, nullptr));
  EXPECT_EQ(read(packed.values, 4), (ints{3, 2, 1, 1}));
}

TEST_F(driver, launches_beyond_the_limits) {
  CUdeviceptr values = zeros(1);
  int amount = 1, allowed = 0;
  void* arguments[] = {&values, &amount};
  const auto with_shared = [&](unsigned bytes) {
    return cuLaunchKernel(add, 1, 1, 1, 1, 1, 1, bytes, nullptr, arguments, nullptr);
  };
  EXPECT_EQ(launch_add(values, 0, 1), CUDA_ERROR_INVALID_VALUE);
  EXPECT_EQ(launch_add(values, 1025, 1), CUDA_ERROR_INVALID_VALUE);
  EXPECT_EQ(with_shared(65536), CUDA_ERROR_INVALID_VALUE);
  EXPECT_DONE(cuFuncSetAttribute(add, CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES, 65536));
  EXPECT_DONE(cuFuncGetAttribute(&allowed, CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES, add));
  EXPECT_EQ(allowed, 65536);
  EXPECT_DONE(with_shared(65536));
  EXPECT_EQ(read(values, 1), ints{1});
}

TEST_F(driver, events_order_streams) {
  const CUdeviceptr value = zeros(1);
  CUstream first = new_stream(), second = new_stream();
  CUevent start = new_event(), end = new_event(), untimed = new_event(CU_EVENT_DISABLE_TIMING);
  EXPECT_DONE(cuEventRecord(start, first));
  EXPECT_DONE(launch_add(value, 1, 1, first));
  EXPECT_DONE(cuEventRecord(untimed, first));
  EXPECT_DONE(cuStreamWaitEvent(second, untimed, 0));
  EXPECT_DONE(launch_add(value, 1, 2, second));
  EXPECT_DONE(cuEventRecord(end, second));
  EXPECT_DONE(cuEventSynchronize(end));
  EXPECT_EQ(read(value, 1), ints{3});
  float milliseconds = 0;
  EXPECT_DONE(cuEventElapsedTime(&milliseconds, start, end));
  EXPECT_GT(milliseconds, 0);
  EXPECT_EQ(cuEventElapsedTime(&milliseconds, start, untimed), CUDA_ERROR_INVALID_HANDLE);
}

TEST_F(driver, a_host_function_runs_in_the_streams_order) {
  int* value = nullptr;
  EXPECT_DONE(cuMemAllocHost(reinterpret_cast<void**>(&value), sizeof(int)));
  *value = 1;
  CUstream on = new_stream();
  EXPECT_DONE(launch_add(reinterpret_cast<CUdeviceptr>(value), 1, 2, on));
  EXPECT_DONE(cuLaunchHostFunc(on, [](void* data) { *static_cast<int*>(data) *= 10; }, value));
  EXPECT_DONE(launch_add(reinterpret_cast<CUdeviceptr>(value), 1, 4, on));
  EXPECT_DONE(cuStreamSynchronize(on));
  EXPECT_EQ(*value, 34);
}

TEST_F(driver, a_captured_graph_runs_only_when_launched) {
  const CUdeviceptr value = zeros(1);
  CUstream on = new_stream();
  CUstreamCaptureStatus status{};
  CUgraph graph = nullptr;
  CUgraphExec instance = nullptr;
  EXPECT_DONE(cuStreamBeginCapture(on, CU_STREAM_CAPTURE_MODE_GLOBAL));
  EXPECT_DONE(launch_add(value, 1, 5, on));
  EXPECT_DONE(cuStreamIsCapturing(on, &status));
  EXPECT_EQ(status, CU_STREAM_CAPTURE_STATUS_ACTIVE);
  EXPECT_DONE(cuStreamEndCapture(on, &graph));
  EXPECT_DONE(cuGraphInstantiate(&instance, graph, 0));
  EXPECT_DONE(cuGraphDestroy(graph));
  for (int i = 0; i < 2; ++i) EXPECT_DONE(cuGraphLaunch(instance, on));
  EXPECT_DONE(cuStreamSynchronize(on));
  EXPECT_EQ(read(value, 1), ints{10});
  EXPECT_DONE(cuGraphExecDestroy(instance));
}

TEST_F(driver, waiting_spoils_a_capture) {
  CUstream on = new_stream();
  CUgraph graph = nullptr;
  EXPECT_DONE(cuStreamBeginCapture(on, CU_STREAM_CAPTURE_MODE_GLOBAL));
  EXPECT_EQ(cuStreamSynchronize(on), CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED);
  EXPECT_EQ(cuStreamEndCapture(on, &graph), CUDA_ERROR_STREAM_CAPTURE_INVALIDATED);
}

CUfunction kernel_with(const std::string& directives, const std::string& body = "red.add.u32 [%a], 1;") {
  const std::string text =
      ".version 9.0\n.target sm_90\n.address_size 64\n.visible .entry count(.param .u64 total) " +
      directives + " { .reg .u64 %a; ld.param.u64 %a, [total]; " + body + " ret; }";
  CUmodule loaded = nullptr;
  CUfunction kernel = nullptr;
  EXPECT_DONE(cuModuleLoadData(&loaded, text.c_str()));
  EXPECT_DONE(cuModuleGetFunction(&kernel, loaded, "count"));
  return kernel;
}

// CuTe DSL counts a device's clusters with a kernel that was compiled for one thread.
TEST_F(driver, occupancy_takes_no_account_of_launch_bounds) {
  CUfunction kernel = kernel_with(".reqntid 1, 1, 1");
  CUlaunchAttribute pairs{};
  pairs.id = CU_LAUNCH_ATTRIBUTE_CLUSTER_DIMENSION;
  pairs.value.clusterDim = {2, 1, 1};
  const auto clusters_of = [&](unsigned threads, unsigned shared, unsigned attributes) {
    const CUlaunchConfig config{2, 1, 1, threads, 1, 1, shared, nullptr, &pairs, attributes};
    int clusters = -1;
    EXPECT_DONE(cuOccupancyMaxActiveClusters(&clusters, kernel, &config));
    return clusters;
  };
  EXPECT_GT(clusters_of(128, 0, 1), 0);
  EXPECT_EQ(clusters_of(2048, 0, 1), 0);
  EXPECT_EQ(clusters_of(1, 100000, 1), 0);
  EXPECT_EQ(clusters_of(1, 0, 0), 0);
  int blocks = 0;
  EXPECT_DONE(cuOccupancyMaxActiveBlocksPerMultiprocessor(&blocks, kernel, 128, 0));
  EXPECT_EQ(blocks, 16);
}

TEST_F(driver, a_register_may_be_a_vector) {
  CUfunction kernel = kernel_with("",
                                  "{ .reg .v4 .s32 v; mov.s32 v.x, 1; mov.s32 v.y, 2; add.s32 v.z, v.r, v.g; "
                                  "mov.s32 v.a, 4; st.v4.s32 [%a], v; }");
  CUdeviceptr values = zeros(4);
  void* arguments[] = {&values};
  EXPECT_DONE(cuLaunchKernel(kernel, 1, 1, 1, 1, 1, 1, 0, nullptr, arguments, nullptr));
  EXPECT_EQ(read(values, 4), (ints{1, 2, 3, 4}));
}

TEST_F(driver, a_grid_may_count_clusters) {
  CUfunction kernel = kernel_with(".reqntid 32, 2, 1 .reqnctapercluster 2, 1, 1 .blocksareclusters");
  CUdeviceptr total = zeros(1);
  void* arguments[] = {&total};
  EXPECT_DONE(cuLaunchKernel(kernel, 3, 1, 1, 1, 1, 1, 0, nullptr, arguments, nullptr));
  EXPECT_EQ(read(total, 1), ints{3 * 2 * 64});
}

}  // namespace
