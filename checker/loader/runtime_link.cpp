#include "loader/runtime_link.hpp"

#include <climits>
#include <cstdio>
#include <cstdlib>
#include <cstring>

#include <dlfcn.h>
#include <unistd.h>

#include "report/run_files.hpp"

namespace checker::loader {

char* runtime_path() {
  static char path[PATH_MAX];
  // The first call is from an audit hook, before the program has threads.
  if (path[0] != '\0') return path;
  Dl_info self{};
  dladdr(path, &self);
  const char* slash = std::strrchr(self.dli_fname, '/');
  std::snprintf(path, sizeof path, "%.*s/%s", static_cast<int>(slash - self.dli_fname), self.dli_fname,
                WARPWISE_RUNTIME_FILE);
  return path;
}

void* runtime_function(const char* name) {
  void* runtime = dlmopen(LM_ID_BASE, runtime_path(), RTLD_NOW);
  void* function = runtime != nullptr ? dlsym(runtime, name) : nullptr;
  if (function == nullptr) refuse(name, dlerror());
  return function;
}

void refuse(const char* file, const char* problem) {
  char path[PATH_MAX];
  const char* folder = std::getenv(report::folder_variable);
  std::snprintf(path, sizeof path, "%s/%s", folder != nullptr ? folder : "", report::refusals_file);
  std::FILE* opened = folder != nullptr ? std::fopen(path, "a") : nullptr;
  std::FILE* out = opened != nullptr ? opened : stderr;
  std::fprintf(out, "%s: %s\n", file, problem);
  std::fflush(out);
  _exit(report::exit_refused);
}

}  // namespace checker::loader
