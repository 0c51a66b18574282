// Maps of small tensors must not be in Blackwell's large allocation class (triton#10442). The driver here is one that chooses that
// class for every tensor, so the maps are only looked at, and never used.
#include <cuda.h>
#include <cuda_runtime.h>

#include "support/device_buffer.hpp"
#include "support/runtime.hpp"

namespace {

constexpr std::uint64_t large_class = std::uint64_t{1} << 21;

decltype(&cuTensorMapEncodeTiled) real_encoder = nullptr;

template <class... Arguments>
CUresult encode_as_large(CUtensorMap* map, Arguments... arguments) {
  const CUresult result = real_encoder(map, arguments...);
  map->opaque[1] |= large_class;
  return result;
}

cudaError_t find_faulty_encoder(const char* name, void** found, unsigned version, unsigned long long flags,
                                cudaDriverEntryPointQueryResult* outcome) {
  const decltype(real_encoder) faulty = encode_as_large;
  *found = reinterpret_cast<void*>(faulty);
  return cudaGetDriverEntryPointByVersion(name, reinterpret_cast<void**>(&real_encoder), version, flags,
                                          outcome);
}

}  // namespace

#define cudaGetDriverEntryPointByVersion find_faulty_encoder  // NOLINT(readability-identifier-naming)
#include <warpwise/tile.cuh>

namespace ww = warpwise;

namespace {

using map = ww::tensor_map<ww::tile<float, 8, 8>>;

constexpr int large_count = 32 << 10;

bool is_large(const map& made) {
  return (static_cast<const std::uint64_t*>(made.native_handle())[1] & large_class) != 0;
}

/// Other devices have no such class, so their maps stay as the driver made them.
bool is_blackwell() {
  const int major = test::device_attribute(cudaDevAttrComputeCapabilityMajor);
  return major >= 10 && major <= 12;
}

map map_of(const map::view& tensor) {
  map made;
  test::check(ww::make_tensor_map(made, tensor));
  return made;
}

TEST(allocation_class, is_large_only_for_a_tensor_that_spans_128_kib) {
  const test::device_buffer<float> memory(large_count);
  EXPECT_TRUE(is_large(map_of({memory.data(), {2, 8}, {large_count - 8, 1}})));
  EXPECT_EQ(is_large(map_of({memory.data(), {2, 8}, {large_count - 12, 1}})), !is_blackwell());
  EXPECT_EQ(is_large(map_of({memory.data(), {1, 8}, {large_count, 1}})), !is_blackwell());
}

__global__ void change(map* changed, map::view tensor) { ww::change_tensor_map(*changed, tensor); }

TEST(allocation_class, becomes_small_when_a_map_is_changed_to_a_small_tensor) {
  const test::device_buffer<float> memory(large_count);
  const test::device_buffer<map> changed(std::vector{map_of({memory.data(), {large_count / 8, 8}})});
  change<<<1, 1>>>(changed.data(), {memory.data(), {large_count / 16, 16}});
  EXPECT_TRUE(is_large(changed.read()[0]));
  change<<<1, 1>>>(changed.data(), {memory.data(), {8, 8}});
  EXPECT_EQ(is_large(changed.read()[0]), !is_blackwell());
}

}  // namespace
