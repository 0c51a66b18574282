// Steers the dynamic linker, through its audit interface, in every process of the program. Unlike a preloaded
// library, this leaves no real runtime to fall through to, and also serves dlopen and dlsym. It runs apart
// from the program, with only the C library.
#include <climits>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <string_view>

#include <dlfcn.h>
#include <link.h>
#include <unistd.h>

#include "report/run_files.hpp"

namespace {

namespace report = checker::report;

bool names_library(const char* path, std::string_view start) {
  const char* slash = std::strrchr(path, '/');
  return std::strncmp(slash != nullptr ? slash + 1 : path, start.data(), start.size()) == 0;
}

/// Our runtime lies beside this library.
char* runtime_path() {
  static char path[PATH_MAX];
  Dl_info self{};
  dladdr(path, &self);
  const char* slash = std::strrchr(self.dli_fname, '/');
  std::snprintf(path, sizeof path, "%.*s/%s", static_cast<int>(slash - self.dli_fname), self.dli_fname,
                WARPWISE_RUNTIME_FILE);
  return path;
}

[[noreturn]] void refuse_driver(const link_map& asker) {
  char program[PATH_MAX] = {};
  if (readlink("/proc/self/exe", program, sizeof program - 1) < 0) std::strcpy(program, "the program");
  char path[PATH_MAX];
  const char* folder = std::getenv(report::folder_variable);
  std::snprintf(path, sizeof path, "%s/%s", folder != nullptr ? folder : "", report::refusals_file);
  std::FILE* opened = folder != nullptr ? std::fopen(path, "a") : nullptr;
  std::FILE* out = opened != nullptr ? opened : stderr;
  std::fprintf(
      out,
      "%s asks for the GPU's driver, so it has the static CUDA runtime or uses the driver API. Build it with "
      "-cudart shared (in CMake, CUDA_RUNTIME_LIBRARY Shared), and call only the runtime API\n",
      asker.l_name[0] != '\0' ? asker.l_name : program);
  std::fflush(out);
  _exit(report::exit_refused);
}

}  // namespace

extern "C" {

[[gnu::visibility("default")]] unsigned la_version(unsigned version) { return version; }

[[gnu::visibility("default")]] char* la_objsearch(const char* name, uintptr_t* cookie, unsigned flag) {
  if (flag == LA_SER_ORIG) {
    // Wheels bundle the runtime under a name with a hash.
    if (names_library(name, "libcudart.so") || names_library(name, "libcudart-")) return runtime_path();
    if (names_library(name, "libcuda.so")) refuse_driver(**reinterpret_cast<link_map**>(cookie));
  }
  return const_cast<char*>(name);
}
}
