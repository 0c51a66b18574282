#include <numeric>

#include <warpwise/float_formats.cuh>
#include <warpwise/tile.cuh>

#include "support/device_buffer.hpp"

namespace ww = warpwise;
using test::device_buffer;

namespace {

constexpr int item_size = 64, stream_threads = item_size + ww::warp_size;
using item = ww::tile<int, 1, item_size>;

enum class route { range, tile, pieces, own_copies };

struct stream_job {
  ww::tensor_map<const item> map;
  ww::stream_room<item> room;
  const int* values;
  int count;
  int at_once;
  route how;
  bool is_constant;
};

__global__ void count_up_after_trigger(int* values, int count) {
  ww::dependency_trigger();
  for (int i = threadIdx.x; i < count; i += blockDim.x) values[i] = i;
}

__device__ void feed_items(const stream_job& job, const ww::stream<item>& items) {
  if (job.how == route::tile) {
    auto feeder =
        items.feed_from(ww::maybe_constant<const ww::tensor_map<const item>*>(&job.map, job.is_constant));
    for (int i = 0; i < job.count; ++i) feeder.load({i, 0});
    return;
  }
  auto feeder = items.feed_from(ww::maybe_constant<const int*>(job.values, job.is_constant));
  for (int i = 0; i < job.count; ++i) {
    if (job.how == route::range) {
      feeder.load(i * item_size, item_size);
    } else if (job.how == route::pieces) {
      // Every fourth lane has a piece, from the last piece to the first.
      const int first = (7 - ww::lane_id() / 4) * 8;
      feeder.fill_in_bulk([&](item& stage, const int* values, ww::barrier<ww::scope::block>& full) {
        ww::load_bulk(ww::thread{}, &stage(0, first), values + i * item_size + first,
                      ww::lane_id() % 4 == 1 ? 32 : 0, full, ww::already_fenced);
      });
    } else {
      feeder.fill([&](item& stage, const int* values) {
        ww::copy_async(ww::warp{}, &stage, values + i * item_size, sizeof stage);
      });
    }
  }
}

__global__ void copy_through_stream(const __grid_constant__ stream_job job, int* out) {
  // The block has used the first stage's memory for something else.
  if (threadIdx.x < item_size) ww::store(&ww::shared_at<item>(job.room.offset)(0, threadIdx.x), -1);
  ww::stream<item> items(ww::block<stream_threads>{}, job.room, 2);
  if (threadIdx.x >= item_size) return feed_items(job, items);
  ww::dependency_wait(out);
  for (int first = 0; first < job.count; first += job.at_once) {
    const int count = min(job.at_once, job.count - first);
    if (count == 1) {
      items.take([&](const item& stage) { out[first * item_size + threadIdx.x] = stage(0, threadIdx.x); });
      continue;
    }
    items.take(count, [&](auto stage) {
      for (int i = 0; i < count; ++i) {
        const int own = (i + threadIdx.x) % count;
        out[(first + own) * item_size + threadIdx.x] = stage(own == count - 1 ? 99 : own)(0, threadIdx.x);
      }
    });
  }
}

void expect_streamed(route how, bool is_constant, int count, int stages, int in_flight, int at_once,
                     int eager = 0) {
  std::vector<int> expected(11 * item_size);
  std::iota(expected.begin(), expected.end(), 0);
  const device_buffer<int> constant_values(expected), written_values(expected.size()), out(count * item_size);
  stream_job job{ww::tensor_map<const item>(),
                 {stages, in_flight, 256, eager},
                 (is_constant ? constant_values : written_values).data(),
                 count,
                 at_once,
                 how,
                 is_constant};
  test::check(ww::make_tensor_map(job.map, ww::matrix{job.values, 11, item_size}));
  count_up_after_trigger<<<1, 32>>>(written_values.data(), 11 * item_size);
  test::check(ww::launch({1, stream_threads, static_cast<std::size_t>(job.room.end()), nullptr, true},
                         copy_through_stream, job, out.data()));
  expected.resize(count * item_size);
  EXPECT_TRUE(test::same(out.read(), expected))
      << count << " items, " << stages << " stages, " << at_once << " at once";
}

TEST(stream, gives_its_items_in_order_and_waits_unless_they_are_constant) {
  for (const route how : {route::range, route::tile, route::pieces, route::own_copies}) {
    for (const bool is_constant : {false, true}) {
      expect_streamed(how, is_constant, 0, 2, 2, 1);
      expect_streamed(how, is_constant, 4, 1, 1, 1);
      expect_streamed(how, is_constant, 11, 3, 1, 3);
      expect_streamed(how, is_constant, 11, 5, 2, 2);
      expect_streamed(how, is_constant, 11, 4, 1, 2, is_constant ? 3 : 4);
    }
  }
}

/// The last two warps feed. The first takes nothing until they have found the stream full.
__global__ void feed_in_turns(ww::stream_room<item> room, const int* values, int count, int* out,
                              int* items_until_full) {
  constexpr int threads = 3 * ww::warp_size;
  ww::stream<item> items(ww::block<threads>{}, room, 1);
  const ww::warps<3> all(0, ww::barrier_id<1>);
  if (ww::warp_id() == 0) {
    ww::sync(all);
    for (int i = 0; i < count; ++i) {
      items.take([&](const item& stage) {
        for (int j = ww::lane_id(); j < item_size; j += ww::warp_size) out[i * item_size + j] = stage(0, j);
      });
    }
    return;
  }
  auto feeder = items.feed_from<2>(values, ww::warp_id() - 1);
  int i = 0;
  for (; !feeder.is_full(); ++i) feeder.load(i * item_size, item_size);
  if (ww::lane_id() == 0) items_until_full[ww::warp_id() - 1] = i;
  ww::sync(all);
  for (; i < count; ++i) feeder.load(i * item_size, item_size);
}

TEST(stream, may_have_two_feeders_that_take_turns) {
  constexpr int count = 15;
  std::vector<int> expected(count * item_size);
  std::iota(expected.begin(), expected.end(), 0);
  for (const int eager : {0, 4}) {
    const device_buffer<int> values(expected), out(expected.size()), items_until_full(2);
    const ww::stream_room<item> room{6, 2, 0, eager, 300};
    feed_in_turns<<<1, 3 * ww::warp_size, room.end()>>>(room, values.data(), count, out.data(),
                                                        items_until_full.data());
    EXPECT_TRUE(test::same(out.read(), expected));
    EXPECT_TRUE(test::same(items_until_full.read(), std::vector{5, 6}));
  }
}

TEST(stream, takes_the_stages_that_fit) {
  using stage = ww::swizzled_tile<float, 64, 32>;
  constexpr auto room = ww::stream_room<stage>::between(100, 1024 + 5 * (8192 + 16));
  EXPECT_EQ((std::vector{room.offset, room.stages, room.in_flight, room.end()}),
            (std::vector{1024, 5, 4, 1024 + 5 * (8192 + 16)}));
  EXPECT_EQ(ww::stream_room<stage>::between(100, 1024 + 8192).stages, 0);
}

template <class T>
__global__ void multiply_matrices(float* sums, const float* a, const float* b) {
  const int g = ww::lane_id() / 4, t = ww::lane_id() % 4;
  const auto quarter = [&](const float* row) { return ww::convert<T>(ww::load_vec<8>(row + 8 * t)); };
  ww::vec<float, 4> own{1000, 1000, 1000, 1000};
  ww::multiply_add(ww::warp{}, own, quarter(a + 32 * g), quarter(a + 32 * (g + 8)), quarter(b + 32 * g));
  for (int i = 0; i < 4; ++i) sums[(g + i / 2 * 8) * 8 + 2 * t + i % 2] = own[i];
}

TEST(multiply_add, gives_the_product_of_small_integers_exactly) {
  const auto small_integers = [](int count) {
    const test::bytes random = test::random_bytes(count, count);
    std::vector<float> values(count);
    std::transform(random.begin(), random.end(), values.begin(),
                   [](int each) { return static_cast<float>(each - 128); });
    return values;
  };
  const std::vector<float> a = small_integers(16 * 32), b = small_integers(8 * 32);
  std::vector<float> expected(16 * 8);
  for (int i = 0; i < 16 * 8; ++i)
    expected[i] = std::inner_product(&a[i / 8 * 32], &a[i / 8 * 32] + 32, &b[i % 8 * 32], 1000.0F);
  const device_buffer<float> rows(a), columns(b);
  for (const auto kernel : {multiply_matrices<__half>, multiply_matrices<__nv_bfloat16>}) {
    const device_buffer<float> sums(16 * 8);
    kernel<<<1, 32>>>(sums.data(), rows.data(), columns.data());
    EXPECT_TRUE(test::same(sums.read(), expected));
  }
}

}  // namespace
