#pragma once

#include <driver_types.h>

namespace checker::runtime {

/// Ends a call with the code that the real runtime gives.
struct api_error {
  cudaError_t code;
};

inline void require(bool condition, cudaError_t otherwise = cudaErrorInvalidValue) {
  if (!condition) throw api_error{otherwise};
}

/// What a pointer argument points to.
template <class T>
T& given(T* pointer) {
  if (pointer == nullptr) throw api_error{cudaErrorInvalidValue};
  return *pointer;
}

}  // namespace checker::runtime
