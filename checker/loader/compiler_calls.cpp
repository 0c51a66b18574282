#include "loader/compiler_calls.hpp"

#include <array>
#include <atomic>
#include <bit>
#include <cstring>
#include <utility>

#include "loader/runtime_link.hpp"

namespace checker::loader {
namespace {

using word = std::uintptr_t;

/// Ours is named like the real one, after this prefix.
constexpr std::size_t prefix_length = sizeof "warpwise_" - 1;
constexpr const char* watchers[] = {
    "warpwise_nvrtcCreateProgram",      "warpwise_nvrtcDestroyProgram", "warpwise_nvrtcGetPTX",
    "warpwise_nvrtcCompileProgram",     "warpwise_nvrtcGetCUBIN",       "warpwise_nvJitLinkCreate",
    "warpwise_nvJitLinkAddData",        "warpwise_nvJitLinkAddFile",    "warpwise_nvJitLinkDestroy",
    "warpwise_nvJitLinkGetLinkedCubin",
};

/// One for each real function: a process may hold several versions of a library, each with several of a function.
struct binding {
  std::atomic<word> real;
  std::atomic<const char*> watcher;
};

std::array<binding, 128> bindings;

/// No watched function takes more arguments than these.
template <std::size_t Index>
int stand_in(word a, word b, word c, word d, word e, word f) {
  const auto watcher = reinterpret_cast<int (*)(word, word, word, word, word, word, word)>(
      runtime_function(bindings[Index].watcher));
  return watcher(bindings[Index].real, a, b, c, d, e, f);
}

constexpr auto stand_ins = []<std::size_t... Index>(std::index_sequence<Index...>) {
  return std::array{stand_in<Index>...};
}(std::make_index_sequence<bindings.size()>());

/// nvJitLink also has names such as __nvJitLinkCreate_13_0.
bool is_version_of(const char* name, const char* plain) {
  name += std::strspn(name, "_");
  const std::size_t length = std::strlen(plain);
  return std::strncmp(name, plain, length) == 0 && (name[length] == '\0' || name[length] == '_');
}

}  // namespace

std::uintptr_t watch_compiler_call(const char* name, std::uintptr_t real) {
  for (const char* watcher : watchers) {
    if (!is_version_of(name, watcher + prefix_length)) continue;
    for (std::size_t i = 0; i < bindings.size(); ++i) {
      word held = 0;
      if (!bindings[i].real.compare_exchange_strong(held, real) && held != real) continue;
      bindings[i].watcher = watcher;
      return std::bit_cast<word>(stand_ins[i]);
    }
  }
  return real;
}

}  // namespace checker::loader
