// Multiplies two matrices with gemm.cuh, and checks every element.
//
//   warpwise-gemm [M N K]      N and K are multiples of 8
#include <random>

#include "../host_tools.hpp"
#include "gemm.cuh"

namespace {

using example::check;
using gemm::bf16;

/// Of small integers, whose sums are exact in any order.
struct operand {
  operand(int rows, int columns, unsigned seed) : values(static_cast<std::size_t>(rows) * columns) {
    std::mt19937 random(seed);
    for (float& each : values) each = static_cast<float>(random() % 7) - 3;
    const std::vector<bf16> narrow(values.begin(), values.end());
    on_device = {example::allocate<bf16>(static_cast<std::int64_t>(values.size())), rows, columns};
    check(cudaMemcpy(on_device.data, narrow.data(), narrow.size() * sizeof(bf16), cudaMemcpyHostToDevice));
  }

  std::vector<float> values;
  warpwise::matrix<bf16> on_device;
};

}  // namespace

int main(int argc, char** argv) {
  // No size is a multiple of its tile, and the depth goes round the stages more than once.
  int sizes[] = {300, 264, 392};
  for (int i = 1; i < argc && argc == 4; ++i)
    sizes[i - 1] = static_cast<int>(std::clamp(std::strtol(argv[i], nullptr, 10), 0L, 1L << 20));
  const auto [m, n, k] = sizes;
  if ((argc != 1 && argc != 4) || std::min({m, n, k}) == 0) {
    std::fprintf(stderr, "usage: warpwise-gemm [M N K]\n");
    return EXIT_FAILURE;
  }
  if (example::find_device().major != 9) {
    std::printf("Skipped: this example needs sm_90.\n");
    return EXIT_SUCCESS;
  }

  const operand a(m, k, 1), b(n, k, 2), c(m, n, 3);
  check(gemm::multiply(c.on_device, a.on_device, b.on_device, nullptr));
  std::vector<bf16> results(c.values.size());
  check(cudaMemcpy(results.data(), c.on_device.data, results.size() * sizeof(bf16), cudaMemcpyDeviceToHost));
  std::size_t wrong = 0;
  for (std::size_t i = 0; i < results.size(); ++i) {
    float sum = 0;
    for (int j = 0; j < k; ++j) sum += a.values[i / n * k + j] * b.values[i % n * k + j];
    wrong += results[i] == bf16(sum) ? 0 : 1;
  }
  std::printf("%d x %d x %d: %zu of %zu elements are wrong\n", m, n, k, wrong, results.size());
  return wrong == 0 ? EXIT_SUCCESS : EXIT_FAILURE;
}
