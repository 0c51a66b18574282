#include <cstdint>
#include <type_traits>
#include <utility>

#include <cuda_bf16.h>
#include <cuda_fp16.h>

#include <warpwise/warpwise.cuh>

#include "support/device_buffer.hpp"

namespace ww = warpwise;
using std::uint8_t;

namespace {

struct holds_half2 {
  __half2 pair;
  int tag;
};

struct no_default {
  __device__ explicit no_default(short value) : a(value), b(value), c(value) {}
  short a, b, c;
};

}  // namespace

template <>
struct ww::is_bit_copyable<holds_half2> : std::true_type {};

namespace {

static_assert(alignof(ww::vec<char, 3>) == 1 && alignof(ww::vec<float, 3>) == 4 &&
              alignof(ww::vec<float, 6>) == 8);
static_assert(alignof(ww::vec<__half, 8>) == 16 && alignof(ww::vec<float, 8>) == 32 &&
              alignof(ww::vec<float, 64>) == 32);
static_assert(sizeof(ww::vec<short, 7>) == 14 && std::is_aggregate_v<ww::vec<float, 4>>);
static_assert(ww::vec<int, 3>{4, 5, 6}[2] == 6 && ww::vec<int, 3>::size() == 3);
static_assert(ww::is_bit_copyable_v<const ww::vec<__nv_bfloat162, 2>> && !ww::is_bit_copyable_v<test::bytes>);

constexpr int threads = 33;
constexpr int slot = 64;
constexpr uint8_t fill = 0x3c;

/// What a thread writes: a plain store, a predicated store, and a predicated load.
constexpr int outputs = 3;

/// Takes N bytes from global to shared to global memory with the plain forms, then the predicated ones.
template <int N, class Global, class Shared>
__device__ void round_trip(uint8_t* out, const uint8_t* in, uint8_t* staged, Global global, Shared shared) {
  const bool odd = threadIdx.x % 2 == 1;
  ww::store(staged, ww::load_vec<N>(in, global), shared);
  ww::store(out, ww::load_vec<N>(staged, shared), global);
  ww::store_if(odd, odd ? out + slot : nullptr, ww::load_vec<N>(in, global), global);
  ww::store_if(!odd, odd ? nullptr : staged, ww::load_vec_or<N>(false, in - 1, fill, global), shared);
  const auto from_global = ww::load_vec_or<N>(odd, odd ? in : nullptr, fill, global);
  const auto from_shared = ww::load_vec_or<N>(!odd, odd ? nullptr : staged, 0, shared);
  ww::store(out + 2 * slot, odd ? from_global : from_shared, global);
}

enum class route { found_by_compiler, named, generic };

template <route Route, int... Sizes>
__global__ void every_size(uint8_t* out, const uint8_t* in, bool stage_in_shared, uint8_t* stage) {
  const auto one = [&](auto size) {
    constexpr int n = decltype(size)::value;
    constexpr auto natural = ww::aligned<alignof(ww::vec<uint8_t, n>)>;
    uint8_t* staged = &ww::shared_at<uint8_t>(threadIdx.x * slot);
    // Unknown to the compiler, so that the accesses really are generic.
    if (Route == route::generic && !stage_in_shared) staged = stage + threadIdx.x * slot;
    uint8_t* mine = out + ((n - 1) * threads + threadIdx.x) * outputs * slot;
    if constexpr (Route == route::named) {
      round_trip<n>(mine, in + threadIdx.x * slot, staged, ww::space::global, ww::space::shared);
    } else {
      round_trip<n>(mine, in + threadIdx.x * slot, staged, natural, natural);
    }
  };
  (one(std::integral_constant<int, Sizes>{}), ...);
}

template <route Route, int... Sizes>
void expect_sizes(bool stage_in_shared = true) {
  const test::bytes input = test::random_bytes(threads * slot, 1);
  test::bytes expected(32 * threads * outputs * slot, test::untouched);
  for (const int n : {Sizes...}) {
    for (int t = 0; t < threads; ++t) {
      uint8_t* mine = &expected[((n - 1) * threads + t) * outputs * slot];
      for (int i = 0; i < n; ++i) {
        mine[i] = input[t * slot + i];
        if (t % 2 == 1) mine[slot + i] = mine[i];
        mine[2 * slot + i] = t % 2 == 1 ? mine[i] : fill;
      }
    }
  }
  const test::device_buffer<uint8_t> in(input);
  const test::device_buffer<uint8_t> out(expected.size());
  const test::device_buffer<uint8_t> stage(input.size());
  every_size<Route, Sizes...>
      <<<1, threads, threads * slot>>>(out.data(), in.data(), stage_in_shared, stage.data());
  EXPECT_TRUE(test::same(out.read(), expected));
}

// Every width of instruction, alone and repeated. That each size splits into these is tested in codegen/.
template <route Route>
void expect_each_width(bool stage_in_shared = true) {
  expect_sizes<Route, 1, 2, 3, 4, 6, 8, 12, 16, 24, 31, 32>(stage_in_shared);
}

TEST(access, sizes_where_the_compiler_finds_the_space) { expect_each_width<route::found_by_compiler>(); }
TEST(access, sizes_in_named_spaces) { expect_each_width<route::named>(); }
TEST(access, sizes_through_generic_pointers) {
  expect_each_width<route::generic>(true);
  expect_each_width<route::generic>(false);
}

template <class T, class... Options>
__global__ void move_values(T* out, const T* in, Options... options) {
  const unsigned i = threadIdx.x;
  ww::store(out + i, ww::load_or(i % 2 == 0, in + i, ww::load(in + i, options...), options...), options...);
}

template <class T, class... Options>
void expect_moved(Options... options) {
  const test::bytes input = test::random_bytes(threads * sizeof(T), 2);
  const test::device_buffer<uint8_t> in(input);
  const test::device_buffer<uint8_t> out(input.size());
  move_values<<<1, threads>>>(reinterpret_cast<T*>(out.data()), reinterpret_cast<const T*>(in.data()),
                              options...);
  EXPECT_TRUE(test::same(out.read(), input)) << sizeof(T) << "-byte type";
}

template <class... Types>
void expect_types_moved() {
  (expect_moved<Types>(), ...);
  (expect_moved<Types>(ww::cache::l2), ...);
}

TEST(access, any_bit_copyable_type) {
  expect_types_moved<signed char, __half, __half2, __nv_bfloat162, float, double, void*, float3, int4,
                     no_default, holds_half2, ww::vec<__half2, 8>>();
}

__global__ void with_hints(float* out, const float* in) {
  const auto move = [&](auto load, auto store) {
    store(out, load(in));
    out += 8;
    in += 8;
  };
  const auto loading = [](auto... options) {
    return [=](const float* p) { return ww::load_vec<8>(p, options...); };
  };
  const auto storing = [](auto... options) { return [=](float* p, auto v) { ww::store(p, v, options...); }; };
  move(loading(ww::cache::all, ww::l2::prefetch_64), storing(ww::cache::write_back));
  move(loading(ww::cache::l2, ww::l2::evict_first), storing(ww::cache::l2, ww::l2::evict_last));
  move(loading(ww::cache::streaming, ww::read_only), storing(ww::cache::streaming));
  move(loading(ww::cache::last_use, ww::l2::prefetch_128), storing(ww::cache::write_through));
  move(loading(ww::read_only, ww::l1::no_allocate, ww::l2::prefetch_256), storing(ww::l1::no_allocate));
  move(loading(ww::l1::evict_first, ww::l2::evict_last), storing(ww::l1::evict_last, ww::l2::evict_first));
  move(loading(ww::l1::evict_last), storing(ww::l1::evict_first));
  // Under-aligned on purpose, in two overlapping halves.
  ww::store(out + 1, ww::load_vec<7>(in + 1, ww::aligned<4>), ww::aligned<4>);
  ww::store(out, ww::load_vec<3>(in, ww::aligned<16>), ww::aligned<16>);
}

TEST(access, options_change_no_value) {
  const test::bytes input = test::random_bytes(8 * 32, 3);
  const test::device_buffer<uint8_t> in(input);
  const test::device_buffer<uint8_t> out(input.size());
  with_hints<<<1, 1>>>(reinterpret_cast<float*>(out.data()), reinterpret_cast<const float*>(in.data()));
  EXPECT_TRUE(test::same(out.read(), input));
}

__global__ void store_literals(unsigned* out, float* floats) {
  ww::store(out, 1);
  ww::store(floats, 2.0F);
  // A store of one type must be seen by a load of another.
  ww::store(reinterpret_cast<short*>(floats), ww::vec<short, 2>{0, 0x4040});
  ww::store(out + 1, static_cast<unsigned>(*floats));
}

TEST(access, values_convert_to_the_pointers_type_and_may_alias) {
  const test::device_buffer<unsigned> out(2);
  const test::device_buffer<float> floats(1);
  store_literals<<<1, 1>>>(out.data(), floats.data());
  EXPECT_EQ(out.read(), (std::vector<unsigned>{1, 3}));
}

__global__ void swap_bytes(std::int64_t* values) {
  values[0] = ww::byteswap(static_cast<uint8_t>(values[0]));
  values[1] = ww::byteswap(static_cast<std::int16_t>(values[1]));
  values[2] = ww::byteswap(static_cast<std::uint32_t>(values[2]));
  values[3] = ww::byteswap(values[3]);
}

TEST(byteswap, reverses_each_width) {
  const test::device_buffer<std::int64_t> values({0x12, 0x01ff, 0x010203f4, 0x01020304f5060708});
  swap_bytes<<<1, 1>>>(values.data());
  EXPECT_EQ(values.read(), (std::vector<std::int64_t>{0x12, -255, 0xf4030201, 0x080706f504030201}));
}

__global__ void overlay_shared(std::uint64_t* out) {
  __shared__ char unaligning[3];
  unaligning[threadIdx.x] = 1;
  ww::shared_at<ww::vec<int, 4>>(16) = {1, 2, 3, 4};
  out[0] = ww::shared_at<int[4]>(16)[2] + unaligning[blockIdx.x];
  out[1] = reinterpret_cast<std::uintptr_t>(&ww::shared_at<char>()) % 128;
}

TEST(shared_at, counts_bytes_from_an_aligned_start) {
  const test::device_buffer<std::uint64_t> out(2);
  overlay_shared<<<1, 1, 32>>>(out.data());
  EXPECT_EQ(out.read(), (std::vector<std::uint64_t>{4, 0}));
}

}  // namespace
