#pragma once

#include <string>

#include <dlfcn.h>

namespace checker::api {

/// A name that this library exports, or null.
inline void* own_symbol(std::string_view name) {
  static void* const self = [] {
    Dl_info file{};
    dladdr(static_cast<const void*>(&self), &file);
    return dlopen(file.dli_fname, RTLD_NOW | RTLD_NOLOAD);
  }();
  return dlsym(self, std::string(name).c_str());
}

}  // namespace checker::api
