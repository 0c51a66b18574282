// Requests with a bias and penalties: their logits in float64, and their state in device memory.
#pragma once

#include <map>

#include "kernels/sampling.cuh"

namespace test {

struct adjusted_request {
  filters filter;
  float repetition = 1, frequency = 0, presence = 0;
  std::vector<int> counts;
  std::vector<bool> in_prompt;
  std::vector<std::pair<int, float>> bias;
  std::uint64_t seed = 0;

  /// Every number is a short sum of powers of two. The logits are such too, so that floats and doubles agree on every tie.
  static adjusted_request random(int columns, unsigned number) {
    std::mt19937 random(number);
    const auto one_of = [&](auto first, auto... others) {
      const decltype(first) all[] = {first, others...};
      return all[random() % std::size(all)];
    };
    adjusted_request made;
    made.filter = {one_of(0.0F, 0.5F, 1.0F, 1.0F, 3.0F), one_of(0, 0, 9, 50, 600, 2100),
                   one_of(1.0F, 0.9F, 0.4F), one_of(0.0F, 0.0F, 0.05F)};
    made.repetition = one_of(1.0F, 2.0F, 0.5F);
    made.frequency = one_of(0.0F, 0.25F, -0.125F);
    made.presence = one_of(0.0F, 1.5F);
    for (int i = 0; i < columns; ++i) {
      made.counts.push_back(one_of(0, 0, 0, 0, 0, 1, 7));
      made.in_prompt.push_back(random() % 3 == 0);
    }
    // Some tokens come twice, and some are outside the vocabulary.
    for (int i = one_of(0, 3, 200, 1024); i > 0; --i)
      made.bias.emplace_back(static_cast<int>(random() % (columns + 40)) - 20,
                             one_of(-INFINITY, -2.5F, 3.0F, 8.25F));
    made.seed = random();
    return made;
  }

  doubles adjusted(doubles row) const {
    std::map<int, float> latest;
    for (const auto& [token, value] : bias) latest[token] = value;
    for (std::size_t i = 0; i < row.size(); ++i) {
      double& x = row[i];
      if (const auto found = latest.find(static_cast<int>(i)); found != latest.end()) x += found->second;
      if (counts[i] > 0 || in_prompt[i]) x = x > 0 ? x / repetition : x * repetition;
      if (counts[i] > 0) x -= static_cast<double>(frequency) * counts[i] + presence;
    }
    return row;
  }
};

/// Multiples of 1/8 that every type of logit can hold.
inline doubles coarse_row(int columns, unsigned seed) {
  doubles row = row_of(pattern::random, columns, seed);
  for (double& x : row) x = std::round(x * 8) / 8 + 0.0;
  return row;
}

class requests_on_device {
 public:
  explicit requests_on_device(const std::vector<adjusted_request>& all)
      : all_(all), count_(static_cast<int>(all.size())), columns_(static_cast<int>(all[0].counts.size())) {}

  /// They are all by request.
  warpwise::sample_settings settings() const {
    using warpwise::per_request;
    warpwise::sample_settings made;
    made.temperature = per_request(temperatures_.data());
    made.top_k = per_request(top_ks_.data());
    made.top_p = per_request(top_ps_.data());
    made.min_p = per_request(min_ps_.data());
    made.seed = per_request(seeds_.data());
    made.order = all_[0].filter.order;
    made.bias = {warpwise::matrix{biased_.data(), count_, most_biased},
                 {biases_.data(), count_, most_biased},
                 lengths_.data()};
    made.penalties = {{counts_.data(), count_, columns_},
                      {in_prompt_.data(), count_, words()},
                      per_request(repetitions_.data()),
                      per_request(frequencies_.data()),
                      per_request(presences_.data())};
    return made;
  }

 private:
  static constexpr int most_biased = 1024;
  int words() const { return (columns_ + 31) / 32; }

  /// `each` values of every request.
  template <class T, class At>
  std::vector<T> listed(int each, At at) const {
    std::vector<T> values;
    for (const adjusted_request& request : all_)
      for (int i = 0; i < each; ++i)
        values.push_back(static_cast<T>(at(request, static_cast<std::size_t>(i))));
    return values;
  }

  template <class T, class Owner>
  std::vector<T> listed(T Owner::* member) const {
    return listed<T>(1, [&](const adjusted_request& request, std::size_t) {
      if constexpr (std::is_same_v<Owner, filters>) {
        return request.filter.*member;
      } else {
        return request.*member;
      }
    });
  }

  static std::uint32_t word_of(const adjusted_request& request, std::size_t word) {
    std::uint32_t bits = 0;
    for (std::size_t i = 32 * word; i < std::min(32 * word + 32, request.in_prompt.size()); ++i)
      bits |= (request.in_prompt[i] ? 1U : 0U) << i % 32;
    return bits;
  }

  /// What follows a request's bias would forbid token 0, if it were read.
  static std::pair<int, float> bias_of(const adjusted_request& request, std::size_t i) {
    return i < request.bias.size() ? request.bias[i] : std::pair{0, -INFINITY};
  }

  std::vector<adjusted_request> all_;
  int count_, columns_;
  device_buffer<float> temperatures_{listed(&filters::temperature)}, top_ps_{listed(&filters::top_p)},
      min_ps_{listed(&filters::min_p)}, repetitions_{listed(&adjusted_request::repetition)},
      frequencies_{listed(&adjusted_request::frequency)}, presences_{listed(&adjusted_request::presence)};
  device_buffer<int> top_ks_{listed(&filters::top_k)};
  device_buffer<std::uint64_t> seeds_{listed(&adjusted_request::seed)};
  device_buffer<int> counts_{
      listed<int>(columns_, [](const auto& request, std::size_t i) { return request.counts[i]; })};
  device_buffer<std::uint32_t> in_prompt_{listed<std::uint32_t>(words(), word_of)};
  device_buffer<int> lengths_{
      listed<int>(1, [](const auto& request, std::size_t) { return request.bias.size(); })};
  device_buffer<std::int64_t> biased_{listed<std::int64_t>(
      most_biased, [](const auto& request, std::size_t i) { return bias_of(request, i).first; })};
  device_buffer<float> biases_{listed<float>(
      most_biased, [](const auto& request, std::size_t i) { return bias_of(request, i).second; })};
};

/// Room for all that can be asked about some rows, and its check.
class reports {
 public:
  reports(int rows, int best)
      : best_(best), logarithms_(rows), ranks_(rows), tokens_(rows, best), of_best_(rows, best) {}

  void ask(warpwise::sample_settings& settings, warpwise::sampling_stage stage) {
    stage_ = settings.stage = stage;
    settings.log_probabilities = logarithms_.data();
    settings.ranks = ranks_.data();
    settings.best_tokens = tokens_.view();
    settings.best_log_probabilities = of_best_.view();
  }

  void expect_right(int row, int token, const doubles& raw, const doubles& adjusted, const filters& f) const {
    using warpwise::sampling_stage;
    const doubles& logits = stage_ == sampling_stage::raw ? raw : adjusted;
    const float temperature = stage_ == sampling_stage::raw || f.temperature == 0 ? 1 : f.temperature;
    const doubles odds = odds_of(logits, stage_ == sampling_stage::after_filters ? f : filters{temperature});
    const auto expect_logarithm = [&](double found, int of) {
      if (odds[of] == 0) {
        EXPECT_EQ(found, -infinity) << "token " << of;
      } else {
        EXPECT_NEAR(found, std::log(odds[of]), 4e-5) << "token " << of;
      }
    };
    const std::vector<int> order = ranking(logits.data(), static_cast<int>(logits.size()));
    expect_logarithm(logarithms_.read()[row], token);
    EXPECT_EQ(ranks_.read()[row], std::find(order.begin(), order.end(), token) - order.begin() + 1);
    const doubles tokens = tokens_.read(), of_best = of_best_.read();
    for (int i = 0; i < best_; ++i) {
      ASSERT_EQ(tokens[row * best_ + i], order[i]) << "place " << i;
      expect_logarithm(of_best[row * best_ + i], order[i]);
    }
  }

  void expect_unused(int row) const {
    EXPECT_TRUE(std::isnan(logarithms_.read()[row]));
    EXPECT_EQ(ranks_.read()[row], 0);
    for (int i = row * best_; i < (row + 1) * best_; ++i)
      EXPECT_TRUE(tokens_.read()[i] == -1 && std::isnan(of_best_.read()[i]));
  }

 private:
  int best_;
  warpwise::sampling_stage stage_{};
  device_buffer<float> logarithms_;
  device_buffer<int> ranks_;
  device_matrix<int> tokens_;
  device_matrix<float> of_best_;
};

}  // namespace test
