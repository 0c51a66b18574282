// The example's matrix product beside cuBLAS.
#include <algorithm>
#include <cmath>
#include <random>

#include <cublas_v2.h>

#include "../examples/gemm/gemm.cuh"
#include "benchmarks.hpp"
#include "device.hpp"
#include "timing.hpp"

namespace bench {
namespace {

using gemm::bf16;

constexpr int side = 4096, sets = 3, turns = 9;
constexpr std::size_t count = std::size_t{side} * side;

void check_cublas(cublasStatus_t status) {
  if (status != CUBLAS_STATUS_SUCCESS) throw std::runtime_error(cublasGetStatusString(status));
}

std::vector<bf16> normal_values(unsigned seed) {
  std::mt19937 random(seed);
  std::normal_distribution<float> normal;
  std::vector<bf16> values(sets * count);
  for (bf16& each : values) each = normal(random);
  return values;
}

/// `gemm::multiply` lets a product start while the one before it ends. This launches the same kernel in plain stream order.
void multiply_without_overlap(warpwise::matrix<bf16> c, warpwise::matrix<const bf16> a,
                              warpwise::matrix<const bf16> b, cudaStream_t stream) {
  gemm::problem p{};
  p.rows = side / gemm::cluster_rows;
  p.columns = side / gemm::wgmma::columns;
  p.depth = side / gemm::stage_depth;
  warpwise::launch_config config{1,      gemm::threads, sizeof(gemm::shared_memory),
                                 stream, false,         gemm::blocks_in_cluster};
  int resident = 0;
  check(warpwise::first_error({warpwise::make_tensor_map(p.a, a), warpwise::make_tensor_map(p.b, b),
                               warpwise::make_tensor_map(p.c, c),
                               warpwise::resident_blocks(resident, config, gemm::multiply_tiles)}));
  config.grid = std::min(resident, p.rows * p.columns * gemm::blocks_in_cluster);
  check(warpwise::launch(config, gemm::multiply_tiles, p));
}

}  // namespace

void gemm_example(results& table) {
  int major = 0;
  check(cudaDeviceGetAttribute(&major, cudaDevAttrComputeCapabilityMajor, 0));
  if (major != 9) return;
  const device_array<bf16> a(normal_values(1)), b(normal_values(2)), ours(sets * count),
      ours_in_order(sets * count), theirs(sets * count);
  // As much as NVIDIA advises for Hopper.
  const device_array<char> workspace(32 << 20);
  const auto matrix = [](const device_array<bf16>& all, int set) {
    return warpwise::matrix{all.data() + set * count, side, side};
  };
  cublasHandle_t handle = nullptr;
  check_cublas(cublasCreate(&handle));

  const timed_call by_example = [&](int set, cudaStream_t stream) {
    check(gemm::multiply(matrix(ours, set), matrix(a, set), matrix(b, set), stream));
  };
  const timed_call by_example_in_order = [&](int set, cudaStream_t stream) {
    multiply_without_overlap(matrix(ours_in_order, set), matrix(a, set), matrix(b, set), stream);
  };
  const timed_call by_cublas = [&](int set, cudaStream_t stream) {
    const float one = 1, zero = 0;
    check_cublas(cublasSetStream(handle, stream));
    check_cublas(cublasSetWorkspace(handle, workspace.data(), workspace.size()));
    check_cublas(cublasGemmEx(handle, CUBLAS_OP_T, CUBLAS_OP_N, side, side, side, &one, matrix(b, set).data,
                              CUDA_R_16BF, side, matrix(a, set).data, CUDA_R_16BF, side, &zero,
                              matrix(theirs, set).data, CUDA_R_16BF, side, CUBLAS_COMPUTE_32F,
                              CUBLAS_GEMM_DEFAULT));
  };
  // In turns, since the GPU slows down as it draws more power.
  const timed_call calls[] = {by_cublas, by_example_in_order, by_example};
  std::vector<double> times[3];
  for (int i = 0; i < 3 * turns; ++i) times[i % 3].push_back(nanoseconds_per_call(sets, calls[i % 3]));
  for (auto& each : times) std::sort(each.begin(), each.end());
  check_cublas(cublasDestroy(handle));

  const std::vector<bf16> expected = theirs.to_host();
  const auto is_close = [](float x, float y) { return std::fabs(x - y) <= std::fabs(y) / 64 + 0.01F; };
  for (const std::vector<bf16>& found : {ours.to_host(), ours_in_order.to_host()}) {
    if (!std::equal(found.begin(), found.end(), expected.begin(), is_close))
      throw std::runtime_error("the example's product differs from that of cuBLAS");
  }
  table.add_case({{"gemm_example", "4096x4096x4096", "cublas", times[0][turns / 2]},
                  {"gemm_example", "4096x4096x4096", "warpwise_no_overlap", times[1][turns / 2]},
                  {"gemm_example", "4096x4096x4096", "warpwise", times[2][turns / 2]}});
}

}  // namespace bench
