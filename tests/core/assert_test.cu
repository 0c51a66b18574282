#define WARPWISE_DEBUG
#define WARPWISE_DEBUG_TIMEOUT_NS 50'000'000

#include <cstdio>
#include <cstdlib>

#include <unistd.h>

#include <warpwise/rowwise.cuh>
#include <warpwise/warpwise.cuh>

#include "support/device_buffer.hpp"

namespace ww = warpwise;

namespace {

enum class mistake {
  none,
  misaligned_load,
  misaligned_copy,
  shared_as_global,
  global_as_shared,
  negative_size,
  partial_fill,
  partial_prefetch,
  shared_offset_misaligned,
  shared_offset_too_far,
  wrong_block_size,
  short_warp,
  outside_mask,
  outside_warps,
  too_many_warps,
  barrier_16,
  absent_rank,
  empty_barrier,
  endless_flag_wait,
  endless_barrier_wait,
  too_few_rows,
};

constexpr int threads = 72;
constexpr int shared_bytes = 64;

/// Without a mistake, every call is at the edge of what is allowed.
__global__ void make(mistake chosen, float* global) {
  const auto is = [=](mistake each) { return chosen == each; };
  const int rank = ww::block<>{}.rank();
  float* shared = &ww::shared_at<float>(is(mistake::shared_offset_misaligned) ? 2 : 0);
  if (rank == 0) {
    ww::shared_at<float>(is(mistake::shared_offset_too_far) ? shared_bytes : shared_bytes - 4) = 1;
    ww::store(is(mistake::global_as_shared) ? global : shared, 1, ww::space::shared);
    ww::store(global, ww::load_vec<4>(global + (is(mistake::misaligned_load) ? 5 : 4)));
    ww::store(is(mistake::shared_as_global) ? shared : global, 1, ww::cache::streaming);
    ww::store_if(false, shared + 1, ww::load_vec_or<4>(false, global + 1, 0, ww::space::shared),
                 ww::space::global);
    ww::copy(ww::thread{}, global, global + (is(mistake::misaligned_copy) ? 6 : 4), 7, ww::aligned<16>);
    ww::copy(ww::thread{}, global, global + 4, is(mistake::negative_size) ? -1 : 0);
    ww::fill(ww::thread{}, global, 0, is(mistake::partial_fill) ? 6 : 8);
    ww::prefetch_bulk(global, is(mistake::partial_prefetch) ? 24 : 32);
  }
  if (rank == 1) {
    __shared__ ww::barrier<ww::scope::block> bar;
    ww::shuffle(ww::lanes<1>{}, rank, is(mistake::absent_rank) ? 1 : 0);
    bar.init(is(mistake::empty_barrier) ? 0 : is(mistake::endless_barrier_wait) ? 2 : 1);
    bar.arrive_and_wait();
    ww::wait_until(
        global + 15, [&](float) { return !is(mistake::endless_flag_wait); }, ww::acquire<ww::scope::device>);
  }
  if (is(mistake::wrong_block_size)) ww::sync(ww::block<64>{});
  ww::sync(ww::block<threads>{});
  ww::sync(ww::lanes<8>{});
  if (rank < 64 || is(mistake::short_warp)) ww::sync(ww::warp{});
  if (rank < (is(mistake::outside_mask) ? 3 : 2)) ww::sync(ww::masked_lanes{0b11});
  if (rank < 64) {
    ww::sync(ww::warps<>{is(mistake::outside_warps) ? 1 : 0,
                         is(mistake::too_many_warps) ? 3 : 2 - is(mistake::outside_warps),
                         is(mistake::barrier_16) ? 16 : 15});
  }
}

struct formula {
  ww::matrix<float> values;

  template <class Row>
  __device__ void operator()(Row row) const {
    row.store(values, row.load(values));
  }
};

/// Exits with 1 if the kernel stopped. Its message goes where a death test looks.
[[noreturn]] void run(mistake chosen) {
  dup2(STDERR_FILENO, STDOUT_FILENO);
  const test::device_buffer<float> memory(16);
  make<<<1, dim3(threads / 2, 2), shared_bytes>>>(chosen, memory.data());
  test::check(cudaGetLastError());
  const ww::row_shape<float, 4> shape(chosen == mistake::too_few_rows ? 2 : 1, 4);
  const bool stopped =
      cudaDeviceSynchronize() != cudaSuccess ||
      !ww::for_each_row(shape.and_no_other(), nullptr, formula{{memory.data(), 1, 4}}).ok() ||
      cudaDeviceSynchronize() != cudaSuccess;
  std::fflush(stdout);
  std::exit(stopped ? 1 : 0);
}

void expect_stop(mistake chosen, const char* message) {
  EXPECT_EXIT(run(chosen), testing::ExitedWithCode(1), message);
}

TEST(assertions, accept_right_code) { EXPECT_EXIT(run(mistake::none), testing::ExitedWithCode(0), "^$"); }

TEST(assertions, check_alignment) {
  expect_stop(mistake::misaligned_load,
              R"(block \(0,0,0\) thread \(0,0,0\): address 0x\w+4 is not aligned to 16)");
  expect_stop(mistake::misaligned_copy, "is not aligned to 16 bytes");
  expect_stop(mistake::shared_offset_misaligned, "offset 2 is not aligned to 4 bytes");
}

TEST(assertions, check_address_spaces) {
  expect_stop(mistake::shared_as_global, "is not in global memory");
  expect_stop(mistake::global_as_shared, "is not in shared memory");
}

TEST(assertions, check_sizes) {
  expect_stop(mistake::negative_size, "a size of -1 bytes is negative");
  expect_stop(mistake::partial_fill, "cannot fill 6 bytes with values of 4 bytes");
  expect_stop(mistake::partial_prefetch, "24 bytes is no multiple of 16");
  expect_stop(mistake::shared_offset_too_far, "needs 4 bytes at offset 64, but the launch has 64");
}

TEST(assertions, end_a_wait_that_lasts_too_long) {
  expect_stop(mistake::endless_flag_wait, R"(gave up waiting on the flag at 0x\w+, which holds 0xa5a5a5a5)");
  expect_stop(mistake::endless_barrier_wait,
              R"(gave up waiting on the barrier at 0x\w+ for the phase named)");
}

TEST(assertions, check_formulas) {
  expect_stop(mistake::too_few_rows, "after and_no_other, a matrix has only 1 rows");
}

TEST(assertions, check_groups) {
  expect_stop(mistake::absent_rank, "a group of 1 threads has no rank or distance 1");
  expect_stop(mistake::empty_barrier, "a barrier cannot count 0 arrivals");
  expect_stop(mistake::wrong_block_size, "block<64> in a launch of 72 threads");
  expect_stop(mistake::short_warp, "last warp has only 8");
  expect_stop(mistake::outside_mask, "lane 2 is not in its masked_lanes");
  expect_stop(mistake::outside_warps, "not in its group of threads 32 to 63");
  expect_stop(mistake::too_many_warps, "threads 0 to 95, but the block has only 72");
  expect_stop(mistake::barrier_16, "barrier id 16 is not from 1 to 15");
}

}  // namespace
