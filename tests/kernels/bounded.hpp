// For the seeded property tests of a decode step: random choices, and results that each have an error bound of their own.
#pragma once

#include "kernels/device_matrix.hpp"

namespace test {

class chooser {
 public:
  explicit chooser(unsigned seed) : random_(seed) {}

  int from(int least, int most) { return std::uniform_int_distribution<int>(least, most)(random_); }
  bool one_in(int count) { return from(1, count) == 1; }
  unsigned seed() { return random_(); }

  template <class T>
  T among(std::initializer_list<T> choices) {
    return choices.begin()[from(0, static_cast<int>(choices.size()) - 1)];
  }

  template <class T>
  void shuffle(std::vector<T>& values) {
    std::shuffle(values.begin(), values.end(), random_);
  }

 private:
  std::mt19937 random_;
};

/// An exact result, and how far the arithmetic before the last rounding may stray from it.
struct bounded {
  double value = 0;
  double error = 0;
};

template <class T>
testing::AssertionResult within(const doubles& actual, const std::vector<bounded>& expected) {
  if (actual.size() != expected.size()) return testing::AssertionFailure() << "the sizes differ";
  for (std::size_t i = 0; i < actual.size(); ++i) {
    const auto [value, error] = expected[i];
    const double allowed = (std::abs(value) + error) * relative_error<T> + absolute_error<T> + error;
    if (std::isnan(value) ? !std::isnan(actual[i])
                          : actual[i] != value && !(std::abs(actual[i] - value) <= allowed))
      return testing::AssertionFailure()
             << "element " << i << " is " << actual[i] << ", not " << value << " within " << allowed;
  }
  return testing::AssertionSuccess();
}

}  // namespace test
