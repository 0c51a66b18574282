// Runs a selection in every group of a setting, and gives each group's items in the order that they should have.
#pragma once

#include <climits>

#include <warpwise/select.cuh>

#include "collective/settings.cuh"
#include "kernels/device_matrix.hpp"
#include "support/patterns.hpp"

namespace test {

struct item {
  double value;
  int index;
  unsigned long long weight = 0;

  /// NaN last, and -0 after +0.
  auto rank() const {
    return std::tuple(std::isnan(value), std::isnan(value) ? 0 : -value,
                      !std::isnan(value) && std::signbit(value), index);
  }
  bool operator==(const item& other) const { return rank() == other.rank(); }
  bool operator<(const item& other) const { return rank() < other.rank(); }
};

inline std::ostream& operator<<(std::ostream& to, const item& each) {
  return to << each.value << " at " << each.index;
}

template <class T>
item as_item(const ww::indexed<T>& each) {
  return {to_double(each.value), each.index};
}

template <class T>
item no_item() {
  if constexpr (std::is_integral_v<T>) {
    return {static_cast<double>(std::numeric_limits<T>::min()), INT_MAX};
  } else {
    return {nan, INT_MAX};
  }
}

enum class numbering { rising, scattered, repeated };

/// N items for each thread. Each round has another pattern.
template <class Setting, class T, int N>
class group_items {
 public:
  explicit group_items(numbering how) : all_(make(how)), on_device_(narrow(all_)), weights_(weights(all_)) {}

  const ww::indexed<T>* data() const { return on_device_.data(); }
  const unsigned long long* weights() const { return weights_.data(); }

  std::vector<item> ranked(const std::vector<int>& threads) const {
    std::vector<item> found;
    for (const int thread : threads) found.insert(found.end(), &all_[thread * N], &all_[thread * N] + N);
    std::sort(found.begin(), found.end());
    return found;
  }

 private:
  static T to_element(double x) {
    if constexpr (std::is_integral_v<T>) {
      using limits = std::numeric_limits<T>;
      if (std::isnan(x) || std::abs(x) > 100) return x > 0 ? limits::max() : limits::min();
      return static_cast<T>(static_cast<long long>(x * (1 << (8 * sizeof(T) - 5))));
    } else {
      return from_double<T>(x);
    }
  }

  static std::vector<item> make(numbering how) {
    static_assert(rounds == pattern_count);
    std::mt19937 random(N);
    std::vector<item> all;
    for (int round = 0; round < rounds; ++round) {
      int place = 0;
      for (const double x : row_of(static_cast<pattern>(round), round_size<Setting> * N, round)) {
        // An odd factor gives every place an index of its own, and half of them negative.
        const auto scattered = static_cast<int>(place * 0x9e37'79b1U);
        const int index = how == numbering::rising      ? place
                          : how == numbering::scattered ? scattered
                                                        : place % 3 * (INT_MAX / 2) + 1;
        const unsigned long long weight =
            random() % 4 == 0 ? 0 : static_cast<unsigned long long>(random()) << random() % 8;
        all.push_back({to_double(to_element(x)), index, weight});
        ++place;
      }
    }
    return all;
  }

  static std::vector<ww::indexed<T>> narrow(const std::vector<item>& all) {
    std::vector<ww::indexed<T>> result(all.size());
    for (std::size_t i = 0; i < all.size(); ++i) result[i] = {from_double<T>(all[i].value), all[i].index};
    return result;
  }

  static std::vector<unsigned long long> weights(const std::vector<item>& all) {
    std::vector<unsigned long long> result(all.size());
    for (std::size_t i = 0; i < all.size(); ++i) result[i] = all[i].weight;
    return result;
  }

  std::vector<item> all_;
  device_buffer<ww::indexed<T>> on_device_;
  device_buffer<unsigned long long> weights_;
};

template <class T, int N>
struct held {
  ww::vec<T, N> values;
  ww::vec<int, N> indices;

  __device__ held(const ww::indexed<T>* all, int thread) {
    for (int i = 0; i < N; ++i) {
      values[i] = all[thread * N + i].value;
      indices[i] = all[thread * N + i].index;
    }
  }
};

/// Only `in_two_teams` has two groups of several warps in a block, and only warps have two that share nothing else.
template <class Setting, class Scratch>
__device__ Scratch& scratch_of_group() {
  constexpr int groups = std::is_same_v<Setting, in_two_teams> || std::is_same_v<Setting, in_warp> ? 2 : 1;
  __shared__ Scratch storage[groups];
  return storage[Setting::group_of(ww::block<>{}.rank()) % groups];
}

using selecting_settings =
    testing::Types<alone, in_lanes<16>, in_lanes<4, 8>, in_lanes<16, 2, true>, in_mask, in_warp,
                   in_three_warps, in_two_teams, in_fixed_block<33>, in_fixed_block<16, 16>, in_block<1>,
                   in_block<5, 3, 3>, in_block<1024>, in_cluster<45, 3>, in_cluster<64, 4>>;

inline constexpr numbering numberings[] = {numbering::rising, numbering::scattered, numbering::repeated};

}  // namespace test
