// Its second kernel would take hours.
__global__ void count_up(volatile unsigned long long* count, unsigned long long end) {
  for (unsigned long long i = 0; i < end; ++i) *count = i;
}

int main() {
  unsigned long long* count = nullptr;
  cudaMalloc(&count, sizeof *count);
  for (const unsigned long long end : {1ULL, 1ULL << 40}) count_up<<<1, 1>>>(count, end);
  return cudaDeviceSynchronize();
}
