// cuBLAS's handles, their settings, and its copies of vectors and matrices.
#include "api/blas/blas_entry.hpp"
#include "device/transfers.hpp"

namespace checker::api::blas_handle_calls {
namespace {

blas_handle& state_of(void* handle) { return *blas_handles().at(handle); }

void create(process& p, void** handle) {
  p.current_context();
  given(handle) = blas_handles().add(std::make_shared<blas_handle>());
}

void destroy(process&, void* handle) { blas_handles().remove(handle); }

void set_workspace(process&, void* handle, machine::u64 address, std::size_t bytes) {
  state_of(handle).workspace = address;
  state_of(handle).workspace_bytes = bytes;
}

/// As in cuBLAS, it also goes back to the library's own workspace.
void set_stream(process& p, void* handle, CUstream on) {
  state_of(handle).stream = on;
  set_workspace(p, handle, 0, 0);
}

void get_stream(process&, void* handle, CUstream* on) { given(on) = state_of(handle).stream; }
void set_math_mode(process&, void* handle, int mode) { state_of(handle).math_mode = mode; }
void get_math_mode(process&, void* handle, int* mode) { given(mode) = state_of(handle).math_mode; }

void set_pointer_mode(process&, void* handle, int mode) {
  require(mode == 0 || mode == 1);
  state_of(handle).has_scalars_on_device = mode == 1;
}

void get_pointer_mode(process&, void* handle, int* mode) {
  given(mode) = state_of(handle).has_scalars_on_device ? 1 : 0;
}

/// For a setting that changes only the speed.
void accept_setting(process&, void* handle) { state_of(handle); }

void copy_matrix_in(process& p, int rows, int columns, int element_bytes, const void* from, int from_pitch,
                    void* to, int to_pitch, CUstream on, device::host_waits waits) {
  require(rows >= 0 && columns >= 0 && element_bytes > 0 &&
          std::min(from_pitch, to_pitch) >= (columns > 1 ? std::max(rows, 1) : 1));
  const auto bytes = [&](int elements) { return static_cast<std::size_t>(elements) * element_bytes; };
  device::copy(p, *p.stream_of(on), current_blas_call(), {to, {bytes(to_pitch)}}, {from, {bytes(from_pitch)}},
               {bytes(rows), {static_cast<std::size_t>(columns)}}, waits);
}

void copy_matrix(process& p, int rows, int columns, int element_bytes, const void* from, int from_pitch,
                 void* to, int to_pitch) {
  copy_matrix_in(p, rows, columns, element_bytes, from, from_pitch, to, to_pitch, nullptr,
                 device::host_waits::unless_on_device);
}

void start_matrix_copy(process& p, int rows, int columns, int element_bytes, const void* from, int from_pitch,
                       void* to, int to_pitch, CUstream on) {
  copy_matrix_in(p, rows, columns, element_bytes, from, from_pitch, to, to_pitch, on,
                 device::host_waits::where_it_must);
}

void copy_vector(process& p, int count, int element_bytes, const void* from, int from_step, void* to,
                 int to_step) {
  copy_matrix(p, 1, count, element_bytes, from, from_step, to, to_step);
}

void start_vector_copy(process& p, int count, int element_bytes, const void* from, int from_step, void* to,
                       int to_step, CUstream on) {
  start_matrix_copy(p, 1, count, element_bytes, from, from_step, to, to_step, on);
}

}  // namespace

BLAS_ENTRY("cublasCreate_v2", create)
BLAS_ENTRY("cublasDestroy_v2", destroy)
BLAS_ENTRY("cublasLtCreate", create)
BLAS_ENTRY("cublasLtDestroy", destroy)
BLAS_ENTRY("cublasSetStream_v2", set_stream)
BLAS_ENTRY("cublasGetStream_v2", get_stream)
BLAS_ENTRY("cublasSetMathMode", set_math_mode)
BLAS_ENTRY("cublasGetMathMode", get_math_mode)
BLAS_ENTRY("cublasSetPointerMode_v2", set_pointer_mode)
BLAS_ENTRY("cublasGetPointerMode_v2", get_pointer_mode)
BLAS_ENTRY("cublasSetAtomicsMode", accept_setting)
BLAS_ENTRY("cublasSetEmulationStrategy", accept_setting)
BLAS_ENTRY("cublasSetSmCountTarget", accept_setting)
BLAS_ENTRY("cublasSetWorkspace_v2", set_workspace)
BLAS_ENTRY("cublasSetMatrix", copy_matrix)
BLAS_ENTRY("cublasGetMatrix", copy_matrix)
BLAS_ENTRY("cublasSetMatrixAsync", start_matrix_copy)
BLAS_ENTRY("cublasGetMatrixAsync", start_matrix_copy)
BLAS_ENTRY("cublasSetVector", copy_vector)
BLAS_ENTRY("cublasGetVector", copy_vector)
BLAS_ENTRY("cublasSetVectorAsync", start_vector_copy)
BLAS_ENTRY("cublasGetVectorAsync", start_vector_copy)

}  // namespace checker::api::blas_handle_calls
