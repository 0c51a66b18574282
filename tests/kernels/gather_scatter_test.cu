#include <algorithm>
#include <cstdint>
#include <limits>
#include <numeric>
#include <random>
#include <string>
#include <vector>

#include <warpwise/kernels/gather_scatter.cuh>

#include "kernels/overlap.hpp"
#include "support/device_buffer.hpp"

namespace ww = warpwise;
using std::int64_t;
using std::uint8_t;

namespace {

/// Where rows lie in one buffer. Second parts, if any, follow all the first parts.
struct layout {
  int first_bytes;
  int second_bytes = 0;
  int gap = 0;
  int base = 0;

  int row_bytes() const { return first_bytes + second_bytes; }
  int64_t size(int64_t count) const { return base + count * (row_bytes() + 2 * gap); }

  int64_t offset(int64_t count, int64_t row, int column) const {
    if (column < first_bytes) return base + row * (first_bytes + gap) + column;
    return base + count * (first_bytes + gap) + row * (second_bytes + gap) + column - first_bytes;
  }

  ww::split_rows in(uint8_t* buffer, int64_t count) const {
    return {{buffer + base, count, first_bytes, first_bytes + gap},
            {buffer + offset(count, 0, first_bytes), count, second_bytes, second_bytes + gap}};
  }
};

template <class Index>
void expect_both_ways(layout dense, layout pool, int64_t pool_rows, const std::vector<Index>& indices,
                      int64_t padding = -1) {
  SCOPED_TRACE(std::to_string(dense.row_bytes()) + "-byte rows, base " + std::to_string(pool.base));
  const auto count = static_cast<int64_t>(indices.size());
  const test::bytes dense_before = test::random_bytes(dense.size(count), 1);
  const test::bytes pool_before = test::random_bytes(pool.size(pool_rows), 2);
  test::bytes gathered = dense_before;
  test::bytes scattered = pool_before;
  for (int64_t row = 0; row < count; ++row) {
    if (indices[row] == static_cast<Index>(padding)) continue;
    const auto slot = static_cast<int64_t>(indices[row]);
    const bool in_pool = slot >= 0 && slot < pool_rows;
    for (int column = 0; column < dense.row_bytes(); ++column) {
      const int64_t in_dense = dense.offset(count, row, column);
      gathered[in_dense] = in_pool ? pool_before[pool.offset(pool_rows, slot, column)] : 0;
      if (in_pool) scattered[pool.offset(pool_rows, slot, column)] = dense_before[in_dense];
    }
  }

  ww::gather_scatter_options options;
  options.padding_index = padding;
  const test::device_buffer<Index> list(indices);
  for (const bool gather : {true, false}) {
    const test::device_buffer<uint8_t> dense_memory(dense_before);
    const test::device_buffer<uint8_t> pool_memory(pool_before);
    const ww::split_rows dense_rows = dense.in(dense_memory.data(), count);
    const ww::split_rows cache = pool.in(pool_memory.data(), pool_rows);
    test::check(gather ? ww::gather_rows(dense_rows, cache, list.data(), count, nullptr, options)
                       : ww::scatter_rows(cache, dense_rows, list.data(), count, nullptr, options));
    EXPECT_TRUE(test::same(dense_memory.read(), gather ? gathered : dense_before)) << "gather: " << gather;
    EXPECT_TRUE(test::same(pool_memory.read(), gather ? pool_before : scattered)) << "gather: " << gather;
  }
}

template <class Index = int>
std::vector<Index> distinct_slots(int count, int pool_rows) {
  std::vector<Index> slots(pool_rows);
  std::iota(slots.begin(), slots.end(), 0);
  std::shuffle(slots.begin(), slots.end(), std::mt19937(count));
  slots.resize(count);
  return slots;
}

TEST(gather_scatter, any_row_size) {
  for (const int bytes : {1, 2, 3, 4, 8, 16, 24, 132, 575, 576, 584, 1152, 4096, 4097, 14336}) {
    expect_both_ways({bytes}, {bytes}, 50, distinct_slots(37, 50));
  }
  expect_both_ways({1}, {1}, 5000, distinct_slots<int64_t>(4097, 5000));
}

TEST(gather_scatter, strides_and_bases_of_any_alignment) {
  for (const int shift : {1, 2, 4, 8, 16}) {
    expect_both_ways({576, 0, shift}, {576}, 20, distinct_slots(9, 20));
    expect_both_ways({576}, {576, 0, shift}, 20, distinct_slots<int64_t>(9, 20));
    expect_both_ways({576, 0, 0, shift}, {576}, 20, distinct_slots(9, 20));
    expect_both_ways({576}, {576, 0, 0, shift}, 20, distinct_slots(1, 20));
  }
}

// With an odd stride on both sides, these slots pair each alignment of the source with each of the destination.
TEST(gather_scatter, long_rows_at_every_pair_of_alignments) {
  std::vector<int> slots(256);
  for (int row = 0; row < 256; ++row) slots[row] = row % 16 * 16 + row / 16;
  for (const int bytes : {128, 143, 543, 1023, 1024, 1025, 1055, 2049}) {
    const layout odd_stride{bytes, 0, 1 - bytes % 2};
    expect_both_ways(odd_stride, odd_stride, 256, slots);
  }
}

__global__ void write_gaps(uint8_t* rows, int row_bytes, int stride) {
  rows[blockIdx.x * stride + row_bytes + threadIdx.x] = 0;
}

// warpwise-check reports a race if a wide load reaches past either end of a row.
TEST(gather_scatter, the_bytes_between_rows_may_be_written_meanwhile) {
  constexpr int count = 48, bytes = 575, gap = 2;
  const std::vector<int> slots = distinct_slots(count, count);
  const test::bytes rows = test::random_bytes(count * (bytes + gap), 7);
  const test::device_buffer<int> indices(slots);
  const test::device_buffer<uint8_t> in(rows), out(count * bytes);
  cudaStream_t streams[2] = {};
  for (cudaStream_t& each : streams) test::check(cudaStreamCreate(&each));
  write_gaps<<<count, gap, 0, streams[0]>>>(in.data(), bytes, bytes + gap);
  test::check(ww::gather_rows(ww::rows{out.data(), count, bytes},
                              ww::rows{in.data(), count, bytes, bytes + gap}, indices.data(), count,
                              streams[1]));
  test::bytes expected(count * bytes);
  for (int row = 0; row < count; ++row)
    std::copy_n(&rows[slots[row] * (bytes + gap)], bytes, &expected[row * bytes]);
  EXPECT_TRUE(test::same(out.read(), expected));
  for (cudaStream_t each : streams) test::check(cudaStreamDestroy(each));
}

TEST(gather_scatter, rows_in_two_parts_on_either_side) {
  for (const layout split :
       {layout{1024, 128}, layout{512, 64}, layout{512, 64, 32}, layout{13, 3}, layout{0, 64},
        layout{1025, 1}, layout{3, 2050}, layout{576, 8}, layout{0, 575}}) {
    const layout whole{split.row_bytes()};
    expect_both_ways(split, whole, 40, distinct_slots(33, 40));
    expect_both_ways(whole, split, 40, distinct_slots<int64_t>(33, 40));
    expect_both_ways(split, split, 40, distinct_slots(33, 40));
  }
}

TEST(gather_scatter, more_rows_than_the_prefetch_runs_ahead) {
  std::vector<int> slots = distinct_slots(5500, 5600);
  slots[5000] = -1;
  slots[5001] = std::numeric_limits<int>::max();
  expect_both_ways({1024, 128}, {1152}, 5600, slots);
  expect_both_ways({1152}, {1024, 128}, 5600, slots);
  expect_both_ways<int>({25 << 17}, {25 << 17}, 2, {1});
}

TEST(gather_scatter, padding_is_skipped_and_bad_indices_stay_inside) {
  constexpr int64_t huge = std::numeric_limits<int64_t>::max();
  for (const layout rows : {layout{576}, layout{575}, layout{7}}) {
    expect_both_ways<int>(rows, rows, 4, {3, -1, 0, -1, 4, -2, std::numeric_limits<int>::min()});
    expect_both_ways<int64_t>(rows, rows, 4, {3, -1, 0, 4, huge, -huge - 1, (int64_t{1} << 32) + 1});
    expect_both_ways<int>(rows, rows, 4, {3, 0, -1, 0, 1}, 0);
    expect_both_ways<unsigned>(rows, rows, 4, {3, 0xffffffff, 0x80000000, 2});
    expect_both_ways<int>(rows, rows, 0, {0, -1});
  }
}

TEST(gather_scatter, pools_past_4_gib_with_32_bit_indices) {
  constexpr int64_t bytes = 1152;
  constexpr int64_t pool_rows = (int64_t{1} << 32) / bytes + 2;
  uint8_t* memory = nullptr;
  test::check(cudaMalloc(&memory, pool_rows * bytes));
  test::check(cudaMemset(memory, 0, 2 * bytes));
  const std::vector<int> slots{(1U << 31) / bytes + 1, pool_rows - 2, pool_rows - 1};
  const test::bytes input = test::random_bytes(3 * bytes, 3);
  const test::device_buffer<int> indices(slots);
  const test::device_buffer<uint8_t> in(input);
  const test::device_buffer<uint8_t> out(input.size());
  const ww::rows pool{memory, pool_rows, bytes};
  test::check(ww::scatter_rows(pool, ww::const_rows{in.data(), 3, bytes}, indices.data(), 3, nullptr));
  test::check(ww::gather_rows(ww::rows{out.data(), 3, bytes}, pool, indices.data(), 3, nullptr));
  EXPECT_TRUE(test::same(out.read(), input));

  test::bytes stored(input.size());
  for (int i = 0; i < 3; ++i) {
    test::check(cudaMemcpy(&stored[i * bytes], memory + slots[i] * bytes, bytes, cudaMemcpyDeviceToHost));
  }
  EXPECT_TRUE(test::same(stored, input));
  test::bytes start(2 * bytes);
  test::check(cudaMemcpy(start.data(), memory, start.size(), cudaMemcpyDeviceToHost));
  EXPECT_TRUE(test::same(start, test::bytes(start.size(), 0))) << "an offset wrapped round";
  test::check(cudaFree(memory));
}

TEST(gather_scatter, a_captured_chain_replays_with_each_launch_seeing_the_last) {
  constexpr int count = 64;
  constexpr int bytes = 576;
  const std::vector<int> slots = distinct_slots(count, count);
  test::bytes expected = test::random_bytes(count * bytes, 4);
  const test::device_buffer<int> indices(slots);
  const test::device_buffer<uint8_t> a(expected);
  const test::device_buffer<uint8_t> b(expected.size());
  const ww::rows rows[] = {{a.data(), count, bytes}, {b.data(), count, bytes}};

  cudaStream_t stream = nullptr;
  cudaGraph_t graph = nullptr;
  cudaGraphExec_t replay = nullptr;
  test::check(cudaStreamCreate(&stream));
  test::check(cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal));
  for (int i = 0; i < 4; ++i)
    test::check(ww::gather_rows(rows[1 - i % 2], rows[i % 2], indices.data(), count, stream));
  test::check(cudaStreamEndCapture(stream, &graph));
  EXPECT_TRUE(test::same(a.read(), expected)) << "capture must not run anything";
  test::check(cudaGraphInstantiate(&replay, graph, 0));
  for (int i = 0; i < 3; ++i) test::check(cudaGraphLaunch(replay, stream));

  for (int i = 0; i < 12; ++i) {
    const test::bytes before = expected;
    for (int row = 0; row < count; ++row)
      std::copy_n(&before[slots[row] * bytes], bytes, &expected[row * bytes]);
  }
  EXPECT_TRUE(test::same(a.read(), expected));
  test::check(cudaGraphExecDestroy(replay));
  test::check(cudaGraphDestroy(graph));
  test::check(cudaStreamDestroy(stream));
}

__global__ void reverse_after_trigger(int* indices) {
  ww::dependency_trigger();
  indices[threadIdx.x] = static_cast<int>(blockDim.x - 1 - threadIdx.x);
}

// The gather looks at its indices before they are written, but only to prefetch.
TEST(gather_scatter, indices_may_come_from_the_kernel_that_is_finishing) {
  constexpr int count = 64, bytes = 576;
  const test::bytes rows = test::random_bytes(count * bytes, 6);
  const test::device_buffer<uint8_t> in(rows), out(rows.size());
  const test::device_buffer<int> indices(count);
  reverse_after_trigger<<<1, count>>>(indices.data());
  test::check(ww::gather_rows(ww::rows{out.data(), count, bytes}, ww::rows{in.data(), count, bytes},
                              indices.data(), count, nullptr));
  test::bytes expected(rows.size());
  for (int row = 0; row < count; ++row)
    std::copy_n(&rows[(count - 1 - row) * bytes], bytes, &expected[row * bytes]);
  EXPECT_TRUE(test::same(out.read(), expected));
}

/// A block for each row, which holds the pattern of its slot. With `wrong`, it counts the bytes that do not.
__global__ void pattern(uint8_t* rows, int bytes, int first_column, const int* slots, bool in_pool,
                        int* wrong) {
  const unsigned slot = slots[blockIdx.x];
  rows += int64_t{in_pool ? slot : blockIdx.x} * bytes;
  for (unsigned i = threadIdx.x; i < static_cast<unsigned>(bytes); i += blockDim.x) {
    const auto expected = static_cast<uint8_t>((slot * 0x85ebca6b + (first_column + i) * 0x9e3779b1) >> 24);
    if (wrong == nullptr)
      rows[i] = expected;
    else if (rows[i] != expected)
      atomicAdd(wrong, 1);
  }
}

/// Checked on the device, where that is quick.
void expect_round_trip(int count, int bytes) {
  const int head = bytes - 6;
  const test::device_buffer<int> slots(distinct_slots(count, count + 1)), wrong(std::vector{0});
  const test::device_buffer<uint8_t> from(int64_t{count + 1} * bytes), to(int64_t{count + 1} * bytes);
  const test::device_buffer<uint8_t> heads(int64_t{count} * head), tails(count * 6);
  const ww::split_rows dense{{heads.data(), count, head}, {tails.data(), count, 6}};
  pattern<<<count, 128>>>(from.data(), bytes, 0, slots.data(), true, nullptr);
  test::check(ww::gather_rows(dense, ww::rows{from.data(), count + 1, bytes}, slots.data(), count, nullptr));
  pattern<<<count, 128>>>(heads.data(), head, 0, slots.data(), false, wrong.data());
  pattern<<<count, 128>>>(tails.data(), 6, head, slots.data(), false, wrong.data());
  test::check(ww::scatter_rows(ww::rows{to.data(), count + 1, bytes}, dense, slots.data(), count, nullptr));
  pattern<<<count, 128>>>(to.data(), bytes, 0, slots.data(), true, wrong.data());
  EXPECT_EQ(wrong.read()[0], 0);
  tails.read();
}

// One-byte pieces, so that 1 GiB already takes two launches.
TEST(gather_scatter_soak, more_pieces_than_one_launch_counts) { expect_round_trip((1 << 30) / 127 + 2, 127); }

TEST(gather_scatter_soak, unaligned_rows_past_4_gib) { expect_round_trip(1026, (1 << 22) + 1); }

TEST(divisor, is_exact_below_2_to_the_31) {
  constexpr std::uint32_t largest = 0x7fffffff;
  for (const std::uint32_t value : {1U, 2U, 3U, 7U, 36U, 72U, 641U, 65537U, (1U << 30) - 1, 1U << 30}) {
    const std::uint32_t last_multiple = largest / value * value;
    for (const std::uint32_t n : {0U, value - 1, value, last_multiple - 1, last_multiple, largest}) {
      EXPECT_EQ(ww::divisor(value).divide(n), n / value) << n << " / " << value;
    }
  }
}

TEST(gather_scatter, nothing_to_move_is_success) {
  const int* none = nullptr;
  EXPECT_TRUE(ww::gather_rows(ww::rows{nullptr, 0, 64}, ww::rows{nullptr, 0, 64}, none, 0, nullptr).ok());
  expect_both_ways<int>({0}, {0}, 4, {1, 2});
}

TEST(gather_scatter, bad_arguments_are_named_and_write_nothing) {
  const test::device_buffer<int> indices(std::vector<int>{0, 1});
  const test::device_buffer<uint8_t> in(test::random_bytes(256, 5));
  const test::device_buffer<uint8_t> out(256);
  uint8_t* const from = in.data();
  uint8_t* const to = out.data();
  const auto refuses = [&](const char* reason, const ww::split_rows& written, const ww::split_rows& read,
                           const int* list, int64_t count = 2) {
    for (const ww::status result : {ww::gather_rows(written, read, list, count, nullptr),
                                    ww::scatter_rows(written, read, list, count, nullptr)}) {
      EXPECT_EQ(result.code(), cudaErrorInvalidValue) << reason;
      EXPECT_NE(std::string(result.message()).find(reason), std::string::npos) << result.message();
    }
  };
  const int* list = indices.data();
  const ww::rows good_to{to, 2, 64};
  const ww::rows good_from{from, 2, 64};
  refuses("rows is null", ww::rows{nullptr, 2, 64}, good_from, list);
  refuses("rows is null", good_to, {{from, 2, 48}, {nullptr, 2, 16}}, list);
  refuses("indices is null", good_to, good_from, nullptr);
  refuses("not aligned", good_to, good_from, reinterpret_cast<const int*>(from + 2));
  refuses("differ in size", good_to, ww::rows{from, 2, 32}, list);
  refuses("number of indices", good_to, good_from, list, 1);
  refuses("number of indices", good_to, good_from, list, -2);
  refuses("negative", ww::rows{to, -2, 64}, good_from, list);
  refuses("negative", good_to, ww::rows{from, 2, 64, -64}, list);
  refuses("overlap", ww::rows{to, 2, 64, 32}, good_from, list);
  refuses("different row counts", {{to, 2, 48}, {to + 128, 3, 16}}, good_from, list);
  refuses("split at different", {{to, 2, 48}, {to + 128, 2, 16}}, {{from, 2, 32}, {from + 128, 2, 32}}, list);
  refuses("address space", good_to, ww::rows{from, 2, 64, int64_t{1} << 62}, list);
  refuses("longer than 1 GiB", ww::rows{to, 2, (1 << 30) + 1}, ww::rows{from, 2, (1 << 30) + 1}, list);
  EXPECT_TRUE(test::same(out.read(), test::bytes(256, test::untouched)));
}

TEST(gather_rows, refuses_overlapping_arguments) {
  test::expect_overlaps_refused(
      {test::written(64), test::written(32), test::only_read(128), test::only_read(64), test::only_read(16)},
      [](const test::places& at) {
        return ww::gather_rows({{at[0], 4, 16}, {at[1], 4, 8}}, {{at[2], 8, 16}, {at[3], 8, 8}},
                               static_cast<const int*>(at[4]), 4, nullptr);
      });
}

TEST(scatter_rows, refuses_overlapping_arguments) {
  test::expect_overlaps_refused(
      {test::written(128), test::written(64), test::only_read(64), test::only_read(32), test::only_read(16)},
      [](const test::places& at) {
        return ww::scatter_rows({{at[0], 8, 16}, {at[1], 8, 8}}, {{at[2], 4, 16}, {at[3], 4, 8}},
                                static_cast<const int*>(at[4]), 4, nullptr);
      });
}

TEST(gather_rows, and_scatter_rows_refuse_to_work_in_place) {
  const test::device_buffer<float> memory(8);
  const test::device_buffer<int> indices(std::vector<int>{1, 0});
  const ww::rows all{memory.data(), 2, 16};
  EXPECT_TRUE(test::refused(ww::gather_rows(all, all, indices.data(), 2, nullptr), "overlap the pool"));
  EXPECT_TRUE(test::refused(ww::scatter_rows(all, all, indices.data(), 2, nullptr), "overlap the pool"));
}

}  // namespace
