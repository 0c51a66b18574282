// Every built-in operation on every type, by each route: redux, shuffles, a mask, and scratch. Built with fast math.
#include <cmath>

#include <warpwise/float_formats.cuh>

#include "settings.cuh"

namespace {

enum operation { sum, least, largest, least_nan, largest_nan, bit_and, bit_or, bit_xor, operation_count };

/// A T is `count` of these.
template <class T>
struct parts_of {
  using type = T;
};
template <>
struct parts_of<__half2> : parts_of<__half> {};
template <>
struct parts_of<__nv_bfloat162> : parts_of<__nv_bfloat16> {};
template <class T, int N>
struct parts_of<ww::vec<T, N>> : parts_of<T> {};

template <class Part>
double to_double(Part value) {
  if constexpr (std::is_same_v<Part, __half>)
    return __half2float(value);
  else if constexpr (std::is_same_v<Part, __nv_bfloat16>)
    return __bfloat162float(value);
  else
    return value;
}

template <class Part>
Part from_double(double value) {
  if constexpr (std::is_same_v<Part, __half>)
    return __double2half(value);
  else if constexpr (std::is_same_v<Part, __nv_bfloat16>)
    return __double2bfloat16(value);
  else
    return static_cast<Part>(value);
}

template <class Part>
Part reference(operation op, Part a, Part b) {
  if constexpr (std::is_integral_v<Part>) {
    const std::uint64_t x = a, y = b;  // NOLINT(bugprone-signed-char-misuse)
    const std::uint64_t low = a < b ? x : y, high = a < b ? y : x;
    return static_cast<Part>(std::array{x + y, low, high, low, high, x & y, x | y, x ^ y}[op]);
  } else {
    const double x = to_double(a), y = to_double(b);
    if (op == sum) return from_double<Part>(x + y);
    if (std::isnan(x) || std::isnan(y)) return std::isnan(x) == (op >= least_nan) ? a : b;
    return (x == y ? std::signbit(x) : x < y) == (op == least || op == least_nan) ? a : b;
  }
}

/// Sums get values whose sum is exact in any order.
template <class Part>
Part random_part(std::mt19937_64& random, int style, bool for_sum) {
  std::uint64_t bits = random();
  // Values that differ only in their low half tell whether both halves of a word compete.
  if (style == 6 && !(for_sum && !std::is_integral_v<Part>))
    bits &= (std::uint64_t{1} << 4 * sizeof(Part)) - 1;
  Part any;
  std::memcpy(static_cast<void*>(&any), &bits, sizeof any);
  if constexpr (std::is_integral_v<Part>) {
    return style == 0   ? static_cast<Part>(~(1ULL << bits % 64))
           : style == 1 ? static_cast<Part>(bits % 16 == 0)
                        : any;
  } else {
    const bool rare = bits % 16 == 0;
    const double small = static_cast<double>(bits >> 8 & 3) * (bits % 8 == 1 ? -1 : bits % 8 == 2 ? 1 : 0);
    const std::array styled{-0.0,
                            rare ? 0.0 : -0.0,
                            rare ? double{NAN} : small,
                            -double{NAN},
                            rare ? (bits & 16 ? 1 : -1) * double{INFINITY} : small,
                            for_sum ? small : -1 - std::fabs(small),
                            small,
                            small};
    return style >= 6 && !for_sum ? any : from_double<Part>(styled[style]);
  }
}

struct reduce_all {
  template <class Group, class Scratch, class T>
  __device__ static void run(const Group& group, int index, Scratch& storage, const T* terms, const T* values,
                             T* out) {
    out += index * operation_count;
    const T x = values[index];
    out[sum] = ww::reduce(group, terms[index], ww::op::sum, storage);
    out[least] = ww::reduce(group, x, ww::op::min, storage);
    out[largest] = ww::reduce(group, x, ww::op::max, storage);
    out[least_nan] = ww::reduce(group, x, ww::op::min_nan, storage);
    out[largest_nan] = ww::reduce(group, x, ww::op::max_nan, storage);
    if constexpr (std::is_integral_v<typename parts_of<T>::type>) {
      out[bit_and] = ww::reduce(group, x, ww::op::bit_and, storage);
      out[bit_or] = ww::reduce(group, x, ww::op::bit_or, storage);
      out[bit_xor] = ww::reduce(group, x, ww::op::bit_xor, storage);
    }
  }
};

template <class Setting, class T>
void expect_reductions() {
  using part = typename parts_of<T>::type;
  constexpr int width = sizeof(T) / sizeof(part);  // NOLINT(bugprone-sizeof-expression)
  constexpr int count = test::total_threads<Setting> * width;
  std::mt19937_64 random(count);
  std::array<std::vector<part>, 2> inputs;
  for (int i = 0; i < 2 * count; ++i)
    inputs[i % 2].push_back(random_part<part>(random, i * test::rounds / (2 * count), i % 2 == 0));
  const test::device_buffer<part> terms(inputs[0]), values(inputs[1]), out(count * operation_count);
  const auto groups = test::run_groups<Setting, T, reduce_all>(reinterpret_cast<const T*>(terms.data()),
                                                               reinterpret_cast<const T*>(values.data()),
                                                               reinterpret_cast<T*>(out.data()));
  const std::vector<part> results = out.read();

  for (const std::vector<int>& members : groups) {
    for (int slot = 0; slot < (std::is_integral_v<part> ? operation_count : bit_and) * width; ++slot) {
      const auto op = static_cast<operation>(slot / width);
      const auto input = [&](int thread) { return inputs[op == sum ? 0 : 1][thread * width + slot % width]; };
      part expected = input(members[0]);
      for (std::size_t i = 1; i < members.size(); ++i) expected = reference(op, expected, input(members[i]));
      const auto result = [&](int thread) { return &results[thread * operation_count * width + slot]; };
      const auto same_bits = [](const void* a, const void* b) {
        return std::memcmp(a, b, sizeof(part)) == 0;
      };
      const bool both_nan = std::isnan(to_double(expected)) && std::isnan(to_double(*result(members[0])));
      ASSERT_TRUE(both_nan || same_bits(result(members[0]), &expected))
          << "operation " << op << " from thread " << members[0] << " gave " << to_double(*result(members[0]))
          << ", not " << to_double(expected);
      for (const int thread : members)
        ASSERT_TRUE(same_bits(result(thread), result(members[0])))
            << "operation " << op << " in thread " << thread;
    }
  }
}

template <class T>
class every_type : public testing::Test {};
using types =
    testing::Types<std::int8_t, std::uint8_t, short, unsigned short, int, unsigned, long long, std::uint64_t,
                   __half, __nv_bfloat16, __half2, __nv_bfloat162, double, ww::vec<float, 3>>;
TYPED_TEST_SUITE(every_type, types);

TYPED_TEST(every_type, in_a_warp) { expect_reductions<test::in_warp, TypeParam>(); }
TYPED_TEST(every_type, in_strided_lanes) { expect_reductions<test::in_lanes<4, 8>, TypeParam>(); }
TYPED_TEST(every_type, in_a_mask) { expect_reductions<test::in_mask, TypeParam>(); }
TYPED_TEST(every_type, in_a_block) { expect_reductions<test::in_fixed_block<352>, TypeParam>(); }

template <class Setting>
class every_group : public testing::Test {};
TYPED_TEST_SUITE(every_group, test::all_settings);

TYPED_TEST(every_group, floats) { expect_reductions<TypeParam, float>(); }

__global__ void sum_products(const float* a, const float* b, float* out) {
  out[threadIdx.x] = ww::reduce(ww::warp{}, a[threadIdx.x] * b[threadIdx.x], ww::op::sum);
}

TEST(sum, is_not_fused_with_a_product_in_some_lanes) {
  std::vector<float> factors(64);
  for (int i = 0; i < 64; ++i) factors[i] = std::sin(static_cast<float>(i));
  const test::device_buffer<float> in(factors), out(32);
  sum_products<<<1, 32>>>(in.data(), in.data() + 32, out.data());
  EXPECT_TRUE(test::same(out.read(), std::vector(32, out.read()[0])));
}

__global__ void write_identities(float* floats, int* integers) {
  ww::store(floats, ww::vec<float, 4>{ww::identity<float>(ww::op::sum), ww::identity<float>(ww::op::max),
                                      ww::identity<float>(ww::op::min_nan),
                                      ww::convert<float>(ww::identity<__nv_bfloat16>(ww::op::max))});
  ww::store(integers,
            ww::vec<int, 4>{ww::identity<short>(ww::op::max), ww::identity<int>(ww::op::min),
                            ww::identity<std::uint8_t>(ww::op::bit_and), ww::identity<int>(ww::op::bit_xor)});
}

TEST(identity, is_what_the_operation_ignores) {
  const test::device_buffer<float> floats(4);
  const test::device_buffer<int> integers(4);
  write_identities<<<1, 1>>>(floats.data(), integers.data());
  EXPECT_EQ(floats.read(), (std::vector<float>{0, -INFINITY, INFINITY, -INFINITY}));
  EXPECT_EQ(integers.read(), (std::vector{-32768, INT32_MAX, 255, 0}));
}

}  // namespace
