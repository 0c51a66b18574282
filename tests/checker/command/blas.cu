// Mistakes around cuBLAS, for libraries_test.py. The argument names one.
#include <string>

#include <cublas_v2.h>

__global__ void fill(float* values) { values[threadIdx.x] = 1; }  // fills

__global__ void branch_on(const float* value, float* out) {
  if (*value > 0) *out = 1;
}

int main(int, char** argv) {
  constexpr int size = 4, elements = size * size;
  const std::string mistake = argv[1];
  float *a = nullptr, *c = nullptr, *out = nullptr;
  for (float** each : {&a, &c, &out}) cudaMalloc(each, elements * sizeof(float));
  cudaStream_t other = nullptr;
  cudaStreamCreateWithFlags(&other, cudaStreamNonBlocking);
  cublasHandle_t handle = nullptr;
  cublasCreate(&handle);

  // The last column is left out.
  fill<<<1, mistake == "unwritten" ? elements - size : elements>>>(a);
  if (mistake == "stream") cublasSetStream(handle, other);
  const float alpha = 1, beta = 0;
  float length = 0;
  if (mistake == "norm") cublasSnrm2(handle, size, a, 1, &length);
  if (mistake == "overlap") c = a;
  if (mistake == "copy") cudaMemcpy(a + 1, a, size * sizeof(float), cudaMemcpyDeviceToDevice);
  if (mistake == "workspace") cublasSetWorkspace(handle, out, 1024);
  const int pitch = mistake == "pitch" ? size + 1 : size;
  cublasSgemm(handle, CUBLAS_OP_T, CUBLAS_OP_N, size, size, size, &alpha, a, size, a, size, &beta, c, pitch);
  cudaDeviceSynchronize();
  if (mistake == "pitch" || mistake == "workspace") return 0;
  branch_on<<<1, 1>>>(c + (argv[2] != nullptr ? std::stoi(argv[2]) : 0), out);
  return cudaDeviceSynchronize();
}
