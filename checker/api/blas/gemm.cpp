// cuBLAS's products. All its matrices lie a column after another. `Size` is int, or int64_t in the forms that end in _64.
#include <library_types.h>

#include "api/blas/blas_entry.hpp"

namespace checker::api::gemm_calls {
namespace {

using machine::s64;

/// A matrix as the caller names it.
struct argument {
  const void* pointer;
  int type;
  s64 pitch;
  s64 batch_stride = 0;
};

struct gemm_shape {
  int left_operation;
  int right_operation;
  s64 rows;
  s64 columns;
  s64 terms;
  s64 batches = 1;
  bool has_pointer_arrays = false;
};

constexpr int compute_16f = 64, compute_32f = 68, compute_64f = 70, compute_32i = 72;

/// Programs from before CUDA 11 give a cudaDataType in place of a cublasComputeType_t.
constexpr int compute_type_of(int type) {
  switch (type) {
    case CUDA_R_16F: return compute_16f;
    case CUDA_R_32F: return compute_32f;
    case CUDA_R_64F: return compute_64f;
    case CUDA_R_32I: return compute_32i;
    default: return type;
  }
}

/// `rows` and `columns` are those of the matrix once it has been transposed.
device::strided_matrix matrix_of(const argument& given, bool is_transposed, s64 rows, s64 columns,
                                 bool is_pointer_array) {
  require(given.pitch >= std::max<s64>(is_transposed ? columns : rows, 1), error::invalid_value,
          "a leading dimension is less than the number of its matrix's rows");
  const device::strided_matrix stored{std::bit_cast<machine::u64>(given.pointer),
                                      element_named(given.type),
                                      1,
                                      given.pitch,
                                      given.batch_stride,
                                      is_pointer_array};
  return is_transposed ? stored.transposed() : stored;
}

void submit(process& p, void* handle, device::product what, const void* alpha, const void* beta,
            int compute_type) {
  const blas_handle& state = *blas_handles().at(handle);
  if (what.left.element.is_float() && what.left.element.bits == 8)
    throw device::failure{error::not_supported, "only cuBLASLt takes fp8"};
  const ptx::type scalar = scalar_type_for(compute_type_of(compute_type), what.left.element,
                                           what.right.element, what.result.element);
  what.addend = what.result;
  what.scales = {scalar_at(alpha, scalar, state.has_scalars_on_device)};
  what.addend_scale = scalar_at(beta, scalar, state.has_scalars_on_device);
  what.use_workspace(state.workspace, state.workspace_bytes);
  submit_product(p, state.stream, std::move(what));
}

void gemm(process& p, void* handle, const gemm_shape& shape, const void* alpha, const argument& a,
          const argument& b, const void* beta, const argument& c, int compute_type) {
  require(std::min({shape.rows, shape.columns, shape.terms, shape.batches}) >= 0, error::invalid_value,
          "a size is negative");
  submit(
      p, handle,
      {shape.rows,
       shape.columns,
       shape.terms,
       shape.batches,
       matrix_of(a, transposes(shape.left_operation), shape.rows, shape.terms, shape.has_pointer_arrays),
       matrix_of(b, transposes(shape.right_operation), shape.terms, shape.columns, shape.has_pointer_arrays),
       {},
       matrix_of(c, false, shape.rows, shape.columns, shape.has_pointer_arrays)},
      alpha, beta, compute_type);
}

template <class Size>
void mixed(process& p, void* handle, int op_a, int op_b, Size m, Size n, Size k, const void* alpha,
           const void* a, int a_type, Size lda, const void* b, int b_type, Size ldb, const void* beta,
           void* c, int c_type, Size ldc, int compute_type) {
  gemm(p, handle, {op_a, op_b, m, n, k}, alpha, {a, a_type, lda}, {b, b_type, ldb}, beta, {c, c_type, ldc},
       compute_type);
}

template <class Size>
void mixed_in_floats(process& p, void* handle, int op_a, int op_b, Size m, Size n, Size k, const void* alpha,
                     const void* a, int a_type, Size lda, const void* b, int b_type, Size ldb,
                     const void* beta, void* c, int c_type, Size ldc) {
  mixed(p, handle, op_a, op_b, m, n, k, alpha, a, a_type, lda, b, b_type, ldb, beta, c, c_type, ldc,
        compute_32f);
}

template <class Size>
void mixed_batched(process& p, void* handle, int op_a, int op_b, Size m, Size n, Size k, const void* alpha,
                   const void* a, int a_type, Size lda, const void* b, int b_type, Size ldb, const void* beta,
                   void* c, int c_type, Size ldc, Size batches, int compute_type) {
  gemm(p, handle, {op_a, op_b, m, n, k, batches, true}, alpha, {a, a_type, lda}, {b, b_type, ldb}, beta,
       {c, c_type, ldc}, compute_type);
}

template <class Size>
void mixed_strided(process& p, void* handle, int op_a, int op_b, Size m, Size n, Size k, const void* alpha,
                   const void* a, int a_type, Size lda, s64 a_stride, const void* b, int b_type, Size ldb,
                   s64 b_stride, const void* beta, void* c, int c_type, Size ldc, s64 c_stride, Size batches,
                   int compute_type) {
  gemm(p, handle, {op_a, op_b, m, n, k, batches}, alpha, {a, a_type, lda, a_stride},
       {b, b_type, ldb, b_stride}, beta, {c, c_type, ldc, c_stride}, compute_type);
}

template <class Size, int Type>
void plain(process& p, void* handle, int op_a, int op_b, Size m, Size n, Size k, const void* alpha,
           const void* a, Size lda, const void* b, Size ldb, const void* beta, void* c, Size ldc) {
  mixed(p, handle, op_a, op_b, m, n, k, alpha, a, Type, lda, b, Type, ldb, beta, c, Type, ldc, Type);
}

template <class Size, int Type>
void batched(process& p, void* handle, int op_a, int op_b, Size m, Size n, Size k, const void* alpha,
             const void* a, Size lda, const void* b, Size ldb, const void* beta, void* c, Size ldc,
             Size batches) {
  mixed_batched(p, handle, op_a, op_b, m, n, k, alpha, a, Type, lda, b, Type, ldb, beta, c, Type, ldc,
                batches, Type);
}

template <class Size, int Type>
void strided(process& p, void* handle, int op_a, int op_b, Size m, Size n, Size k, const void* alpha,
             const void* a, Size lda, s64 a_stride, const void* b, Size ldb, s64 b_stride, const void* beta,
             void* c, Size ldc, s64 c_stride, Size batches) {
  mixed_strided(p, handle, op_a, op_b, m, n, k, alpha, a, Type, lda, a_stride, b, Type, ldb, b_stride, beta,
                c, Type, ldc, c_stride, batches, Type);
}

/// With a negative step, the pointer is to the last element.
device::strided_matrix vector_of(const void* pointer, int type, s64 count, s64 step) {
  require(step != 0, error::invalid_value, "a vector's step is 0");
  const ptx::type element = element_named(type);
  return {std::bit_cast<machine::u64>(pointer) - std::min<s64>(step, 0) * (count - 1) * element.bytes(),
          element, step};
}

template <class Size, int Type>
void with_vector(process& p, void* handle, int operation, Size m, Size n, const void* alpha, const void* a,
                 Size lda, const void* x, Size x_step, const void* beta, void* y, Size y_step) {
  require(m >= 0 && n >= 0, error::invalid_value, "a size is negative");
  const s64 rows = transposes(operation) ? n : m, terms = transposes(operation) ? m : n;
  // Unlike a product of matrices, one with no terms leaves its result as it is.
  submit(p, handle,
         {terms != 0 ? rows : 0,
          1,
          terms,
          1,
          matrix_of({a, Type, lda}, transposes(operation), rows, terms, false),
          vector_of(x, Type, terms, x_step),
          {},
          vector_of(y, Type, rows, y_step)},
         alpha, beta, Type);
}

}  // namespace

// NOLINTBEGIN(bugprone-macro-parentheses)
#define IN_BOTH_SIZES(name, function, ...)                   \
  BLAS_ENTRY(name, function<int __VA_OPT__(, ) __VA_ARGS__>) \
  BLAS_ENTRY(name "_64", function<s64 __VA_OPT__(, ) __VA_ARGS__>)
// NOLINTEND(bugprone-macro-parentheses)

IN_BOTH_SIZES("cublasGemmEx", mixed)
IN_BOTH_SIZES("cublasSgemmEx", mixed_in_floats)
IN_BOTH_SIZES("cublasGemmBatchedEx", mixed_batched)
IN_BOTH_SIZES("cublasGemmStridedBatchedEx", mixed_strided)
IN_BOTH_SIZES("cublasHgemm", plain, CUDA_R_16F)
IN_BOTH_SIZES("cublasSgemm_v2", plain, CUDA_R_32F)
IN_BOTH_SIZES("cublasDgemm_v2", plain, CUDA_R_64F)
IN_BOTH_SIZES("cublasHgemmBatched", batched, CUDA_R_16F)
IN_BOTH_SIZES("cublasSgemmBatched", batched, CUDA_R_32F)
IN_BOTH_SIZES("cublasDgemmBatched", batched, CUDA_R_64F)
IN_BOTH_SIZES("cublasHgemmStridedBatched", strided, CUDA_R_16F)
IN_BOTH_SIZES("cublasSgemmStridedBatched", strided, CUDA_R_32F)
IN_BOTH_SIZES("cublasDgemmStridedBatched", strided, CUDA_R_64F)
IN_BOTH_SIZES("cublasSgemv_v2", with_vector, CUDA_R_32F)
IN_BOTH_SIZES("cublasDgemv_v2", with_vector, CUDA_R_64F)

}  // namespace checker::api::gemm_calls
