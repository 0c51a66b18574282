// copy_async and the bulk copies.
#include <cooperative_groups.h>

#include <warpwise/warpwise.cuh>

#include "support/device_buffer.hpp"

namespace ww = warpwise;
using ww::scope;

namespace {

constexpr int room = 1280;
constexpr std::uint8_t old_byte = 0xee;

struct job {
  int to;
  int from;
  int size;
  bool enabled;
};

enum class form { plain, skipping, zeroing };
enum class completion { batch, native_barrier, atomic_barrier };

struct nothing {
  __device__ void operator()() const {}
};

struct run_time_size {
  __device__ static int of(const job& work) { return work.size; }
};

template <int Bytes>
struct constant_size {
  __device__ static auto of(const job&) { return ww::constant_bytes<Bytes>{}; }
};

template <form Form, class Group, class... Arguments>
__device__ void start(bool enabled, const Group& group, Arguments&&... arguments) {
  if constexpr (Form == form::plain) ww::copy_async(group, arguments...);
  if constexpr (Form == form::skipping) ww::copy_async_if(enabled, group, arguments...);
  if constexpr (Form == form::zeroing) ww::copy_async_or_zero(enabled, group, arguments...);
}

/// A block for each job. Its threads read what others copied.
template <class Group, form Form, completion Completion, class Size, class... Options>
__global__ void copy_jobs(const job* jobs, const std::uint8_t* in, std::uint8_t* out, Options... options) {
  __shared__ alignas(16) std::uint8_t tile[room];
  __shared__ std::conditional_t<Completion == completion::atomic_barrier, ww::barrier<scope::block, nothing>,
                                ww::barrier<scope::block>>
      bar;
  const Group group;
  const job work = jobs[blockIdx.x];
  for (int i = group.rank(); i < room; i += group.size()) tile[room - 1 - i] = old_byte;
  ww::init(group, bar, group.size());
  const std::uint8_t* from = work.enabled ? in + work.from : nullptr;
  if constexpr (Completion == completion::batch) {
    start<Form>(work.enabled, group, tile + work.to, from, Size::of(work), options...);
    ww::commit_async();
    ww::wait_async<0>(group);
  } else {
    start<Form>(work.enabled, group, tile + work.to, from, Size::of(work), bar, options...);
    bar.arrive_and_wait();
  }
  for (int i = group.rank(); i < room; i += group.size()) out[blockIdx.x * room + i] = tile[i];
}

template <class Group, form Form, completion Completion, class Size = run_time_size, class... Options>
void expect_copies(dim3 threads, const std::vector<job>& jobs, Options... options) {
  const test::bytes source = test::random_bytes(room, 1);
  test::bytes expected(jobs.size() * room, old_byte);
  for (std::size_t i = 0; i < jobs.size(); ++i) {
    const job& work = jobs[i];
    if (work.enabled) std::copy_n(source.begin() + work.from, work.size, &expected[i * room + work.to]);
    if (!work.enabled && Form == form::zeroing) std::fill_n(&expected[i * room + work.to], work.size, 0);
  }
  const test::device_buffer<job> on_device(jobs);
  const test::device_buffer<std::uint8_t> in(source), out(expected.size());
  copy_jobs<Group, Form, Completion, Size>
      <<<jobs.size(), threads>>>(on_device.data(), in.data(), out.data(), options...);
  EXPECT_TRUE(test::same(out.read(), expected));
}

std::vector<job> jobs_of(int alignment, const std::vector<int>& sizes, bool some_disabled = false) {
  std::vector<job> jobs;
  for (const int to : {0, 1, 4, 8, 14}) {
    for (const int from : {0, 1, 2, 4, 8, 12}) {
      for (const int size : sizes) {
        if ((to | from) % alignment == 0) jobs.push_back({to, from, size, true});
        if ((to | from) % alignment == 0 && some_disabled) jobs.push_back({to, from, size, false});
      }
    }
  }
  return jobs;
}

const std::vector<int>& sizes() {
  static const std::vector<int> all{0, 1, 3, 4, 15, 16, 37, 1152, 1201};
  return all;
}

TEST(copy_async, any_size_and_alignment) {
  expect_copies<ww::warp, form::plain, completion::batch>(32, jobs_of(1, sizes()));
  expect_copies<ww::block<>, form::plain, completion::batch>(45, jobs_of(4, sizes()), ww::aligned<4>,
                                                             ww::l2::evict_first);
  expect_copies<ww::warp, form::plain, completion::batch>(32, jobs_of(2, sizes()), ww::aligned<2>);
}

TEST(copy_async, constant_sizes) {
  expect_copies<ww::warp, form::plain, completion::batch, constant_size<1152>>(
      32, jobs_of(16, {1152}), ww::aligned<16>, ww::l2::prefetch_128);
  expect_copies<ww::lanes<4>, form::plain, completion::batch, constant_size<1151>>(
      4, jobs_of(16, {1151}), ww::aligned<16>, ww::cache::all);
  expect_copies<ww::block<64>, form::zeroing, completion::batch, constant_size<30>>(
      64, jobs_of(8, {30}, true), ww::aligned<8>);
}

// cutlass#1716
TEST(copy_async, skips_or_zeroes) {
  expect_copies<ww::warp, form::skipping, completion::batch>(32, jobs_of(1, sizes(), true));
  expect_copies<ww::warp, form::zeroing, completion::native_barrier>(32, jobs_of(1, sizes(), true));
}

// cccl#6601
TEST(copy_async, on_a_barrier_by_any_group) {
  expect_copies<ww::thread, form::plain, completion::native_barrier>(1, jobs_of(4, {100}));
  expect_copies<ww::lanes<16>, form::plain, completion::native_barrier>(16, jobs_of(4, {100}));
  expect_copies<ww::block<>, form::plain, completion::native_barrier>({7, 9}, jobs_of(4, {1000}));
  expect_copies<ww::block<>, form::zeroing, completion::atomic_barrier>({7, 9}, jobs_of(4, {1000}, true));
}

__global__ void through_every_space(const int* in, int* out) {
  __shared__ int first[32], second[32];
  const auto tile = cooperative_groups::tiled_partition<32>(cooperative_groups::this_thread_block());
  const int* const sources[] = {in, first, second, out};
  int* const destinations[] = {first, second, out, out + 32};
  for (int i = 0; i < 4; ++i) {
    ww::copy_async(tile, destinations[i], sources[i], sizeof first, ww::space::any);
    ww::commit_async();
    ww::wait_async<0>(tile);
  }
}

TEST(copy_async, between_any_spaces) {
  const test::bytes source = test::random_bytes(128, 2);
  const test::device_buffer<std::uint8_t> in(source), out(256);
  through_every_space<<<1, 32>>>(reinterpret_cast<const int*>(in.data()), reinterpret_cast<int*>(out.data()));
  test::bytes expected = source;
  expected.insert(expected.end(), source.begin(), source.end());
  EXPECT_TRUE(test::same(out.read(), expected));
}

__global__ void drain(const int4* in, int* out, int batches) {
  __shared__ int4 tiles[20][32];
  const ww::warp group;
  for (int i = 0; i < batches; ++i) {
    ww::copy_async(group, tiles[i], in + 32 * i, ww::bytes<512>);
    ww::commit_async();
  }
  for (int i = 0; i < batches; ++i) {
    ww::wait_async(group, batches - 1 - i);
    out[32 * i + group.rank()] = tiles[i][group.rank() ^ 1].x;
  }
}

TEST(copy_async, waits_with_a_run_time_count) {
  std::vector<int4> source(640);
  std::vector<int> expected(640);
  for (int i = 0; i < 640; ++i) source[i ^ 1].x = expected[i] = i;
  const test::device_buffer<int4> in(source);
  const test::device_buffer<int> out(640);
  drain<<<1, 32>>>(in.data(), out.data(), 20);
  EXPECT_TRUE(test::same(out.read(), expected));
}

constexpr int tile_words = 64;

/// Reverses a row back and forth, so that each copy follows ordinary accesses on both of its sides.
template <class Group>
__global__ void bounce(int* row, int* log, int trips, int bytes) {
  __shared__ alignas(16) int tile[tile_words];
  __shared__ ww::barrier<scope::block> bar;
  const Group group;
  const int words = bytes / 4;
  ww::init(group, bar, group.size());
  for (int trip = 0; trip < trips; ++trip) {
    ww::load_bulk(group, tile, row, bytes, bar, ww::l2::evict_first);
    bar.arrive_and_wait();
    for (int i = group.rank(); i < words; i += group.size()) ++tile[words - 1 - i];
    ww::store_bulk(group, log + trip * words, tile, bytes, ww::l2::evict_last);
    ww::commit_bulk();
    ww::wait_bulk_read<0>(group);
    for (int i = group.rank(); i < words; i += group.size()) tile[i] = 0;
    ww::wait_bulk<0>(group);
    for (int i = group.rank(); i < words; i += group.size()) row[i] = log[trip * words + words - 1 - i];
    ww::sync(group);
  }
}

template <class Group>
void expect_bounces(int threads, int words) {
  std::vector<int> start(words), expected(words);
  for (int i = 0; i < words; ++i) std::tie(start[i], expected[words - 1 - i]) = std::pair(10 * i, 10 * i + 3);
  const test::device_buffer<int> row(start), log(3 * words);
  bounce<Group><<<1, threads>>>(row.data(), log.data(), 3, 4 * words);
  EXPECT_EQ(row.read(), expected);
}

TEST(bulk, loads_and_stores_are_ordered_with_ordinary_accesses) {
  expect_bounces<ww::thread>(1, 4);
  expect_bounces<ww::warp>(32, tile_words);
  expect_bounces<ww::block<96>>(96, 60);
  expect_bounces<ww::block<>>(45, 0);
}

}  // namespace
