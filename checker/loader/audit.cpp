// Steers the dynamic linker, through its audit interface, in every process of the program. Unlike a preloaded
// library, this leaves no real runtime or driver to fall through to, and also serves dlopen and dlsym.
#include <cstring>
#include <string_view>

#include <link.h>

#include "loader/children.hpp"
#include "loader/compiler_calls.hpp"
#include "loader/frees.hpp"
#include "loader/messages.hpp"
#include "loader/redirect.hpp"
#include "loader/runtime_link.hpp"
#include "loader/system_calls.hpp"

namespace {

using namespace checker::loader;

bool is_runtime_loaded = false;

/// Wheels bundle a library under a name with a hash, such as libcudart-1a2b.so or libcudart.1a2b.so.
bool names_library(const char* path, std::string_view stem) {
  const char* name = basename(path);
  return std::strncmp(name, stem.data(), stem.size()) == 0 &&
         (name[stem.size()] == '.' || name[stem.size()] == '-');
}

bool is_compiler(const link_map& file) {
  return names_library(file.l_name, "libnvrtc") || names_library(file.l_name, "libnvJitLink");
}

bool is_ours(const link_map& file) { return std::strcmp(file.l_name, runtime_path()) == 0; }

const link_map& file_of(const uintptr_t* cookie) { return **reinterpret_cast<link_map* const*>(cookie); }

}  // namespace

#pragma GCC visibility push(default)
extern "C" {

unsigned la_version(unsigned version) { return version; }

char* la_objsearch(const char* name, uintptr_t*, unsigned flag) {
  if (flag != LA_SER_ORIG) return const_cast<char*>(name);
  if (names_library(name, "libcudart"))
    return is_runtime_loaded ? alias_named(basename(name)) : runtime_path();
  return names_library(name, "libcuda") || names_library(name, "libnvidia-ml") ? runtime_path()
                                                                               : const_cast<char*>(name);
}

unsigned la_objopen(link_map* file, Lmid_t space, uintptr_t*) {
  if (space == LM_ID_BASE && names_library(file->l_name, "libc.so")) {
    const c_library library(file->l_name, file->l_addr);
    watch_system_calls(library);
    follow_children(library);
    follow_frees(library);
    follow_semaphores(library);
  }
  if (is_ours(*file)) {
    is_runtime_loaded = true;
    find_runtime_hooks(file->l_addr);
    return 0;
  }
  if (is_compiler(*file)) return LA_FLG_BINDTO;
  if (names_library(file->l_name, "libcublas") || names_library(file->l_name, "libcublasLt"))
    redirect_library(file->l_name, file->l_addr, blas_prefix);
  if (names_library(file->l_name, "libnccl")) redirect_library(file->l_name, file->l_addr, nccl_prefix);
  redirect_static_runtime(file->l_name[0] != '\0' ? file->l_name : "/proc/self/exe", file->l_addr);
  return LA_FLG_BINDFROM;
}

uintptr_t la_symbind64(Elf64_Sym* symbol, unsigned, uintptr_t* user, uintptr_t* provider, unsigned*,
                       const char* name) {
  // For dlsym this is called if either file asked for it.
  const bool is_watched =
      is_compiler(file_of(provider)) && !is_compiler(file_of(user)) && !is_ours(file_of(user));
  return is_watched ? watch_compiler_call(name, symbol->st_value) : symbol->st_value;
}
}
#pragma GCC visibility pop
