// The products of cuBLAS and cuBLASLt. These pass on a GPU and in the simulator alike.
#include <cmath>

#include <cublasLt.h>
#include <cublas_v2.h>
#include <cuda_fp8.h>

#include "support/device_buffer.hpp"
#include "support/runtime.hpp"

#define EXPECT_BLAS(call) EXPECT_EQ(call, CUBLAS_STATUS_SUCCESS)

namespace {

using test::device_buffer;
using floats = std::vector<float>;

constexpr int m = 32, n = 16, k = 48, pitch = 64, batches = 3, matrix_elements = pitch * pitch;
constexpr float one = 1, zero = 0;

/// From -1 to 1, so that every type holds them and their sums exactly.
floats small_integers(unsigned seed) {
  floats values;
  for (const std::uint8_t each : test::random_bytes(batches * matrix_elements, seed))
    values.push_back(each % 3 - 1);
  return values;
}

template <class To, class From>
std::vector<To> converted(const std::vector<From>& values) {
  std::vector<To> result;
  result.reserve(values.size());
  for (const From& each : values) result.push_back(static_cast<To>(static_cast<float>(each)));
  return result;
}

template <class In, class Out = In>
struct operands {
  floats a_values = small_integers(1), b_values = small_integers(2), c_values = small_integers(3);
  device_buffer<In> a{converted<In>(a_values)}, b{converted<In>(b_values)};
  device_buffer<Out> c{converted<Out>(c_values)};

  floats result() const { return converted<float>(c.read()); }

  /// The padding between the columns must stay as it was.
  floats expected(bool a_transposed, bool b_transposed, float alpha, float beta, int count = 1) const {
    floats all = c_values;
    for (int start = 0; start < count * matrix_elements; start += matrix_elements) {
      for (int i = 0; i < m * n; ++i) {
        const int row = i % m, column = i / m;
        float sum = 0;
        for (int term = 0; term < k; ++term)
          sum += a_values[start + (a_transposed ? term + row * pitch : row + term * pitch)] *
                 b_values[start + (b_transposed ? column + term * pitch : term + column * pitch)];
        float& place = all[start + row + column * pitch];
        place = alpha * sum + beta * place;
      }
    }
    return all;
  }
};

class blas : public testing::Test {
 protected:
  void SetUp() override { ASSERT_EQ(cublasCreate(&handle), CUBLAS_STATUS_SUCCESS); }
  void TearDown() override { EXPECT_BLAS(cublasDestroy(handle)); }

  template <class In, class Out, class Scalar>
  void expect_mixed(cudaDataType in, cudaDataType out, cublasComputeType_t compute) {
    const operands<In, Out> x;
    const auto alpha = static_cast<Scalar>(2.0F), beta = static_cast<Scalar>(-1.0F);
    EXPECT_BLAS(cublasGemmStridedBatchedEx(handle, CUBLAS_OP_T, CUBLAS_OP_N, m, n, k, &alpha, x.a.data(), in,
                                           pitch, matrix_elements, x.b.data(), in, pitch, matrix_elements,
                                           &beta, x.c.data(), out, pitch, matrix_elements, batches, compute,
                                           CUBLAS_GEMM_DEFAULT));
    EXPECT_TRUE(test::same(x.result(), x.expected(true, false, 2, -1, batches))) << in << " to " << out;
  }

  cublasStatus_t multiply(const operands<float>& x, const float* alpha, const float* beta,
                          int a_pitch = pitch) const {
    return cublasSgemm(handle, CUBLAS_OP_N, CUBLAS_OP_N, m, n, k, alpha, x.a.data(), a_pitch, x.b.data(),
                       pitch, beta, x.c.data(), pitch);
  }

  cublasHandle_t handle = nullptr;
};

TEST_F(blas, each_matrix_may_be_transposed) {
  for (const cublasOperation_t of_a : {CUBLAS_OP_N, CUBLAS_OP_T}) {
    for (const cublasOperation_t of_b : {CUBLAS_OP_N, CUBLAS_OP_T}) {
      const operands<double> x;
      const double alpha = 0.5, beta = 3;
      EXPECT_BLAS(cublasDgemm_64(handle, of_a, of_b, m, n, k, &alpha, x.a.data(), pitch, x.b.data(), pitch,
                                 &beta, x.c.data(), pitch));
      EXPECT_TRUE(test::same(x.result(), x.expected(of_a == CUBLAS_OP_T, of_b == CUBLAS_OP_T, 0.5, 3)));
    }
  }
}

TEST_F(blas, mixed_types) {
  expect_mixed<__half, __half, __half>(CUDA_R_16F, CUDA_R_16F, CUBLAS_COMPUTE_16F);
  expect_mixed<__half, float, float>(CUDA_R_16F, CUDA_R_32F, CUBLAS_COMPUTE_32F);
  expect_mixed<__nv_bfloat16, __nv_bfloat16, float>(CUDA_R_16BF, CUDA_R_16BF, CUBLAS_COMPUTE_32F);
  expect_mixed<float, float, float>(CUDA_R_32F, CUDA_R_32F, CUBLAS_COMPUTE_32F_FAST_TF32);
  expect_mixed<signed char, int, int>(CUDA_R_8I, CUDA_R_32I, CUBLAS_COMPUTE_32I);
}

__global__ void point_at(float** pointers, float* a, float* b, float* c) {
  const unsigned batch = threadIdx.x;
  pointers[batch] = a + batch * matrix_elements;
  pointers[batches + batch] = b + batch * matrix_elements;
  pointers[2 * batches + batch] = c + batch * matrix_elements;
}

TEST_F(blas, arrays_of_pointers_are_read_in_the_streams_order) {
  const operands<float> x;
  const device_buffer<float*> pointers(3 * batches);
  point_at<<<1, batches>>>(pointers.data(), x.a.data(), x.b.data(), x.c.data());
  EXPECT_BLAS(cublasSgemmBatched(handle, CUBLAS_OP_N, CUBLAS_OP_N, m, n, k, &one, pointers.data(), pitch,
                                 pointers.data() + batches, pitch, &one, pointers.data() + 2 * batches, pitch,
                                 batches));
  EXPECT_TRUE(test::same(x.result(), x.expected(false, false, 1, 1, batches)));
}

TEST_F(blas, a_graph_repeats_a_product_with_scalars_on_the_device) {
  const operands<float> x;
  const device_buffer<float> scalars(floats{2, 1});
  EXPECT_BLAS(cublasSetPointerMode(handle, CUBLAS_POINTER_MODE_DEVICE));
  test::replay(3, [&](cudaStream_t on) {
    EXPECT_BLAS(cublasSetStream(handle, on));
    EXPECT_BLAS(multiply(x, scalars.data(), scalars.data() + 1));
  });
  EXPECT_TRUE(test::same(x.result(), x.expected(false, false, 6, 1)));
}

TEST_F(blas, a_beta_of_zero_ignores_what_the_result_held) {
  const operands<float> x;
  EXPECT_OK(cudaMemset(x.c.data(), 0xff, sizeof(float)));
  EXPECT_BLAS(multiply(x, &one, &zero));
  EXPECT_TRUE(test::same(x.result(), x.expected(false, false, 1, 0)));
}

TEST_F(blas, a_vector_may_have_a_step_and_run_backwards) {
  const device_buffer<float> matrix(6), vector(floats{100, 0, 10, 0, 1}), result(floats{5, 7});
  const floats on_host{1, 2, 3, 4, 5, 6};
  EXPECT_BLAS(cublasSetMatrix(2, 3, sizeof(float), on_host.data(), 2, matrix.data(), 2));
  EXPECT_BLAS(cublasSgemv(handle, CUBLAS_OP_N, 2, 3, &one, matrix.data(), 2, vector.data(), -2, &one,
                          result.data(), 1));
  floats taken(3);
  EXPECT_BLAS(cublasGetVector(2, sizeof(float), result.data(), 1, taken.data(), 2));
  EXPECT_EQ(taken, (floats{531 + 5, 0, 642 + 7}));
}

TEST_F(blas, wrong_arguments_are_errors) {
  const operands<float> x;
  EXPECT_EQ(multiply(x, &one, &zero, m - 1), CUBLAS_STATUS_INVALID_VALUE);
  EXPECT_EQ(cublasGemmEx(handle, CUBLAS_OP_N, CUBLAS_OP_N, m, n, k, &one, x.a.data(), CUDA_R_16F, pitch,
                         x.b.data(), CUDA_R_32F, pitch, &zero, x.c.data(), CUDA_R_32F, pitch,
                         CUBLAS_COMPUTE_32F, CUBLAS_GEMM_DEFAULT),
            CUBLAS_STATUS_NOT_SUPPORTED);
  EXPECT_TRUE(test::same(x.result(), x.c_values));
  int version = 0;
  EXPECT_BLAS(cublasGetVersion(handle, &version));
  EXPECT_GE(version, 120000);
}

class light_product {
 public:
  light_product() {
    EXPECT_BLAS(cublasLtCreate(&handle_));
    EXPECT_BLAS(cublasLtMatmulDescCreate(&how_, CUBLAS_COMPUTE_32F, CUDA_R_32F));
  }
  light_product(const light_product&) = delete;
  light_product& operator=(const light_product&) = delete;
  ~light_product() {
    for (cublasLtMatrixLayout_t each : layouts_) EXPECT_BLAS(cublasLtMatrixLayoutDestroy(each));
    EXPECT_BLAS(cublasLtMatmulDescDestroy(how_));
    EXPECT_BLAS(cublasLtDestroy(handle_));
  }

  template <class Value>
  void set(cublasLtMatmulDescAttributes_t attribute, Value value) {
    EXPECT_BLAS(
        cublasLtMatmulDescSetAttribute(how_, attribute, static_cast<const void*>(&value), sizeof(Value)));
  }

  /// For A, then B, then the result.
  void add_layout(cudaDataType type, int rows, int columns, cublasLtOrder_t order = CUBLASLT_ORDER_COL) {
    EXPECT_BLAS(cublasLtMatrixLayoutCreate(&layouts_.emplace_back(), type, rows, columns, pitch));
    EXPECT_BLAS(cublasLtMatrixLayoutSetAttribute(layouts_.back(), CUBLASLT_MATRIX_LAYOUT_ORDER, &order,
                                                 sizeof order));
  }

  template <class Operands>
  floats run(const Operands& x) {
    cublasLtMatmulPreference_t wishes = nullptr;
    cublasLtMatmulHeuristicResult_t best{};
    int found = 0;
    EXPECT_BLAS(cublasLtMatmulPreferenceCreate(&wishes));
    EXPECT_BLAS(cublasLtMatmulAlgoGetHeuristic(handle_, how_, layouts_[0], layouts_[1], layouts_[2],
                                               layouts_[2], wishes, 1, &best, &found));
    EXPECT_EQ(found, 1);
    EXPECT_BLAS(cublasLtMatmul(handle_, how_, &one, x.a.data(), layouts_[0], x.b.data(), layouts_[1], &zero,
                               x.c.data(), layouts_[2], x.c.data(), layouts_[2], &best.algo, nullptr, 0,
                               nullptr));
    EXPECT_BLAS(cublasLtMatmulPreferenceDestroy(wishes));
    return x.result();
  }

 private:
  cublasLtHandle_t handle_ = nullptr;
  cublasLtMatmulDesc_t how_ = nullptr;
  std::vector<cublasLtMatrixLayout_t> layouts_;
};

TEST(light_blas, a_matrix_may_lie_by_rows) {
  const operands<float> x;
  light_product product;
  product.add_layout(CUDA_R_32F, m, k, CUBLASLT_ORDER_ROW);
  product.add_layout(CUDA_R_32F, k, n);
  product.add_layout(CUDA_R_32F, m, n);
  EXPECT_TRUE(test::same(product.run(x), x.expected(true, false, 1, 0)));
}

TEST(light_blas, a_bias_comes_before_the_activation) {
  for (const cublasLtEpilogue_t epilogue : {CUBLASLT_EPILOGUE_RELU_BIAS, CUBLASLT_EPILOGUE_GELU_BIAS}) {
    const operands<float> x;
    const floats bias = small_integers(4);
    const device_buffer<float> on_device(bias);
    light_product product;
    product.set(CUBLASLT_MATMUL_DESC_EPILOGUE, epilogue);
    product.set(CUBLASLT_MATMUL_DESC_BIAS_POINTER, on_device.data());
    product.add_layout(CUDA_R_32F, m, k);
    product.add_layout(CUDA_R_32F, k, n);
    product.add_layout(CUDA_R_32F, m, n);
    const floats result = product.run(x), sums = x.expected(false, false, 1, 0);
    for (int i = 0; i < m * n; ++i) {
      const int place = i % m + i / m * pitch;
      const float sum = sums[place] + bias[i % m];
      const float gelu = sum / 2 * (1 + std::tanh(0.7978846F * (sum + 0.044715F * sum * sum * sum)));
      ASSERT_NEAR(result[place], epilogue == CUBLASLT_EPILOGUE_RELU_BIAS ? std::max(sum, 0.0F) : gelu, 1e-4);
    }
  }
}

TEST(light_blas, fp8_has_scales) {
  const operands<__nv_fp8_e4m3, __nv_bfloat16> x;
  const device_buffer<float> a_scale(floats{4}), b_scale(floats{0.5});
  light_product product;
  product.set(CUBLASLT_MATMUL_DESC_TRANSA, CUBLAS_OP_T);
  product.set(CUBLASLT_MATMUL_DESC_A_SCALE_POINTER, a_scale.data());
  product.set(CUBLASLT_MATMUL_DESC_B_SCALE_POINTER, b_scale.data());
  product.add_layout(CUDA_R_8F_E4M3, k, m);
  product.add_layout(CUDA_R_8F_E4M3, k, n);
  product.add_layout(CUDA_R_16BF, m, n);
  EXPECT_TRUE(test::same(product.run(x), x.expected(true, false, 2, 0)));
}

}  // namespace
