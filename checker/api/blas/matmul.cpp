// cuBLASLt's descriptors and its product.
#include <cstring>

#include <fmt/core.h>

#include "api/blas/blas_entry.hpp"

namespace checker::api::matmul_calls {
namespace {

using device::strided_matrix;
using machine::s64;
using machine::u64;

namespace of_layout {
enum : int { type, order, rows, columns, pitch, batches, batch_stride, batch_mode = 8 };
}  // namespace of_layout

namespace of_product {
enum : int {
  compute_type,
  scalar_type,
  pointer_mode,
  left_operation,
  right_operation,
  epilogue = 7,
  bias,
  bias_batch_stride = 10,
  sm_count = 15,
  left_scale = 17,
  right_scale,
  result_scale = 20,
  fast_sums = 25,
  bias_type,
  left_scale_mode = 31,
  right_scale_mode
};
}  // namespace of_product

/// Any of the three kinds: its attributes, by their numbers. One that is absent is 0.
using descriptor = std::map<int, s64>;

handle_table<void*, descriptor>& descriptors() {
  static auto* const all = new handle_table<void*, descriptor>;
  return *all;
}

void create_layout(process&, void** made, int type, s64 rows, s64 columns, s64 pitch) {
  given(made) = descriptors().add(std::make_shared<descriptor>(descriptor{{of_layout::type, type},
                                                                          {of_layout::rows, rows},
                                                                          {of_layout::columns, columns},
                                                                          {of_layout::pitch, pitch},
                                                                          {of_layout::batches, 1}}));
}

void create_product(process&, void** made, int compute_type, int scalar_type) {
  given(made) =
      descriptors().add(std::make_shared<descriptor>(descriptor{{of_product::compute_type, compute_type},
                                                                {of_product::scalar_type, scalar_type},
                                                                {of_product::epilogue, 1},
                                                                {of_product::bias_type, -1}}));
}

void create_preference(process&, void** made) {
  given(made) = descriptors().add(std::make_shared<descriptor>());
}

void destroy(process&, void* which) {
  if (which != nullptr) descriptors().remove(which);
}

void set_attribute(process&, void* which, int attribute, const std::byte* value, std::size_t bytes) {
  require(bytes > 0 && bytes <= sizeof(s64));
  u64 bits = 0;
  std::memcpy(&bits, &given(value), bytes);
  (*descriptors().at(which))[attribute] = static_cast<s64>(bits << (64 - 8 * bytes)) >> (64 - 8 * bytes);
}

void get_attribute(process&, void* which, int attribute, std::byte* value, std::size_t bytes,
                   std::size_t* written) {
  if (bytes == 0) refuse_blas_feature("no buffer");
  require(bytes <= sizeof(s64));
  std::memcpy(&given(value), &(*descriptors().at(which))[attribute], bytes);
  offer(written, bytes);
}

/// An attribute that is set, and that we know nothing of, might change the result.
void expect_only(const descriptor& attributes, std::initializer_list<int> known, const char* kind) {
  for (const auto& [attribute, value] : attributes) {
    if (value != 0 && std::ranges::count(known, attribute) == 0)
      refuse_blas_feature(fmt::format("attribute {} of a {}", attribute, kind));
  }
}

struct laid_out {
  strided_matrix matrix;
  s64 rows;
  s64 columns;
  s64 batches;
};

laid_out read_layout(void* handle, const void* pointer, bool is_transposed = false) {
  using namespace of_layout;
  descriptor& layout = *descriptors().at(handle);
  expect_only(layout, {type, order, rows, columns, pitch, batches, batch_stride, batch_mode},
              "cublasLtMatrixLayout_t");
  if (layout[order] > 1) refuse_blas_feature("a tiled order of elements");
  const bool is_by_rows = layout[order] == 1;
  require(std::min({layout[rows], layout[columns], layout[batches]}) >= 0 &&
              layout[pitch] >= layout[is_by_rows ? columns : rows],
          error::invalid_value, "a size is negative, or a leading dimension is too small");
  const strided_matrix by_columns{std::bit_cast<u64>(pointer),
                                  element_named(static_cast<int>(layout[type])),
                                  1,
                                  layout[pitch],
                                  layout[batch_stride],
                                  layout[batch_mode] == 1};
  return {is_by_rows != is_transposed ? by_columns.transposed() : by_columns,
          layout[is_transposed ? columns : rows], layout[is_transposed ? rows : columns], layout[batches]};
}

/// One scale for a whole matrix, or one for each of the result's rows, or for each of its columns.
void add_scale(descriptor& how, int pointer, int mode, bool is_for_rows, device::product& to) {
  constexpr int for_all = 0, for_each = 3;
  if (how[mode] != for_all && how[mode] != for_each) refuse_blas_feature("a scale for each block");
  const strided_matrix scales{static_cast<u64>(how[pointer]), ptx::f32, how[mode] == for_each ? 1 : 0};
  if (scales.address != 0) to.scales.emplace_back(is_for_rows ? scales : scales.transposed());
}

void add_epilogue(descriptor& how, device::product& to) {
  constexpr s64 plain = 1, relu = 2, with_bias = 4, gelu = 32;
  const s64 kind = how[of_product::epilogue], function = kind & ~with_bias;
  if (function != 0 && function != plain && function != relu && function != gelu)
    refuse_blas_feature("an epilogue for training");
  to.activation = function == relu   ? device::activation::relu
                  : function == gelu ? device::activation::gelu
                                     : device::activation::none;
  if (how[of_product::result_scale] != 0)
    to.result_scale = strided_matrix{static_cast<u64>(how[of_product::result_scale]), ptx::f32};
  if ((kind & with_bias) == 0) return;
  // With fp8, a result of 8 or 32 bits has a bias of 16.
  const bool has_fp8 = to.left.element.is_float() && to.left.element.bits == 8;
  const ptx::type usual = !has_fp8 || to.result.element.bits == 16 ? to.result.element
                          : to.addend.element.bits == 16           ? to.addend.element
                                                                   : ptx::type{ptx::type_kind::bf16, 16};
  const s64 type = how[of_product::bias_type];
  to.bias = strided_matrix{static_cast<u64>(how[of_product::bias]),
                           type < 0 ? usual : element_named(static_cast<int>(type)), 1, 0,
                           how[of_product::bias_batch_stride]};
}

struct matrix_argument {
  void* layout;
  const void* pointer = nullptr;
};

/// All but alpha and beta.
device::product describe(descriptor& how, matrix_argument a, matrix_argument b, matrix_argument c,
                         matrix_argument d) {
  using namespace of_product;
  expect_only(how,
              {compute_type, scalar_type, pointer_mode, left_operation, right_operation, epilogue, bias,
               bias_batch_stride, sm_count, left_scale, right_scale, result_scale, fast_sums, bias_type,
               left_scale_mode, right_scale_mode},
              "cublasLtMatmulDesc_t");
  if (how[pointer_mode] > 1) refuse_blas_feature("a vector for alpha");
  const laid_out left = read_layout(a.layout, a.pointer, transposes(static_cast<int>(how[left_operation]))),
                 right = read_layout(b.layout, b.pointer, transposes(static_cast<int>(how[right_operation]))),
                 result = read_layout(d.layout, d.pointer),
                 addend = c.layout != nullptr ? read_layout(c.layout, c.pointer) : result;
  require(left.rows == result.rows && right.columns == result.columns && left.columns == right.rows &&
              addend.rows == result.rows && addend.columns == result.columns,
          error::invalid_value, "the shapes of its matrices do not agree");
  if (left.batches != result.batches || right.batches != result.batches || addend.batches != result.batches)
    refuse_blas_feature("matrices whose batch counts differ");
  const ptx::type scalar = scalar_type_for(static_cast<int>(how[compute_type]), left.matrix.element,
                                           right.matrix.element, result.matrix.element);
  // Sums of integers may also be scaled by floats.
  require(element_named(static_cast<int>(how[scalar_type])) == scalar || !scalar.is_float(),
          error::not_supported, "its scale type does not suit its compute type");
  device::product what{result.rows, result.columns, left.columns,  result.batches,
                       left.matrix, right.matrix,   addend.matrix, result.matrix};
  add_scale(how, left_scale, left_scale_mode, true, what);
  add_scale(how, right_scale, right_scale_mode, false, what);
  add_epilogue(how, what);
  return what;
}

struct suggestion {
  std::array<u64, 8> algorithm;
  std::size_t workspace_bytes;
  int status;
  float waves;
  std::array<int, 4> reserved;
};

void suggest_algorithms(process&, void* handle, void* product, void* a, void* b, void* c, void* d, void*,
                        int room, suggestion* found, int* count) {
  blas_handles().at(handle);
  require(room > 0);
  given(count) = 0;
  describe(*descriptors().at(product), {a}, {b}, {c}, {d});
  given(found) = {.algorithm = {}, .workspace_bytes = 0, .status = 0, .waves = 1, .reserved = {}};
  *count = 1;
}

void multiply(process& p, void* handle, void* product, const void* alpha, const void* a, void* a_layout,
              const void* b, void* b_layout, const void* beta, const void* c, void* c_layout, void* d,
              void* d_layout, const void*, u64 workspace, std::size_t workspace_bytes, CUstream on) {
  blas_handles().at(handle);
  descriptor& how = *descriptors().at(product);
  device::product what = describe(how, {a_layout, a}, {b_layout, b}, {c_layout, c}, {d_layout, d});
  const ptx::type scalar = element_named(static_cast<int>(how[of_product::scalar_type]));
  const bool is_on_device = how[of_product::pointer_mode] == 1;
  what.scales.push_back(scalar_at(alpha, scalar, is_on_device));
  if (c != nullptr || !is_on_device) what.addend_scale = scalar_at(beta, scalar, is_on_device);
  what.use_workspace(workspace, workspace_bytes);
  submit_product(p, on, std::move(what));
}

}  // namespace

BLAS_ENTRY("cublasLtMatrixLayoutCreate", create_layout)
BLAS_ENTRY("cublasLtMatrixLayoutDestroy", destroy)
BLAS_ENTRY("cublasLtMatrixLayoutSetAttribute", set_attribute)
BLAS_ENTRY("cublasLtMatrixLayoutGetAttribute", get_attribute)
BLAS_ENTRY("cublasLtMatmulDescCreate", create_product)
BLAS_ENTRY("cublasLtMatmulDescDestroy", destroy)
BLAS_ENTRY("cublasLtMatmulDescSetAttribute", set_attribute)
BLAS_ENTRY("cublasLtMatmulDescGetAttribute", get_attribute)
BLAS_ENTRY("cublasLtMatmulPreferenceCreate", create_preference)
BLAS_ENTRY("cublasLtMatmulPreferenceDestroy", destroy)
BLAS_ENTRY("cublasLtMatmulPreferenceSetAttribute", set_attribute)
BLAS_ENTRY("cublasLtMatmulPreferenceGetAttribute", get_attribute)
BLAS_ENTRY("cublasLtMatmulAlgoGetHeuristic", suggest_algorithms)
BLAS_ENTRY("cublasLtMatmul", multiply)

}  // namespace checker::api::matmul_calls
