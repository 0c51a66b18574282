// Matrices for the kernels' tests. The host sees their values as doubles, row after row.
#pragma once

#include <cmath>
#include <limits>
#include <ostream>

#include <warpwise/float_formats.cuh>
#include <warpwise/host.cuh>

#include "support/device_buffer.hpp"

namespace test {

using doubles = std::vector<double>;
using float_types = testing::Types<float, __half, __nv_bfloat16>;

inline constexpr double infinity = std::numeric_limits<double>::infinity();
inline constexpr double nan = std::numeric_limits<double>::quiet_NaN();

template <class T>
T from_double(double x) {
  if constexpr (std::is_same_v<T, __half>) {
    return __double2half(x);
  } else if constexpr (std::is_same_v<T, __nv_bfloat16>) {
    return __double2bfloat16(x);
  } else {
    return static_cast<T>(x);
  }
}

template <class T>
double to_double(T x) {
  if constexpr (std::is_same_v<T, __half>) {
    return __half2float(x);
  } else if constexpr (std::is_same_v<T, __nv_bfloat16>) {
    return __bfloat162float(x);
  } else {
    return static_cast<double>(x);
  }
}

/// One rounding to T, after a computation in f32.
template <class T>
inline constexpr double relative_error = (std::is_same_v<T, float>    ? 0
                                          : std::is_same_v<T, __half> ? 0x1p-11
                                                                      : 0x1p-8) +
                                         4e-6;
template <class T>
inline constexpr double absolute_error = std::is_same_v<T, __half> ? 0x1p-25 : 0x1p-126;

/// NaN must be exactly where it is expected. `of_cancelling` is the error of a result whose terms are much larger than it.
template <class T>
testing::AssertionResult close(const doubles& actual, const doubles& expected, double of_cancelling = 0) {
  if (actual.size() != expected.size()) return testing::AssertionFailure() << "the sizes differ";
  for (std::size_t i = 0; i < actual.size(); ++i) {
    const double a = actual[i], e = expected[i];
    if (std::isnan(e)
            ? !std::isnan(a)
            : !(std::abs(a - e) <= std::abs(e) * relative_error<T> + absolute_error<T> + of_cancelling))
      return testing::AssertionFailure() << "element " << i << " is " << a << ", not " << e;
  }
  return testing::AssertionSuccess();
}

/// Normally distributed, and exact in T.
template <class T>
doubles random_values(std::size_t count, unsigned seed, double deviation = 1) {
  std::mt19937 random(seed);
  std::normal_distribution<double> normal(0, deviation);
  doubles values(count);
  for (double& each : values) each = to_double(from_double<T>(normal(random)));
  return values;
}

/// In elements: how far a matrix starts past an aligned address, and the gap after each row.
struct placement {
  int offset = 0;
  int gap = 0;
};

struct shape {
  int rows;
  int columns;
  placement in{};
  placement out{};

  std::size_t size() const { return std::size_t{1} * rows * columns; }
};

inline std::ostream& operator<<(std::ostream& to, const shape& s) {
  return to << s.rows << " x " << s.columns << ", in +" << s.in.offset << " gap " << s.in.gap << ", out +"
            << s.out.offset << " gap " << s.out.gap;
}

/// Every read checks that the bytes before and between the rows are untouched.
template <class T>
class device_matrix {
 public:
  device_matrix(int rows, int columns, placement where = {})
      : offset_(where.offset),
        memory_(where.offset + std::size_t{1} * rows * (columns + where.gap)),
        view_(memory_.data() + offset_, rows, columns, columns + where.gap) {}

  device_matrix(int rows, int columns, placement where, const doubles& values)
      : device_matrix(rows, columns, where) {
    std::vector<T> narrow(values.size());
    std::transform(values.begin(), values.end(), narrow.begin(), from_double<T>);
    for (int row = 0; row < rows; ++row)
      check(cudaMemcpy(view_.row(row), narrow.data() + row * view_.columns, columns * sizeof(T),
                       cudaMemcpyHostToDevice));
  }

  const warpwise::matrix<T>& view() const { return view_; }

  doubles read() const {
    const std::vector<T> all = memory_.read();
    doubles values;
    std::size_t touched = 0;
    for (std::size_t i = 0; i < all.size(); ++i) {
      if (i >= offset_ && static_cast<std::int64_t>(i - offset_) % view_.stride < view_.columns) {
        values.push_back(to_double(all[i]));
      } else {
        touched += is_untouched(all[i]) ? 0 : 1;
      }
    }
    EXPECT_EQ(touched, 0) << "between the rows";
    return values;
  }

  bool is_untouched() const {
    const std::vector<T> all = memory_.read();
    return std::all_of(all.begin(), all.end(), [](const T& each) { return is_untouched(each); });
  }

 private:
  static bool is_untouched(const T& element) {
    return std::count(reinterpret_cast<const std::uint8_t*>(&element),
                      reinterpret_cast<const std::uint8_t*>(&element + 1), untouched) == sizeof(T);
  }

  std::size_t offset_;
  device_buffer<T> memory_;
  warpwise::matrix<T> view_;
};

// The tests' host code is not optimised, so the loops over values are compiled once, in references.cu, which is.
// NOLINTBEGIN(bugprone-macro-parentheses)
#define TEST_LOOPS_OVER(declaration, T)                                                  \
  declaration testing::AssertionResult close<T>(const doubles&, const doubles&, double); \
  declaration doubles random_values<T>(std::size_t, unsigned, double);                   \
  declaration class device_matrix<T>;
#define TEST_LOOPS(declaration)               \
  TEST_LOOPS_OVER(declaration, float)         \
  TEST_LOOPS_OVER(declaration, __half)        \
  TEST_LOOPS_OVER(declaration, __nv_bfloat16) \
  declaration class device_matrix<__nv_fp8_e4m3>;
// NOLINTEND(bugprone-macro-parentheses)
TEST_LOOPS(extern template)

/// Rows of every route of `for_each_row`: in some lanes, a warp, a block, several batches and a cluster; aligned or not.
inline std::vector<shape> row_shapes() {
  return {{1, 1},
          {70, 7},
          {130, 8},
          {37, 64},
          {9, 128, {0, 8}, {8, 16}},
          {5, 1000},
          {9, 131},
          {9, 131, {1, 2}},
          {37, 64, {1, 0}},
          {37, 100},
          {9, 130, {0, 2}},
          {9, 256, {}, {1, 0}},
          {17, 257},
          {17, 259, {1, 2}},
          {9, 512, {2, 0}},
          {9, 260},
          {9, 520},
          {3, 2880},
          {300, 1032},
          {4, 4096, {1, 0}, {3, 1}},
          {4, 2048, {2, 0}},
          {2, 7168},
          {3, 50257},
          {2, 40000, {3, 1}},
          {1, 65536},
          {70, 8192},
          {20, 20000}};
}

inline testing::AssertionResult refused(const warpwise::status& result, const char* reason) {
  if (result.code() == cudaErrorInvalidValue && std::strstr(result.message(), reason) != nullptr)
    return testing::AssertionSuccess();
  return testing::AssertionFailure() << "the status is: " << result.message();
}

/// Two rows that are 2^31 elements and more apart, of which only they are ever touched.
template <class T>
class distant_rows {
 public:
  distant_rows(int columns, const doubles& values)
      : view_(nullptr, 2, columns, (std::int64_t{1} << 31) + 64) {
    check(cudaMalloc(&view_.data, (view_.stride + columns) * sizeof(T)));
    for (std::size_t i = 0; i < values.size(); ++i) {
      const T value = from_double<T>(values[i]);
      check(cudaMemcpy(at(i), &value, sizeof value, cudaMemcpyHostToDevice));
    }
  }
  distant_rows(const distant_rows&) = delete;
  distant_rows& operator=(const distant_rows&) = delete;
  ~distant_rows() { cudaFree(view_.data); }

  const warpwise::matrix<T>& view() const { return view_; }

  doubles read() const {
    doubles values(2 * view_.columns);
    for (std::size_t i = 0; i < values.size(); ++i) {
      T value;
      check(cudaMemcpy(&value, at(i), sizeof value, cudaMemcpyDeviceToHost));
      values[i] = to_double(value);
    }
    return values;
  }

 private:
  T* at(std::size_t i) const { return view_.row(i / view_.columns) + i % view_.columns; }

  warpwise::matrix<T> view_;
};

}  // namespace test
