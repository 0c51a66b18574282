#include <numeric>

#include <warpwise/host.cuh>
#include <warpwise/warpwise.cuh>

#include "support/device_buffer.hpp"

namespace ww = warpwise;

namespace {

constexpr int words = 64;
/// The items repeat with this period, so that a long run needs little memory.
constexpr int period = 13;
using tile = ww::vec<unsigned, words>;

/// Depends on the order of the items.
__host__ __device__ unsigned fold(unsigned digest, unsigned word) { return digest * 31 + word; }

__device__ const unsigned* words_of(const tile& stage) { return stage.data(); }
__device__ const unsigned* words_of(const unsigned* stage) { return stage; }
__device__ unsigned* words_of(tile& stage) { return stage.data(); }
__device__ unsigned* words_of(unsigned* stage) { return stage; }

template <class Group, class Ring>
__device__ void digest_through(const Group& team, Ring&& stages, const unsigned* in, unsigned* out,
                               int count) {
  const ww::block<words> all;
  unsigned digest = 0;
  // Twice, since the ring must be free again afterwards.
  for (int pass = 0; pass < 2; ++pass) {
    ww::pipelined(
        team, stages, count,
        [&](int i, auto&& stage) {
          ww::copy_async(team, words_of(stage), in + i % period * words, ww::bytes<sizeof(tile)>,
                         ww::aligned<16>);
        },
        [&](int, const auto& stage) { digest = fold(digest, words_of(stage)[words - 1 - all.rank()]); });
  }
  out[blockIdx.x * words + all.rank()] = digest;
}

template <int Stages>
__global__ void with_ring(const unsigned* in, unsigned* out, int count) {
  __shared__ ww::ring<tile, Stages> stages;
  digest_through(ww::block<words>{}, stages, in, out, count);
}

template <int Stages>
__global__ void with_ring_for_each_warp(const unsigned* in, unsigned* out, int count) {
  __shared__ ww::ring<tile, Stages> stages[words / ww::warp_size];
  digest_through(ww::warp{}, stages[ww::warp_id()], in, out, count);
}

__global__ void with_dynamic_ring(const unsigned* in, unsigned* out, int count) {
  digest_through(ww::block<words>{}, ww::dynamic_ring<unsigned, 3>(&ww::shared_at<char>(), sizeof(tile)), in,
                 out, count);
}

/// Warp 0 produces, in each of three ways in turn; the other two consume. DeepEP#621.
template <class Pipeline>
__device__ void digest_between_warps(Pipeline& pipe, unsigned* bytes, unsigned* in, unsigned* out,
                                     int count) {
  const ww::block<words + 32> all;
  unsigned digest = 0;
  for (int pass = 0; pass < 2; ++pass) {
    // Both the stages' bytes and the source have had ordinary writes.
    if (all.rank() >= 32) bytes[all.rank() - 32] = 0;
    if (all.rank() >= 32 && gridDim.x == 1) static_cast<volatile unsigned*>(in)[all.rank() - 32] += 0;
    ww::init(all, pipe, 32, words);
    if (ww::warp_id() == 0) {
      auto producer = pipe.producer(ww::warp{});
      for (int i = 0; i < count; ++i) {
        const auto stage = producer.acquire();
        unsigned* to = words_of(stage.get());
        const unsigned* from = in + i % period * words;
        if (i % 5 < 3) stage.load_bulk(to, from, ww::bytes<sizeof(tile)>);
        if (i % 5 == 3) stage.copy_async(to, from, sizeof(tile), ww::aligned<16>);
        if (i % 5 == 4) ww::copy(ww::warp{}, to, from, sizeof(tile));
      }
    } else {
      auto consumer = pipe.consumer();
      for (int i = 0; i < count; ++i)
        digest = fold(digest, words_of(consumer.acquire().get())[words + 31 - all.rank()]);
    }
    ww::invalidate(all, pipe);
    // With one stage, this byte was a barrier.
    if (all.rank() == 33) reinterpret_cast<volatile char*>(bytes)[sizeof(tile)] = 0;
    __syncthreads();
  }
  if (all.rank() >= 32) out[blockIdx.x * words + all.rank() - 32] = digest;
}

template <int Stages>
__global__ void with_pipeline(unsigned* in, unsigned* out, int count) {
  __shared__ ww::pipeline<tile, Stages> pipe;
  digest_between_warps(pipe, reinterpret_cast<unsigned*>(&pipe), in, out, count);
}

__global__ void with_dynamic_pipeline(unsigned* in, unsigned* out, int count) {
  const ww::dynamic_pipeline<unsigned, 3> pipe(&ww::shared_at<char>(), sizeof(tile));
  digest_between_warps(pipe, &ww::shared_at<unsigned>(), in, out, count);
}

template <class Kernel>
void expect_digests(Kernel kernel, unsigned threads, std::size_t shared_bytes = 0,
                    const std::vector<int>& counts = {0, 1, 2, 3, 4, 5, 23}, unsigned blocks = 1) {
  std::vector<unsigned> source(period * words);
  std::iota(source.begin(), source.end(), 1);
  const test::device_buffer<unsigned> in(source), out(blocks * words);
  for (const int count : counts) {
    std::vector<unsigned> expected(blocks * words);
    for (int i = 0; i < 2 * count; ++i) {
      for (int w = 0; w < words; ++w)
        expected[w] = fold(expected[w], source[i % count % period * words + words - 1 - w]);
    }
    for (std::size_t i = words; i < expected.size(); ++i) expected[i] = expected[i % words];
    test::check(ww::launch({blocks, threads, shared_bytes}, kernel, in.data(), out.data(), count));
    EXPECT_TRUE(test::same(out.read(), expected)) << count << " items";
  }
}

TEST(ring, of_any_depth_and_count) {
  expect_digests(with_ring<1>, words);
  expect_digests(with_ring<2>, words);
  expect_digests(with_ring<4>, words);
  expect_digests(with_ring_for_each_warp<2>, words);
  expect_digests(with_ring_for_each_warp<5>, words);
  expect_digests(with_dynamic_ring, words, ww::dynamic_ring<unsigned, 3>::bytes_for(sizeof(tile)));
}

TEST(pipeline, of_any_depth_and_count) {
  expect_digests(with_pipeline<1>, words + 32);
  expect_digests(with_pipeline<4>, words + 32);
  expect_digests(with_dynamic_pipeline, words + 32,
                 ww::dynamic_pipeline<unsigned, 3>::bytes_for(sizeof(tile)));
}

TEST(pipeline_soak, a_hundred_million_stages_of_each_kind) {
  expect_digests(with_ring<4>, words, 0, {25'000}, 2000);
  expect_digests(with_ring_for_each_warp<4>, words, 0, {25'000}, 2000);
  expect_digests(with_pipeline<4>, words + 32, 0, {25'000}, 2000);
}

}  // namespace
