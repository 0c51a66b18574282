#include <algorithm>
#include <cctype>
#include <cstdio>
#include <cstdlib>
#include <stdexcept>
#include <string>
#include <vector>

#include "benchmarks.hpp"
#include "device.hpp"

namespace {

struct benchmark {
  const char* name;
  void (*run)(bench::results&);
};

constexpr benchmark benchmarks[] = {
    {"gather_rows", bench::gather_rows},
    {"scatter_rows", bench::scatter_rows},
    {"stage_rows", bench::stage_rows},
    {"warp_max", bench::warp_max},
    {"warp_arg_max", bench::warp_arg_max},
    {"warp_sum", bench::warp_sum},
    {"warp_sum8", bench::warp_sum8},
    {"warp_scan", bench::warp_scan},
    {"block_sum", bench::block_sum},
    {"transpose_2x2", bench::transpose_2x2},
    {"warp_top_k", bench::warp_top_k},
    {"warp_sort", bench::warp_sort},
    {"block_top_k", bench::block_top_k},
    {"block_sort", bench::block_sort},
    {"barrier", bench::barrier},
    {"grid_sync", bench::grid_sync},
    {"tile_copy", bench::tile_copy},
    {"cluster_sum", bench::cluster_sum},
    {"packet_handoff", bench::packet_handoff},
#ifdef WARPWISE_BENCH_HAS_CUBLAS
    {"gemm_example", bench::gemm_example},
#endif
};

const benchmark& find_benchmark(const std::string& name) {
  std::string known;
  for (const benchmark& each : benchmarks) {
    if (name == each.name) return each;
    known += std::string(" ") + each.name;
  }
  throw std::runtime_error("no benchmark is called '" + name + "'; there are:" + known);
}

/// "NVIDIA H100 80GB HBM3" becomes "nvidia-h100-80gb-hbm3".
std::string gpu_file_name() {
  cudaDeviceProp device{};
  if (const warpwise::status found = cudaGetDeviceProperties(&device, 0); !found.ok()) {
    throw std::runtime_error(std::string("the benchmarks need an NVIDIA GPU: ") + found.message());
  }
  std::string name = device.name;
  std::transform(name.begin(), name.end(), name.begin(),
                 [](unsigned char c) { return std::isalnum(c) != 0 ? std::tolower(c) : '-'; });
  return name + ".csv";
}

}  // namespace

int main(int argc, char** argv) try {
  if (argc < 2) throw std::runtime_error("usage: warpwise-bench RESULTS_FOLDER [BENCHMARK...]");
  std::vector<benchmark> chosen;
  for (int i = 2; i < argc; ++i) chosen.push_back(find_benchmark(argv[i]));
  if (chosen.empty()) chosen.assign(std::begin(benchmarks), std::end(benchmarks));

  const std::filesystem::path file = std::filesystem::path(argv[1]) / gpu_file_name();
  bench::results table;
  for (const benchmark& each : chosen) each.run(table);
  table.merge_into(file);
  std::printf("Wrote %s\n", file.c_str());
  return EXIT_SUCCESS;
} catch (const std::exception& error) {
  std::fprintf(stderr, "warpwise-bench: %s\n", error.what());
  return EXIT_FAILURE;
}
