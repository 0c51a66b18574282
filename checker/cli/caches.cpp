#include "cli/caches.hpp"

#include <cstdlib>

#include <unistd.h>

namespace checker::cli {
namespace {

namespace fs = std::filesystem;

struct cache {
  const char* variable;
  const char* folder;
  bool lasts = true;
};

constexpr cache caches[] = {
    {"CUDA_TILE_CACHE_DIR", "cuda-tile"},
    {"CUTE_DSL_CACHE_DIR", "cute-dsl"},
    {"DG_JIT_CACHE_DIR", "deep-gemm"},
    {"FLASH_ATTENTION_CUTE_DSL_CACHE_DIR", "flash-attn"},
    {"FLASHINFER_WORKSPACE_BASE", "flashinfer"},
    {"QUACK_CACHE_DIR", "quack"},
    {"TORCH_EXTENSIONS_DIR", "torch-extensions"},
    {"TRITON_CACHE_DIR", "triton"},
    {"TVM_FFI_CACHE_DIR", "tvm-ffi"},
    // These two do not notice that a header or a function that a kernel uses has changed, so a later run could check old code.
    {"CUPY_CACHE_DIR", "cupy", false},
    {"NUMBA_CACHE_DIR", "numba", false},
    // These also keep the winners of their tuning, so a later run would check no other configuration.
    {"TILELANG_CACHE_DIR", "tilelang", false},
    {"TORCHINDUCTOR_CACHE_DIR", "inductor", false},
    {"VLLM_CACHE_ROOT", "vllm", false},
};

fs::path folder_in(const char* variable) {
  const char* value = std::getenv(variable);
  return value != nullptr ? value : "";
}

/// The same folder as the operators' in python/warpwise/_build.py. Empty if there is none.
fs::path our_cache_folder() {
  const fs::path home = folder_in("HOME"), chosen = folder_in("WARPWISE_CACHE_DIR");
  if (!chosen.empty()) return *chosen.begin() == "~" ? home / chosen.lexically_relative("~") : chosen;
  if (const fs::path general = folder_in("XDG_CACHE_HOME"); !general.empty()) return general / "warpwise";
  return home.empty() ? home : home / ".cache/warpwise";
}

}  // namespace

fs::path open_cache_folder(const fs::path& scratch) {
  const fs::path ours = our_cache_folder();
  if (ours.empty()) return scratch;
  const fs::path folder = fs::absolute(ours / "checker");
  std::error_code ignored;
  fs::create_directories(folder, ignored);
  return access(folder.c_str(), W_OK) == 0 ? folder : scratch;
}

void divert_caches(const fs::path& scratch, const fs::path& cache_folder) {
  for (const cache& each : caches)
    setenv(each.variable, ((each.lasts ? cache_folder : scratch) / each.folder).c_str(), 1);
}

}  // namespace checker::cli
