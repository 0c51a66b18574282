// The end of a decode step: a batch of logits becomes one token for each request, each with settings of its own.
#include <algorithm>
#include <cstdint>
#include <cstdio>
#include <random>
#include <vector>

#include <warpwise/kernels/sample.cuh>

#include "host_tools.hpp"

namespace ww = warpwise;
using example::check;

namespace {

template <class T>
T* copy_to_device(const std::vector<T>& values) {
  T* memory = example::allocate<T>(static_cast<std::int64_t>(values.size()));
  check(cudaMemcpy(memory, values.data(), values.size() * sizeof(T), cudaMemcpyHostToDevice));
  return memory;
}

constexpr int top_k = 50;

/// Whether a token is the best of its row if that is greedy, and else among the best `top_k`.
bool is_allowed(const float* row, int columns, float temperature, int token) {
  if (token < 0 || token >= columns) return false;
  const auto better = std::count_if(row, row + columns, [&](float x) { return x > row[token]; });
  return better < (temperature == 0 ? 1 : top_k);
}

}  // namespace

int main() {
  const cudaDeviceProp device = example::find_device();
  const bool simulated = example::is_simulated(device);
  const int requests = simulated ? 4 : 64, vocabulary = simulated ? 20000 : 151936;

  std::mt19937 random(1);
  std::normal_distribution<float> normal(0, 3);
  std::vector<float> logits(std::size_t{1} * requests * vocabulary), temperatures(requests);
  std::vector<std::uint64_t> seeds(requests);
  for (float& each : logits) each = normal(random);
  for (int i = 0; i < requests; ++i) {
    temperatures[i] = i % 4 == 0 ? 0 : 0.8F;
    seeds[i] = random();
  }

  const ww::matrix batch{copy_to_device(logits), requests, vocabulary};
  int* tokens = example::allocate<int>(requests);
  ww::sample_settings settings;
  settings.temperature = ww::per_row(copy_to_device(temperatures));
  settings.top_k = top_k;
  settings.top_p = 0.9F;
  settings.seed = ww::per_row(copy_to_device(seeds));
  std::uint64_t step = 0;
  const double microseconds = example::time_calls(simulated ? 1 : 15, [&] {
    settings.offset = step++;
    return ww::sample(tokens, batch, settings, nullptr);
  });

  std::vector<int> drawn(requests);
  check(cudaMemcpy(drawn.data(), tokens, drawn.size() * sizeof(int), cudaMemcpyDeviceToHost));
  bool right = true;
  for (std::size_t i = 0; i < drawn.size(); ++i)
    right = right && is_allowed(&logits[i * vocabulary], vocabulary, temperatures[i], drawn[i]);
  std::printf("%s: %d rows of %d logits gave the tokens %d, %d, %d, ...: %s", device.name, requests,
              vocabulary, drawn[0], drawn[1], drawn[2], right ? "verified" : "WRONG");
  if (!simulated) std::printf(", in %.1f microseconds a step", microseconds);
  std::printf("\n");
  return right ? EXIT_SUCCESS : EXIT_FAILURE;
}
