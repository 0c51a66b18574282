#include <algorithm>
#include <cstdint>
#include <cstring>
#include <vector>

#include <cooperative_groups.h>

#include <warpwise/warpwise.cuh>

#include "support/device_buffer.hpp"

namespace ww = warpwise;
namespace cg = cooperative_groups;
using std::uint8_t;

namespace {

/// One block's copy, within a slot of its own.
struct job {
  int to;
  int from;
  int size;
};

std::vector<job> jobs_for(const std::vector<int>& offsets, const std::vector<int>& sizes) {
  std::vector<job> jobs;
  for (const int to : offsets) {
    for (const int from : offsets) {
      for (const int size : sizes) jobs.push_back({to, from, size});
    }
  }
  return jobs;
}

std::vector<int> up_to(int end, const std::vector<int>& more = {}) {
  std::vector<int> values(more);
  for (int i = 0; i < end; ++i) values.push_back(i);
  return values;
}

template <class Copy>
__global__ void run_jobs(Copy copy, const job* jobs, uint8_t* out, const uint8_t* in, int slot) {
  const job mine = jobs[blockIdx.x];
  copy(out + blockIdx.x * slot + mine.to, in + mine.from, mine.size);
}

/// `source_of` gives the byte expected at each place of a job's destination.
template <class Copy, class Source>
void expect_written(Copy copy, dim3 threads, const std::vector<job>& jobs, Source source_of) {
  int slot = 0;
  for (const job& each : jobs)
    slot = std::max(slot, (std::max(each.to, each.from) + each.size + 63) / 32 * 32);
  const test::bytes input = test::random_bytes(slot, 1);
  const test::device_buffer<uint8_t> in(input);
  const test::device_buffer<uint8_t> out(jobs.size() * slot);
  const test::device_buffer<job> list(jobs);
  run_jobs<<<jobs.size(), threads, 2 * slot>>>(copy, list.data(), out.data(), in.data(), slot);
  const test::bytes all = out.read();
  for (std::size_t j = 0; j < jobs.size(); ++j) {
    test::bytes expected(slot, test::untouched);
    for (int i = 0; i < jobs[j].size; ++i) expected[jobs[j].to + i] = source_of(&input[jobs[j].from], i);
    ASSERT_TRUE(test::same(test::bytes(&all[j * slot], &all[j * slot] + slot), expected))
        << jobs[j].size << " bytes from offset " << jobs[j].from << " to offset " << jobs[j].to;
  }
}

template <class Copy>
void expect_copied(Copy copy, dim3 threads, const std::vector<job>& jobs) {
  expect_written(copy, threads, jobs, [](const uint8_t* source, int i) { return source[i]; });
}

template <class Group, class... Options>
struct copy_by {
  __device__ void operator()(uint8_t* to, const uint8_t* from, int size) const {
    ww::copy(Group{}, to, from, size, Options{}...);
  }
};

template <class Group, class... Options>
copy_by<Group, Options...> by(Options...) {
  return {};
}

TEST(copy, every_small_size_at_every_alignment) {
  expect_copied(by<ww::lanes<4>>(), 4, jobs_for(up_to(16), up_to(36)));
}

TEST(copy, odd_rows_from_odd_bases_by_each_group) {
  const std::vector<job> jobs = jobs_for({0, 1, 2, 4, 8, 12}, {0, 1, 15, 17, 511, 2047, 2048, 2049, 4099});
  expect_copied(by<ww::thread>(), 1, jobs_for({0, 1, 4}, {0, 63, 64, 65, 131}));
  expect_copied(by<ww::warp>(ww::from(ww::read_only), ww::to(ww::cache::streaming)), 32, jobs);
  expect_copied(by<ww::block<>>(ww::unroll<3>), {5, 3, 3}, jobs);
  expect_copied(by<ww::block<64>>(ww::unroll<1>), 64, jobs);
}

TEST(copy, shifts_by_every_distance) {
  expect_copied(by<ww::warp>(), 32, jobs_for(up_to(16), {127, 128, 143, 1100}));
  expect_copied(by<ww::lanes<8>>(), 8, jobs_for(up_to(16), {128, 161}));
}

/// The second warp writes the bytes on both sides of the source, so the checker would find a load of them.
__global__ void copy_beside_a_writer(uint8_t* to, uint8_t* from, int size) {
  if (threadIdx.x < 32) return ww::copy(ww::warp{}, to, from, size);
  const int lane = ww::lane_id();
  from[lane < 16 ? lane - 16 : size + lane - 16] = 0;
}

TEST(copy, reads_nothing_outside_its_source) {
  const test::device_buffer<uint8_t> in(test::bytes(256, 7)), out(256);
  for (int shift = 0; shift < 16; ++shift)
    for (const int to : {0, 3, 15})
      copy_beside_a_writer<<<1, 64>>>(out.data() + to, in.data() + 16 + shift, 130 + to);
  EXPECT_EQ(out.read()[64], 7);
}

TEST(copy, a_negative_size_moves_nothing) {
  expect_copied(by<ww::warp>(), 32, {{0, 0, 64}, {35, 35, -3}, {32, 32, -17}});
  expect_copied(by<ww::warp>(ww::aligned<16>), 32, {{0, 0, 64}, {32, 32, -3}});
}

TEST(copy, a_size_need_not_be_a_multiple_of_the_alignment) {
  expect_copied(by<ww::warp>(ww::aligned<16>), 32, jobs_for({0, 16}, up_to(50, {2047, 2048, 2063, 14336})));
  expect_copied(by<ww::lanes<2>>(ww::aligned<4>), 2, jobs_for({0, 4}, up_to(70)));
  expect_copied(by<ww::warp>(ww::aligned<128>), 32, jobs_for({0}, {1, 1153}));
}

struct by_other_groups {
  __device__ void operator()(uint8_t* to, const uint8_t* from, int size) const {
    const int part = size / 4;
    const cg::thread_block block = cg::this_thread_block();
    ww::copy(block, to, from, part);
    const auto tile = cg::tiled_partition<16>(block);
    if (tile.meta_group_rank() == 1) ww::copy(tile, to + part, from + part, part);
    if (ww::warp_id() > 0) ww::copy(ww::warps<2>{1, ww::barrier_id<1>}, to + 2 * part, from + 2 * part, part);
    if (threadIdx.x < 32 && threadIdx.x % 3 == 0) {
      ww::copy(ww::masked_lanes{0x49249249}, to + 3 * part, from + 3 * part, size - 3 * part);
    }
  }
};

TEST(copy, by_cooperative_groups_warps_and_masked_lanes) {
  expect_copied(by_other_groups{}, 96, jobs_for({0, 3, 8}, {3, 100, 4608}));
}

struct through_every_space {
  __device__ void operator()(uint8_t* to, const uint8_t* from, int size) const {
    const ww::warp group;
    uint8_t* first = &ww::shared_at<uint8_t>(size % 5);
    uint8_t* second = &ww::shared_at<uint8_t>(size + 12);
    ww::copy(group, first, from, size, ww::to(ww::space::shared));
    ww::sync(group);
    ww::copy(group, second, first, size, ww::from(ww::space::shared));
    ww::sync(group);
    uint8_t local[40];
    for (int start = group.rank() * 40; start < size; start += group.size() * 40) {
      ww::copy(ww::thread{}, local, second + start, min(40, size - start));
      ww::copy(ww::thread{}, static_cast<void*>(to + start), static_cast<const void*>(local),
               min(40, size - start));
    }
  }
};

TEST(copy, between_global_shared_and_local_memory) {
  expect_copied(through_every_space{}, 32, jobs_for({0, 1, 4}, {0, 5, 20, 100, 1300, 1303}));
}

template <class Group, int Bytes, int Alignment>
struct constant_copy {
  __device__ void operator()(uint8_t* to, const uint8_t* from, int) const {
    ww::copy(Group{}, to, from, ww::bytes<Bytes>, ww::aligned<Alignment>);
  }
};

template <class Group, int Bytes, int Alignment>
struct in_two_steps {
  __device__ void operator()(uint8_t* to, const uint8_t* from, int) const {
    const auto row = ww::load_bytes(Group{}, from, ww::bytes<Bytes>, ww::aligned<Alignment>, ww::read_only);
    ww::store_bytes(Group{}, to, row, ww::to(ww::l1::no_allocate));
  }
};

template <template <class, int, int> class Copy, class Group, int Alignment, int... Sizes>
void expect_constant_sizes() {
  (expect_copied(Copy<Group, Sizes, Alignment>{}, Group::static_size, jobs_for({0, Alignment}, {Sizes})),
   ...);
}

TEST(copy, constant_sizes) {
  expect_constant_sizes<constant_copy, ww::warp, 16, 0, 1, 576, 1152, 1166, 4096, 4104, 14336, 14351>();
  expect_constant_sizes<constant_copy, ww::block<96>, 4, 6, 5000>();
  expect_constant_sizes<constant_copy, ww::thread, 8, 7, 100>();
}

struct to_a_less_aligned_place {
  __device__ void operator()(uint8_t* to, const uint8_t* from, int) const {
    const auto row = ww::load_bytes(ww::warp{}, reinterpret_cast<const int4*>(from), ww::bytes<584>);
    ww::store_bytes(ww::warp{}, to, row, ww::aligned<2>);
  }
};

TEST(load_bytes, then_store_bytes) {
  expect_constant_sizes<in_two_steps, ww::warp, 16, 0, 576, 1152, 1155>();
  expect_constant_sizes<in_two_steps, ww::lanes<8>, 4, 132>();
  expect_copied(to_a_less_aligned_place{}, 32, {{2, 16, 584}});
}

/// Repeats the first bytes of the source.
template <class T, class... Options>
struct fill_with {
  __device__ void operator()(uint8_t* to, const uint8_t* from, int size) const {
    const auto value = ww::load(reinterpret_cast<const T*>(from), ww::aligned<1>);
    if constexpr (sizeof(T) == 1) {
      ww::fill(ww::block<>{}, static_cast<void*>(to), value, size, Options{}...);
    } else {
      ww::fill(ww::block<>{}, reinterpret_cast<T*>(to), value, size, Options{}...);
    }
  }
};

template <class T, class... Options>
void expect_filled(int alignment, Options...) {
  std::vector<job> jobs;
  for (int to = 0; to <= 16; to += alignment) {
    for (const int count : up_to(35, {1000})) jobs.push_back({to, 0, count * static_cast<int>(sizeof(T))});
  }
  expect_written(fill_with<T, Options...>{}, 7, jobs,
                 [](const uint8_t* value, int i) { return value[i % sizeof(T)]; });
}

TEST(fill, every_count_at_every_alignment) {
  expect_filled<uint8_t>(1);
  expect_filled<short>(2, ww::cache::streaming);
  expect_filled<float>(16, ww::aligned<16>);
  expect_filled<float>(1, ww::aligned<1>);
  expect_filled<double>(8);
  expect_filled<float3>(4);
  expect_filled<int4>(16);
}

}  // namespace
