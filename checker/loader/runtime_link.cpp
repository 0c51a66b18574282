#include "loader/runtime_link.hpp"

#include <bit>
#include <climits>
#include <cstdio>
#include <cstdlib>
#include <cstring>

#include <dlfcn.h>
#include <fcntl.h>
#include <sys/sendfile.h>
#include <unistd.h>

#include "loader/elf_file.hpp"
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

char* alias_named(const char* name) {
  static char path[PATH_MAX];
  char original[PATH_MAX], unfinished[PATH_MAX];
  const char* folder = std::getenv(report::folder_variable);
  if (folder == nullptr) return runtime_path();
  std::snprintf(original, sizeof original, "%.*s/%s",
                static_cast<int>(std::strrchr(runtime_path(), '/') - runtime_path()), runtime_path(),
                WARPWISE_ALIAS_FILE);
  std::snprintf(path, sizeof path, "%s/%s", folder, name);
  std::snprintf(unfinished, sizeof unfinished, "%s/%s.%d", folder, name, getpid());
  const int from = open(original, O_RDONLY | O_CLOEXEC);
  const int to = open(unfinished, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, S_IRWXU);
  if (from < 0 || to < 0 || sendfile(to, from, nullptr, INT_MAX) <= 0 || std::rename(unfinished, path) != 0)
    refuse(original, "it cannot be copied to the folder for temporary files");
  close(from);
  close(to);
  return path;
}

void* runtime_function(const char* name) {
  void* runtime = dlmopen(LM_ID_BASE, runtime_path(), RTLD_NOW);
  void* function = runtime != nullptr ? dlsym(runtime, name) : nullptr;
  if (function == nullptr) refuse(name, dlerror());
  return function;
}

void find_runtime_hooks(std::uintptr_t load_address) {
  if (const std::uint64_t offset = elf_file(runtime_path()).exported(host::system_hooks_name); offset != 0)
    runtime_hooks = std::bit_cast<const host::system_hooks*>(load_address + offset);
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
