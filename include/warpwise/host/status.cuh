#pragma once

#include <cuda_runtime.h>

namespace warpwise {

/// What a launcher returns: a `cudaError_t`, to which it converts, and the reason in words.
class [[nodiscard]] status {
 public:
  /// A result of the CUDA runtime.
  constexpr status(cudaError_t code = cudaSuccess) : code_(code) {}

  /// `reason` outlives the status: pass a literal.
  constexpr status(cudaError_t code, const char* reason) : code_(code), reason_(reason) {}

  /// Whether it succeeded.
  [[nodiscard]] constexpr bool ok() const { return code_ == cudaSuccess; }
  /// The CUDA runtime's code.
  [[nodiscard]] constexpr cudaError_t code() const { return code_; }
  /// The reason, in words.
  [[nodiscard]] const char* message() const {
    return reason_ != nullptr ? reason_ : cudaGetErrorString(code_);
  }

  /// The same as `code()`.
  constexpr operator cudaError_t() const { return code_; }

  /// Deleted, because a true `cudaError_t` means failure and a true result means success. Write `ok()`.
  explicit operator bool() const = delete;

 private:
  cudaError_t code_;
  const char* reason_ = nullptr;
};

namespace detail {

constexpr status invalid_argument(const char* reason) { return {cudaErrorInvalidValue, reason}; }

}  // namespace detail
}  // namespace warpwise
