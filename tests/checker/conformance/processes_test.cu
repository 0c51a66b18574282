// Memory and events that pass between two processes. Both run every test, in step. They use two devices if there are two.
#include "support/multicast.hpp"
#include "support/processes.hpp"
#include "support/runtime.hpp"

namespace {

const test::two_processes* both = nullptr;
int own_device = 0;

int own_rank() { return both->rank(); }

__global__ void add_to(int* value, int amount) { *value += amount; }

__global__ void add_to_all(int* all, int amount) {
  asm volatile("multimem.red.relaxed.sys.add.u32 [%0], %1;" ::"l"(all), "r"(amount) : "memory");
}

int value_at(const int* address) {
  int value = 0;
  EXPECT_OK(cudaMemcpy(&value, address, sizeof value, cudaMemcpyDeviceToHost));
  return value;
}

void finish_and_meet() {
  EXPECT_OK(cudaDeviceSynchronize());
  both->meet();
}

/// Each rank has 256 ints, all 0 but the first, which is 10 or 11.
class cuda_ipc : public testing::Test {
 protected:
  void SetUp() override {
    EXPECT_OK(cudaMalloc(&own, 1024));
    EXPECT_OK(cudaMemset(own, 0, 1024));
    add_to<<<1, 1>>>(own, 10 + own_rank());
    EXPECT_OK(cudaIpcGetMemHandle(&own_handle, own));
    EXPECT_OK(cudaDeviceSynchronize());
    others_handle = both->trade(own_handle);
    others = open(others_handle);
  }

  void TearDown() override {
    EXPECT_OK(cudaIpcCloseMemHandle(others));
    finish_and_meet();
    EXPECT_OK(cudaFree(own));
  }

  static int* open(cudaIpcMemHandle_t handle) {
    void* opened = nullptr;
    EXPECT_OK(cudaIpcOpenMemHandle(&opened, handle, cudaIpcMemLazyEnablePeerAccess));
    return static_cast<int*>(opened);
  }

  int* own = nullptr;
  int* others = nullptr;
  cudaIpcMemHandle_t own_handle{}, others_handle{};
};

TEST_F(cuda_ipc, both_see_what_either_writes) {
  EXPECT_EQ(value_at(others), 11 - own_rank());
  add_to<<<1, 1>>>(others, 100);
  EXPECT_OK(cudaMemset(others + 255, 1, sizeof(int)));
  finish_and_meet();
  EXPECT_EQ(value_at(own), 110 + own_rank());
  EXPECT_EQ(value_at(own + 255), 0x01010101);
}

TEST_F(cuda_ipc, a_handle_of_an_inner_address_opens_the_whole_allocation) {
  cudaIpcMemHandle_t inner{};
  EXPECT_OK(cudaIpcGetMemHandle(&inner, own + 64));
  int* const opened = open(both->trade(inner));
  EXPECT_EQ(value_at(opened), 11 - own_rank());
  EXPECT_OK(cudaIpcCloseMemHandle(opened));
}

TEST_F(cuda_ipc, a_handle_stays_open_until_it_is_closed_as_often) {
  EXPECT_EQ(open(others_handle), others);
  EXPECT_OK(cudaIpcCloseMemHandle(others));
  EXPECT_EQ(value_at(others), 11 - own_rank());
}

TEST_F(cuda_ipc, wrong_handles_and_addresses_fail) {
  void* opened = nullptr;
  int on_host = 0;
  EXPECT_NE(cudaIpcOpenMemHandle(&opened, own_handle, cudaIpcMemLazyEnablePeerAccess), cudaSuccess);
  EXPECT_NE(cudaIpcOpenMemHandle(&opened, {}, cudaIpcMemLazyEnablePeerAccess), cudaSuccess);
  EXPECT_NE(cudaIpcGetMemHandle(&own_handle, &on_host), cudaSuccess);
  EXPECT_NE(cudaIpcCloseMemHandle(own), cudaSuccess);
  cudaGetLastError();
}

TEST_F(cuda_ipc, an_event_orders_the_work_of_the_other_process) {
  cudaEvent_t own_event = nullptr, others_event = nullptr;
  cudaIpcEventHandle_t handle{};
  EXPECT_OK(cudaEventCreateWithFlags(&own_event, cudaEventInterprocess | cudaEventDisableTiming));
  EXPECT_OK(cudaIpcGetEventHandle(&handle, own_event));
  EXPECT_OK(cudaIpcOpenEventHandle(&others_event, both->trade(handle)));
  for (int round = 1; round <= 3; ++round) {
    add_to<<<1, 1>>>(others + round, round);
    EXPECT_OK(cudaEventRecord(own_event));
    both->meet();
    EXPECT_OK(round == 2 ? cudaEventSynchronize(others_event) : cudaStreamWaitEvent(nullptr, others_event));
    EXPECT_EQ(value_at(own + round), round);
    EXPECT_OK(cudaEventQuery(others_event));
    both->meet();
  }
  EXPECT_OK(cudaEventDestroy(others_event));
  both->meet();
  EXPECT_OK(cudaEventDestroy(own_event));
}

TEST_F(cuda_ipc, an_ordinary_event_has_no_handle) {
  cudaEvent_t event = nullptr;
  cudaIpcEventHandle_t handle{};
  EXPECT_OK(cudaEventCreate(&event));
  EXPECT_NE(cudaIpcGetEventHandle(&handle, event), cudaSuccess);
  cudaGetLastError();
  EXPECT_OK(cudaEventDestroy(event));
}

/// What it maps stays mapped.
class shareable_handles : public testing::Test {
 protected:
  using handle = CUmemGenericAllocationHandle;
  static constexpr auto by_file = CU_MEM_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR;

  void SetUp() override {
    CUmemAllocationProp properties{};
    properties.type = CU_MEM_ALLOCATION_TYPE_PINNED;
    properties.requestedHandleTypes = by_file;
    properties.location = here;
    CALL_DRIVER(cuMemGetAllocationGranularity, &bytes, &properties, CU_MEM_ALLOC_GRANULARITY_MINIMUM);
    CALL_DRIVER(cuMemCreate, &memory, bytes, &properties, 0);
    own = map(memory);
    EXPECT_OK(cudaMemset(own, 0, 8));
    add_to<<<1, 1>>>(own, 10 + own_rank());
    EXPECT_OK(cudaDeviceSynchronize());
  }

  void TearDown() override { finish_and_meet(); }

  int* map(handle what) const {
    CUdeviceptr address = 0;
    const CUmemAccessDesc access{here, CU_MEM_ACCESS_FLAGS_PROT_READWRITE};
    CALL_DRIVER(cuMemAddressReserve, &address, bytes, 0, 0, 0);
    CALL_DRIVER(cuMemMap, address, bytes, 0, what, 0);
    CALL_DRIVER(cuMemSetAccess, address, bytes, &access, 1);
    // NOLINTNEXTLINE(performance-no-int-to-ptr): the driver's addresses are integers.
    return reinterpret_cast<int*>(address);
  }

  static handle trade_handles(handle given) {
    int file = -1;
    CALL_DRIVER(cuMemExportToShareableHandle, &file, given, by_file, 0);
    const std::intptr_t others_file = both->trade_files(file);
    // NOLINTNEXTLINE(performance-no-int-to-ptr): the driver takes the descriptor as a pointer.
    CALL_DRIVER(cuMemImportFromShareableHandle, &given, reinterpret_cast<void*>(others_file), by_file);
    close(file);
    close(static_cast<int>(others_file));
    return given;
  }

  CUmemLocation here{CU_MEM_LOCATION_TYPE_DEVICE, own_device};
  std::size_t bytes = 0;
  handle memory = 0;
  int* own = nullptr;
};

TEST_F(shareable_handles, memory_may_be_mapped_twice) {
  int* const again = map(memory);
  EXPECT_NE(again, own);
  add_to<<<1, 1>>>(again, 100);
  EXPECT_EQ(value_at(own), 110 + own_rank());
}

TEST_F(shareable_handles, memory_outlives_its_owners_mapping) {
  int* const others = map(trade_handles(memory));
  add_to<<<1, 1>>>(others, 100);
  finish_and_meet();
  EXPECT_EQ(value_at(own), 110 + own_rank());
  CALL_DRIVER(cuMemUnmap, reinterpret_cast<CUdeviceptr>(own), bytes);
  CALL_DRIVER(cuMemRelease, memory);
  both->meet();
  EXPECT_EQ(value_at(others), 111 - own_rank());
}

TEST_F(shareable_handles, a_multicast_object_reaches_both) {
  if (!test::multicast_memory::is_supported()) GTEST_SKIP() << "it needs two devices with multicast";
  const CUmulticastObjectProp properties{2, bytes, by_file, 0};
  handle made = 0;
  CALL_DRIVER(cuMulticastCreate, &made, &properties);
  const handle imported = trade_handles(made), object = own_rank() == 0 ? made : imported;
  CALL_DRIVER(cuMulticastAddDevice, object, own_device);
  CALL_DRIVER(cuMulticastBindMem, object, 0, memory, 0, bytes, 0);
  both->meet();
  add_to_all<<<1, 1>>>(map(object), 100 << own_rank());
  finish_and_meet();
  EXPECT_EQ(value_at(own), 310 + own_rank());
}

}  // namespace

int main(int argc, char** argv) try {
  static const test::two_processes forked;
  both = &forked;
  GTEST_FLAG_SET(brief, own_rank() != 0);
  testing::InitGoogleTest(&argc, argv);
  int devices = 0;
  if (cudaGetDeviceCount(&devices) != cudaSuccess) return 1;
  own_device = own_rank() % devices;
  if (cudaSetDevice(own_device) != cudaSuccess) return 1;
  const int status = RUN_ALL_TESTS();
  return own_rank() == 0 && !both->has_other_succeeded() ? 1 : status;
} catch (const std::exception& problem) {
  std::puts(problem.what());
  return 1;
}
