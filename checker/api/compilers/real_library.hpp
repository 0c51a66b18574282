// The loader hands us some calls of NVRTC and nvJitLink, each with the real function. Their headers need not be
// installed, so the few types are spelt out where they are used.
#pragma once

#include <string>

#include <dlfcn.h>

namespace checker::api {

class real_library {
 public:
  template <class Function>
  explicit real_library(Function* member) {
    Dl_info file{};
    dladdr(reinterpret_cast<void*>(member), &file);
    handle_ = dlopen(file.dli_fname, RTLD_LAZY | RTLD_NOLOAD);
  }
  real_library(const real_library&) = delete;
  real_library& operator=(const real_library&) = delete;
  ~real_library() { dlclose(handle_); }

  /// Returns whether it succeeded.
  template <class... Arguments>
  bool call(const std::string& name, Arguments... arguments) const {
    const auto function = reinterpret_cast<int (*)(Arguments...)>(dlsym(handle_, name.c_str()));
    return function != nullptr && function(arguments...) == 0;
  }

  /// From a pair such as nvrtcGetPTXSize and nvrtcGetPTX. Empty if there is none.
  std::string get_text(const std::string& name, void* from) const {
    std::size_t bytes = 0;
    if (!call(name + "Size", from, &bytes)) return {};
    std::string text(bytes, '\0');
    return call(name, from, text.data()) ? text.substr(0, text.find('\0')) : std::string();
  }

 private:
  void* handle_;
};

}  // namespace checker::api
