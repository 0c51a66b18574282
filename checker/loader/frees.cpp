#include "loader/frees.hpp"

#include <bit>

#include "loader/runtime_link.hpp"

namespace checker::loader {
namespace {

std::size_t (*usable_size)(void*);
void (*real_free)(void*);
void* (*real_realloc)(void*, std::size_t);
int (*real_munmap)(void*, std::size_t);

auto listener_for(const void* start) {
  const host::system_hooks* hooks = runtime_hooks;
  return hooks != nullptr && start != nullptr ? hooks->on_release.load() : nullptr;
}

void free_and_tell(void* start) {
  if (const auto tell = listener_for(start)) tell(start, usable_size(start));
  real_free(start);
}

void* realloc_and_tell(void* start, std::size_t bytes) {
  const auto tell = listener_for(start);
  if (tell == nullptr) return real_realloc(start, bytes);
  const std::size_t bytes_before = usable_size(start);
  void* const result = real_realloc(start, bytes);
  if (result != start && (result != nullptr || bytes == 0)) tell(start, bytes_before);
  return result;
}

int munmap_and_tell(void* start, std::size_t bytes) {
  if (const auto tell = listener_for(start)) tell(start, bytes);
  return real_munmap(start, bytes);
}

template <class Function>
void wrap(const c_library& library, std::string_view name, Function*& real, Function* wrapper) {
  real = std::bit_cast<Function*>(library.address_of(name));
  library.export_instead(name, std::bit_cast<std::uintptr_t>(wrapper));
}

}  // namespace

void follow_frees(const c_library& library) {
  usable_size = std::bit_cast<std::size_t (*)(void*)>(library.address_of("malloc_usable_size"));
  if (usable_size == nullptr) return;
  wrap(library, "free", real_free, free_and_tell);
  wrap(library, "realloc", real_realloc, realloc_and_tell);
  wrap(library, "munmap", real_munmap, munmap_and_tell);
}

}  // namespace checker::loader
