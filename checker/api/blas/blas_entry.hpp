// The loader makes the functions of cuBLAS and cuBLASLt lead here. Their headers need not be installed, so their few types and
// numbers are spelt out where they are used.
#pragma once

#include <functional>

#include "api/entry.hpp"
#include "device/products/product.hpp"

namespace checker::api {

/// Like `run_call`, but returns a cublasStatus_t.
int run_blas_call(std::string_view name, const std::function<void(process&)>& body);

/// The function of cuBLAS that the calling thread is in, without its version.
std::string current_blas_call();

template <class... Arguments>
int call_with(const char* name, void (*function)(process&, Arguments...), Arguments... arguments) {
  return run_blas_call(name, [&](process& p) { function(p, arguments...); });
}

template <entry_name Name, auto Function>
struct blas_entry;

template <entry_name Name, class... Arguments, void (*Function)(process&, Arguments...)>
struct blas_entry<Name, Function> {
  static int call(Arguments... arguments) {
    return call_with<Arguments...>(Name.text, Function, arguments...);
  }
};

/// The state behind a cublasHandle_t.
struct blas_handle {
  CUstream stream = nullptr;
  bool has_scalars_on_device = false;
  int math_mode = 0;
  machine::u64 workspace = 0;
  std::size_t workspace_bytes = 0;
};

handle_table<void*, blas_handle>& blas_handles();

/// From a cudaDataType. Throws `refusal` for one that is not computed here.
ptx::type element_named(int data_type);

/// The type of alpha and beta, for a cublasComputeType_t. Throws `failure` unless cuBLAS multiplies such elements in that way.
ptx::type scalar_type_for(int compute_type, ptx::type left, ptx::type right, ptx::type result);

/// Alpha or beta. The host's is read now, and the device's when the product runs.
device::factor scalar_at(const void* pointer, ptx::type type, bool is_on_device);

/// For a cublasOperation_t.
bool transposes(int operation);

/// Lists the call as not checked, and submits it.
void submit_product(process& p, CUstream on, device::product what);

[[noreturn]] void refuse_blas_feature(std::string_view feature);

}  // namespace checker::api

#define BLAS_ENTRY(name, ...) EXPORT("warpwise_" name, checker::api::blas_entry<name, __VA_ARGS__>::call)
