// The driver's allocations and copies. These pass on a GPU and in the simulator alike.
#include <numeric>

#include "checker/conformance/driver.hpp"

namespace {

using driver_memory = test::with_context;
using ints = std::vector<int>;

template <class T>
T attribute_of(CUdeviceptr address, CUpointer_attribute attribute) {
  T value{};
  EXPECT_DONE(cuPointerGetAttribute(static_cast<void*>(&value), attribute, address));
  return value;
}

TEST_F(driver_memory, wrong_sizes_and_addresses) {
  CUdeviceptr memory = 0;
  EXPECT_EQ(cuMemAlloc(&memory, 0), CUDA_ERROR_INVALID_VALUE);
  EXPECT_EQ(cuMemAlloc(&memory, std::size_t{1} << 45), CUDA_ERROR_OUT_OF_MEMORY);
  memory = zeros(8);
  EXPECT_EQ(cuMemFree(memory + 4), CUDA_ERROR_INVALID_VALUE);
  EXPECT_DONE(cuMemFree(memory));
  EXPECT_EQ(cuMemFree(memory), CUDA_ERROR_INVALID_VALUE);
}

TEST_F(driver_memory, a_pointer_tells_of_its_allocation) {
  const CUdeviceptr plain = zeros(256);
  CUdeviceptr managed = 0, start = 0;
  void* pinned = nullptr;
  std::size_t bytes = 0;
  EXPECT_DONE(cuMemAllocManaged(&managed, 4, CU_MEM_ATTACH_GLOBAL));
  EXPECT_DONE(cuMemAllocHost(&pinned, 4));
  EXPECT_EQ(attribute_of<int>(plain, CU_POINTER_ATTRIBUTE_MEMORY_TYPE), CU_MEMORYTYPE_DEVICE);
  EXPECT_EQ(attribute_of<int>(reinterpret_cast<CUdeviceptr>(pinned), CU_POINTER_ATTRIBUTE_MEMORY_TYPE),
            CU_MEMORYTYPE_HOST);
  EXPECT_EQ(attribute_of<int>(plain, CU_POINTER_ATTRIBUTE_IS_MANAGED), 0);
  EXPECT_EQ(attribute_of<int>(managed, CU_POINTER_ATTRIBUTE_IS_MANAGED), 1);
  EXPECT_EQ(attribute_of<CUcontext>(plain, CU_POINTER_ATTRIBUTE_CONTEXT), context);
  EXPECT_DONE(cuMemGetAddressRange(&start, &bytes, plain + 100));
  EXPECT_EQ(start, plain);
  EXPECT_EQ(bytes, 1024U);
  EXPECT_EQ(
      cuPointerGetAttribute(&bytes, CU_POINTER_ATTRIBUTE_MEMORY_TYPE, reinterpret_cast<CUdeviceptr>(&start)),
      CUDA_ERROR_INVALID_VALUE);
}

TEST_F(driver_memory, a_tensor_map_takes_another_address) {
  // NOLINTNEXTLINE(performance-no-int-to-ptr): the driver's addresses are integers.
  auto* const first = reinterpret_cast<char*>(zeros(128));
  const auto map_of = [](void* tensor) {
    const cuuint64_t sizes[] = {32, 2}, stride = 128;
    const cuuint32_t box[] = {32, 1}, steps[] = {1, 1};
    CUtensorMap map{};
    EXPECT_DONE(cuTensorMapEncodeTiled(&map, CU_TENSOR_MAP_DATA_TYPE_INT32, 2, tensor, sizes, &stride, box,
                                       steps, CU_TENSOR_MAP_INTERLEAVE_NONE, CU_TENSOR_MAP_SWIZZLE_NONE,
                                       CU_TENSOR_MAP_L2_PROMOTION_NONE, CU_TENSOR_MAP_FLOAT_OOB_FILL_NONE));
    return map;
  };
  const auto words = [](const CUtensorMap& map) {
    return std::vector(std::begin(map.opaque), std::end(map.opaque));
  };
  CUtensorMap changed = map_of(first);
  EXPECT_NE(words(changed), words(map_of(first + 256)));
  EXPECT_DONE(cuTensorMapReplaceAddress(&changed, first + 256));
  EXPECT_EQ(words(changed), words(map_of(first + 256)));
  EXPECT_EQ(cuTensorMapReplaceAddress(&changed, first + 8), CUDA_ERROR_INVALID_VALUE);
}

TEST_F(driver_memory, memsets_of_each_width) {
  const CUdeviceptr values = zeros(8);
  EXPECT_DONE(cuMemsetD8(values, 1, 4));
  EXPECT_DONE(cuMemsetD16(values + 4, 0x0203, 2));
  EXPECT_DONE(cuMemsetD2D32(values + 8, 12, 9, 2, 2));
  EXPECT_EQ(read(values, 8), (ints{0x01010101, 0x02030203, 9, 9, 0, 9, 9, 0}));
  EXPECT_EQ(cuMemsetD32(values + 2, 0, 1), CUDA_ERROR_INVALID_VALUE);
}

TEST_F(driver_memory, copies_in_each_direction) {
  const ints given{1, 2, 3};
  const CUdeviceptr first = zeros(3), second = zeros(3);
  ints taken(3);
  EXPECT_DONE(cuMemcpyHtoD(first, given.data(), 12));
  EXPECT_DONE(cuMemcpyDtoDAsync(second + 4, first, 8, nullptr));
  EXPECT_DONE(cuMemcpy(reinterpret_cast<CUdeviceptr>(taken.data()), second, 12));
  EXPECT_EQ(taken, (ints{0, 1, 2}));
}

TEST_F(driver_memory, a_copy_of_rows_has_corners) {
  ints given(12);
  std::iota(given.begin(), given.end(), 0);
  CUDA_MEMCPY2D rows{};  // NOLINT(bugprone-invalid-enum-default-initialization)
  rows.srcMemoryType = CU_MEMORYTYPE_HOST;
  rows.srcHost = given.data();
  rows.srcPitch = 16;
  rows.srcXInBytes = 4;
  rows.srcY = 1;
  rows.dstMemoryType = CU_MEMORYTYPE_DEVICE;
  rows.dstDevice = zeros(6);
  rows.dstPitch = 12;
  rows.dstXInBytes = 4;
  rows.WidthInBytes = 8;
  rows.Height = 2;
  EXPECT_DONE(cuMemcpy2DUnaligned(&rows));
  EXPECT_EQ(read(rows.dstDevice, 6), (ints{0, 5, 6, 0, 9, 10}));
}

TEST_F(driver_memory, kernels_reach_registered_memory) {
  ints values(1024, 1);
  CUdeviceptr on_device = 0;
  EXPECT_DONE(cuMemHostRegister(values.data(), 4096, CU_MEMHOSTREGISTER_DEVICEMAP));
  EXPECT_EQ(cuMemHostRegister(values.data(), 4096, 0), CUDA_ERROR_HOST_MEMORY_ALREADY_REGISTERED);
  EXPECT_DONE(cuMemHostGetDevicePointer(&on_device, values.data(), 0));
  EXPECT_DONE(launch_add(on_device, 1024, 2));
  EXPECT_DONE(cuCtxSynchronize());
  EXPECT_EQ(values, ints(1024, 3));
  EXPECT_DONE(cuMemHostUnregister(values.data()));
  EXPECT_EQ(cuMemHostUnregister(values.data()), CUDA_ERROR_HOST_MEMORY_NOT_REGISTERED);
}

TEST_F(driver_memory, a_pool_counts_what_is_in_use) {
  CUmemPoolProps properties{};
  properties.allocType = CU_MEM_ALLOCATION_TYPE_PINNED;
  properties.location.type = CU_MEM_LOCATION_TYPE_DEVICE;
  CUmemoryPool pool = nullptr;
  const auto in_use = [&] {
    cuuint64_t bytes = 1;
    EXPECT_DONE(cuStreamSynchronize(nullptr));
    EXPECT_DONE(cuMemPoolGetAttribute(pool, CU_MEMPOOL_ATTR_USED_MEM_CURRENT, &bytes));
    return bytes;
  };
  CUdeviceptr values = 0;
  EXPECT_DONE(cuMemPoolCreate(&pool, &properties));
  EXPECT_DONE(cuMemAllocFromPoolAsync(&values, 4096, pool, nullptr));
  EXPECT_DONE(cuMemsetD32Async(values, 1, 2, nullptr));
  EXPECT_DONE(launch_add(values, 2, 1));
  EXPECT_EQ(read(values, 2), (ints{2, 2}));
  EXPECT_EQ(in_use(), 4096U);
  EXPECT_DONE(cuMemFreeAsync(values, nullptr));
  EXPECT_EQ(in_use(), 0U);
  EXPECT_DONE(cuMemPoolDestroy(pool));
}

TEST_F(driver_memory, mapped_pieces_join_and_keep_their_contents_when_moved) {
  CUmemAllocationProp properties{};
  properties.type = CU_MEM_ALLOCATION_TYPE_PINNED;
  properties.location.type = CU_MEM_LOCATION_TYPE_DEVICE;
  const CUmemAccessDesc rights{properties.location, CU_MEM_ACCESS_FLAGS_PROT_READWRITE};
  std::size_t piece = 0;
  CUdeviceptr range = 0;
  CUmemGenericAllocationHandle first = 0, second = 0;
  EXPECT_DONE(cuMemGetAllocationGranularity(&piece, &properties, CU_MEM_ALLOC_GRANULARITY_MINIMUM));
  EXPECT_EQ(cuMemCreate(&first, piece / 2, &properties, 0), CUDA_ERROR_INVALID_VALUE);
  EXPECT_DONE(cuMemAddressReserve(&range, 2 * piece, 0, 0, 0));
  EXPECT_DONE(cuMemCreate(&first, piece, &properties, 0));
  EXPECT_DONE(cuMemCreate(&second, piece, &properties, 0));
  EXPECT_DONE(cuMemMap(range, piece, 0, first, 0));
  EXPECT_DONE(cuMemMap(range + piece, piece, 0, second, 0));
  EXPECT_DONE(cuMemRelease(first));
  EXPECT_DONE(cuMemSetAccess(range, 2 * piece, &rights, 1));

  const ints given{1, 2};
  const CUdeviceptr seam = range + piece - 4;
  EXPECT_DONE(cuMemcpyHtoD(seam, given.data(), 8));
  EXPECT_DONE(launch_add(seam, 2, 10));
  EXPECT_EQ(read(seam, 2), (ints{11, 12}));

  EXPECT_DONE(cuMemUnmap(range, 2 * piece));
  EXPECT_DONE(cuMemMap(range, piece, 0, second, 0));
  EXPECT_DONE(cuMemSetAccess(range, piece, &rights, 1));
  EXPECT_EQ(read(range, 1), ints{12});
  EXPECT_DONE(cuMemUnmap(range, piece));
  EXPECT_DONE(cuMemRelease(second));
  EXPECT_DONE(cuMemAddressFree(range, 2 * piece));
}

}  // namespace
