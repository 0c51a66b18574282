// Tells whether a call can go straight from the dispatcher's autograd key to the kernel. PyTorch's stable ABI cannot.
//
// What this needs is found when the binding starts, so no build depends on it. With a PyTorch in which something is not found, every
// call takes the kernel of _autograd.py, which is slower and gives the same results.
#pragma once

#include <cstdint>

#include <dlfcn.h>

#include "tensor.hpp"

namespace warpwise::detail::operators {

class autograd_access {
 public:
  /// A `TensorImpl` has its dispatch keys at that offset, and a dense CUDA tensor has no others than `plain_keys`.
  bool find(const char* libtorch, std::size_t keys_offset, std::uint64_t plain_keys) {
    library_ = dlopen(libtorch, RTLD_NOW | RTLD_NOLOAD);
    const auto look_up = [&](auto& function, const char* name) {
      function = reinterpret_cast<std::remove_reference_t<decltype(function)>>(dlsym(library_, name));
      return function != nullptr;
    };
    keys_offset_ = keys_offset;
    plain_keys_ = plain_keys;
    return library_ != nullptr && keys_offset != 0 && added_keys() != nullptr &&
           look_up(requires_grad_, "_ZNK3c1010TensorImpl13requires_gradEv") &&
           look_up(tangent_of_, "_ZNK3c1010TensorImpl8_fw_gradEmRKN2at10TensorBaseE") &&
           look_up(bump_version_, "_ZN5torch8autograd4impl12bump_versionERKN2at6TensorE");
  }

  /// False under a dispatch mode, a transform of `torch.func` or a trace.
  bool is_thread_plain() const {
    thread_local const std::uint64_t* const keys = added_keys();
    return *keys == 0;
  }

  /// False for a subclass or a lazy view, and where either mode of autograd would follow the tensor's use.
  bool is_plain(AtenTensorHandle handle) const {
    // A handle points to an `at::Tensor`, which is a pointer to its `TensorImpl`.
    const char* implementation = *reinterpret_cast<const char* const*>(handle);
    if ((*reinterpret_cast<const std::uint64_t*>(implementation + keys_offset_) & ~plain_keys_) != 0)
      return false;
    bool has_tangent = false;
    aoti_torch_is_defined(tangent_of_(implementation, 0, handle), &has_tangent);
    return !has_tangent && !(requires_grad_(implementation) && aoti_torch_grad_mode_is_enabled());
  }

  /// Autograd finds by the version that a tensor which it saved has changed.
  void note_write(const tensor& written) const {
    try {
      if (bump_version_ != nullptr) bump_version_(written.owner.get());
    } catch (const std::exception&) {  // NOLINT(bugprone-empty-catch)
      // A tensor that was made in inference mode has no version, and cannot have been saved.
    }
  }

 private:
  /// The calling thread's dispatch keys, as far as they differ from the default.
  const std::uint64_t* added_keys() const {
    return static_cast<const std::uint64_t*>(dlsym(library_, "_ZN3c104impl26raw_local_dispatch_key_setE"));
  }

  void* library_ = nullptr;
  bool (*requires_grad_)(const void*) = nullptr;
  AtenTensorHandle (*tangent_of_)(const void*, std::uint64_t, AtenTensorHandle) = nullptr;
  void (*bump_version_)(AtenTensorHandle) = nullptr;
  std::size_t keys_offset_ = 0;
  std::uint64_t plain_keys_ = 0;
};

inline autograd_access autograd;

}  // namespace warpwise::detail::operators
