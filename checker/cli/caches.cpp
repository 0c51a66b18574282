#include "cli/caches.hpp"

#include <cstdlib>

#include <unistd.h>

namespace checker::cli {
namespace {

namespace fs = std::filesystem;

enum class lifetime { lasting, command, schedule };

struct cache {
  const char* variable;
  const char* folder;
  lifetime kept_for = lifetime::lasting;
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
    {"CUPY_CACHE_DIR", "cupy", lifetime::command},
    {"NUMBA_CACHE_DIR", "numba", lifetime::command},
    // These also keep the winners of their tuning, so a later schedule would check no other configuration.
    {"FLASHINFER_AUTOTUNE_CACHE_DIR", "flashinfer-tuning", lifetime::schedule},
    {"TILELANG_CACHE_DIR", "tilelang", lifetime::schedule},
    {"TORCHINDUCTOR_CACHE_DIR", "inductor", lifetime::schedule},
    {"VLLM_CACHE_ROOT", "vllm", lifetime::schedule},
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

void divert_caches(const report::settings& settings, const fs::path& schedule_folder) {
  for (const cache& each : caches) {
    const fs::path parent = each.kept_for == lifetime::lasting   ? fs::path(settings.cache_folder)
                            : each.kept_for == lifetime::command ? fs::path(settings.scratch_folder)
                                                                 : schedule_folder;
    setenv(each.variable, (parent / each.folder).c_str(), 1);
  }
}

}  // namespace checker::cli
