#include <warpwise/exchange.cuh>
#include <warpwise/host.cuh>

#include "support/device_buffer.hpp"

namespace ww = warpwise;
using test::device_buffer;

namespace {

constexpr unsigned blank = ~0U;

/// Each block adds its number to what the block before it has published.
template <int N>
__global__ void pass_along(ww::vec<unsigned, N>* places) {
  using value = ww::vec<unsigned, N>;
  value* const own = places + blockIdx.x * blockDim.x + threadIdx.x;
  value first;
  for (int i = 0; i < N; ++i) first[i] = 100 * (threadIdx.x * N + i);
  auto before = ww::wait_until_published(
      [&] { return ww::peek_or(blockIdx.x != 0, own - blockDim.x, first, ww::relaxed<ww::scope::device>); });
  for (unsigned& each : before.value) each += blockIdx.x;
  ww::publish_if(true, own, before.value, ww::relaxed<ww::scope::device>);
}

template <int N>
void expect_passed_along() {
  constexpr int blocks = 3, words = 40 * N;
  const device_buffer<unsigned> places(std::vector<unsigned>(blocks * words, blank));
  ww::launch_config config{blocks, 40};
  config.cooperative = true;
  test::check(ww::launch(config, pass_along<N>, reinterpret_cast<ww::vec<unsigned, N>*>(places.data())));
  std::vector<unsigned> expected(blocks * words);
  for (int i = 0; i < blocks * words; ++i) expected[i] = 100 * (i % words) + i / words * (i / words + 1) / 2;
  EXPECT_TRUE(test::same(places.read(), expected));
}

TEST(published, values_of_each_size_pass_between_blocks) {
  expect_passed_along<1>();
  expect_passed_along<2>();
  expect_passed_along<4>();
}

__global__ void publish_in_part(unsigned* place, unsigned* out) {
  using pair = ww::vec<unsigned, 2>;
  const auto look = [&] { return ww::peek_or(true, place, pair{}, ww::relaxed<ww::scope::system>); };
  ww::publish_if(true, place, ~0U, ww::relaxed<ww::scope::system>);
  ww::publish_if(false, place + 1, 5U, ww::relaxed<ww::scope::system>);
  out[0] = ww::is_published(look()) ? 1 : 0;
  out[1] = ww::wait_until_published(look, ww::timeout_ns(1000)).status == ww::wait_status::timed_out ? 1 : 0;
  ww::publish_if(true, place + 1, 7U, ww::relaxed<ww::scope::system>);
  ww::store(out + 2, ww::wait_until_published(look).value);
}

TEST(published, is_only_what_has_no_blank_word_and_a_blank_value_arrives_too) {
  const device_buffer<unsigned> place(std::vector<unsigned>(2, blank)), out(4);
  publish_in_part<<<1, 1>>>(place.data(), out.data());
  EXPECT_TRUE(test::same(out.read(), std::vector<unsigned>{0, 1, blank - 1, 7}));
}

}  // namespace
