// CUDA C++ and its math library, each computed on the device and on the host from the same source.
#include <cmath>

#include <cuda_bf16.h>
#include <cuda_fp16.h>

#include "support/device_buffer.hpp"

namespace {

#define BOTH __host__ __device__

constexpr int threads = 96;

template <class T, T (*Function)(int)>
__global__ void tabulate(T* out) {
  out[threadIdx.x] = Function(static_cast<int>(threadIdx.x));
}

template <class T, T (*Function)(int)>
std::vector<T> on_device() {
  const test::device_buffer<T> out(threads);
  tabulate<T, Function><<<1, threads>>>(out.data());
  return out.read();
}

template <long (*Function)(int)>
void expect_as_on_host() {
  std::vector<long> expected(threads);
  for (int i = 0; i < threads; ++i) expected[i] = Function(i);
  EXPECT_TRUE(test::same(on_device<long, Function>(), expected));
}

BOTH __noinline__ long fibonacci(int n) { return n < 2 ? n : fibonacci(n - 1) + fibonacci(n - 2); }
BOTH long recursion(int i) { return fibonacci(i % 9); }

struct record {
  char tag;
  double weight;
  short parts[5];
};

BOTH __noinline__ record rotate(record r, int by, int* calls) {
  ++*calls;
  const short moved = r.parts[by % 5];
  r.parts[by % 5] = r.parts[0];
  r.parts[0] = moved;
  return {static_cast<char>(r.tag + 1),
          r.weight * 2,
          {r.parts[0], r.parts[1], r.parts[2], r.parts[3], r.parts[4]}};
}

BOTH long structs_by_value(int i) {
  int calls = 0;
  record r{'a', 1.5, {1, -2, 3, -4, 5}};
  for (int step = 0; step < i % 7; ++step) r = rotate(r, i + step, &calls);
  return r.tag + static_cast<long>(r.weight) * 1000 + r.parts[0] * 100000 + calls * 10000000;
}

struct shape {
  BOTH virtual long area(int side) const { return side; }
};
struct square : shape {
  BOTH long area(int side) const override { return side * side; }
};

BOTH __noinline__ long area_of(const shape& any, int side) { return any.area(side); }
BOTH long twice(int x) { return 2 * x; }
BOTH long negated(int x) { return -x; }

BOTH long indirect_calls(int i) {
  const shape line;
  const square tile;
  long (*const volatile choices[])(int) = {twice, negated, recursion};
  return area_of(i % 2 == 0 ? line : static_cast<const shape&>(tile), i) + choices[i % 3](i);
}

BOTH long branches_and_local_arrays(int i) {
  int sorted[12];
  for (int k = 0; k < 12; ++k) {
    int value = i * 37 + k;
    switch (value % 9) {
      case 0: value ^= 0x55; break;
      case 1: value /= k + 1; break;
      case 2: value = -value; break;
      case 3: value <<= k % 5; break;
      case 5: value %= 7 + k; break;
      case 6: value = static_cast<short>(value << 9); break;
      default: break;
    }
    int place = k;
    for (; place > 0 && sorted[place - 1] > value; --place) sorted[place] = sorted[place - 1];
    sorted[place] = value;
  }
  return sorted[i % 12];
}

BOTH long wide_integers(int i) {
  const __int128 big = (static_cast<__int128>(0x123456789abcdefL * (i - 48)) << 30) + i;
  return static_cast<long>(big / (1000003L * i + 7) ^ big % 99991 ^ big * (i + 3) >> 70);
}

BOTH long heap(int i) {
  int* values = new int[i + 1];
  for (int k = 0; k <= i; ++k) static_cast<volatile int*>(values)[k] = k * k;
  const long middle = static_cast<volatile int*>(values)[i / 2];
  delete[] values;
  return middle;
}

BOTH long small_floats(int i) {
  const float x = static_cast<float>(i - 40) * 1.37F;
  const __half2 pair = __hmul2(__floats2half2_rn(x, x / 7), __floats2half2_rn(0.3F, x));
  const __nv_bfloat16 sum = __hadd(__float2bfloat16(x), __float2bfloat16(0.77F));
  return static_cast<long>((__low2float(pair) + __high2float(pair)) * 4096.0) +
         static_cast<long>(__bfloat162float(sum) * 256) * 10000000;
}

TEST(language, recursion) { expect_as_on_host<recursion>(); }
TEST(language, structs_by_value) { expect_as_on_host<structs_by_value>(); }
TEST(language, indirect_calls) { expect_as_on_host<indirect_calls>(); }
TEST(language, branches_and_local_arrays) { expect_as_on_host<branches_and_local_arrays>(); }
TEST(language, wide_integers) { expect_as_on_host<wide_integers>(); }
TEST(language, heap) { expect_as_on_host<heap>(); }
TEST(language, small_floats) { expect_as_on_host<small_floats>(); }

constexpr int function_count = 24;

template <class T>
struct function_values {
  T of[function_count];
};

template <class T>
BOTH function_values<T> math_library(int i) {
  const T x = static_cast<T>(i + 1) / 16;
  const T unit = static_cast<T>(i - 48) / 64;
  const T huge = ldexp(x, i);
  return {{sin(x),         cos(huge),  tan(huge),   asin(unit),       acos(unit),        atan2(unit, x),
           sinh(x),        tanh(unit), asinh(huge), exp(-x * 8),      exp2(x),           expm1(unit),
           log(huge),      log2(x),    log1p(unit), pow(x, unit * 8), cbrt(huge),        sqrt(x),
           hypot(huge, x), erf(unit),  erfc(x),     tgamma(x),        fmod(huge, x + 1), unit / x}};
}

template <class T>
void expect_math_library() {
  const auto values = on_device<function_values<T>, math_library<T>>();
  for (int i = 0; i < threads; ++i) {
    for (int k = 0; k < function_count; ++k) {
      const T expected = math_library<T>(i).of[k];
      // The library's loosest bound among these is 10 ulps.
      EXPECT_NEAR(values[i].of[k], expected, 12 * std::numeric_limits<T>::epsilon() * std::fabs(expected))
          << "function " << k << " at " << i;
    }
  }
}

TEST(math_library, in_f32) { expect_math_library<float>(); }
TEST(math_library, in_f64) { expect_math_library<double>(); }

}  // namespace
