#include "loader/children.hpp"

#include <algorithm>
#include <array>
#include <bit>
#include <cerrno>
#include <climits>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <utility>

#include <alloca.h>
#include <dlfcn.h>
#include <sys/auxv.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "loader/system_calls.hpp"
#include "report/run_files.hpp"

#if defined(__x86_64__)

namespace checker::loader {
namespace {

/// posix_spawn's child has a stack of 32 KiB.
constexpr std::size_t most_bytes_on_stack = 16 << 10;
constexpr std::string_view audit_prefix = "LD_AUDIT=";

/// As they stand in an environment.
std::array<char, PATH_MAX + 64> audit_entry, folder_entry;

bool names_loader(const char* entry) {
  return std::string_view(entry).starts_with(audit_prefix) &&
         std::strstr(entry, &audit_entry[audit_prefix.size()]) != nullptr;
}

bool names_folder(const char* entry) {
  return std::strncmp(entry, folder_entry.data(), std::strlen(report::folder_variable) + 1) == 0;
}

/// Empty in that program itself, which must get the real compiler.
std::array<char, PATH_MAX> compiler_wrapper;

bool is_compiler(const char* path) {
  if (path == nullptr || compiler_wrapper[0] == '\0') return false;
  const std::string_view name = basename(path);
  // execvp tries each folder of the PATH.
  return (name == "nvcc" || name.starts_with("ptxas")) &&
         make_system_call({SYS_access, {std::bit_cast<long>(path), X_OK}}) == 0;
}

std::span<char* const> up_to_null(char* const* list) {
  std::size_t count = 0;
  while (list != nullptr && list[count] != nullptr) ++count;
  return {list, count};
}

/// It may run between vfork and exec, where the heap is the parent's.
int execute(const char* path, char* const* arguments, char* const* environment) {
  const std::span variables = up_to_null(environment);
  const bool has_loader = std::ranges::any_of(variables, names_loader);
  const bool has_folder = std::ranges::any_of(variables, names_folder);
  const bool is_wrapped = is_compiler(path);
  if (!has_loader || !has_folder || is_wrapped) {
    const std::span words = up_to_null(is_wrapped ? arguments : nullptr);
    const std::size_t bytes = (variables.size() + 3 + words.size() + 3) * sizeof(char*);
    void* room = bytes <= most_bytes_on_stack
                     ? alloca(bytes)
                     : mmap(nullptr, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (room == MAP_FAILED) {
      set_programs_errno(ENOMEM);
      return -1;
    }
    auto* next = static_cast<char**>(room);
    environment = next;
    if (!has_loader) *next++ = audit_entry.data();
    if (!has_folder) *next++ = folder_entry.data();
    next = std::ranges::copy(variables, next).out;
    *next++ = nullptr;
    if (is_wrapped) {
      arguments = next;
      *next++ = compiler_wrapper.data();
      *next++ = const_cast<char*>(std::exchange(path, compiler_wrapper.data()));
      *std::ranges::copy(words, next).out = nullptr;
    }
  }
  const long result = make_system_call(
      {SYS_execve,
       {std::bit_cast<long>(path), std::bit_cast<long>(arguments), std::bit_cast<long>(environment)}});
  set_programs_errno(static_cast<int>(-result));
  return -1;
}

}  // namespace

void follow_children(const c_library& library) {
  const char* folder = std::getenv(report::folder_variable);
  if (folder == nullptr) return;
  Dl_info self{};
  dladdr(audit_entry.data(), &self);
  std::snprintf(audit_entry.data(), audit_entry.size(), "LD_AUDIT=%s", self.dli_fname);
  std::snprintf(folder_entry.data(), folder_entry.size(), "%s=%s", report::folder_variable, folder);
  const auto* program = std::bit_cast<const char*>(getauxval(AT_EXECFN));
  if (program == nullptr || std::strcmp(basename(program), WARPWISE_COMPILE_FILE) != 0) {
    std::snprintf(compiler_wrapper.data(), compiler_wrapper.size(), "%.*s%s",
                  static_cast<int>(basename(self.dli_fname) - self.dli_fname), self.dli_fname,
                  WARPWISE_COMPILE_FILE);
  }

  static constexpr auto slot = execute;
  if (!library.find_errno() || !library.replace("execve", static_cast<const void*>(&slot)))
    std::fputs("warpwise-check: on this system, a child with a fresh environment is not checked\n", stderr);
}

}  // namespace checker::loader

#else

void checker::loader::follow_children(const c_library&) {}

#endif
