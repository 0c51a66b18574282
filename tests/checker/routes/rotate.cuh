// The kernel that every route runs: 64 threads each take their neighbour's value.
extern "C" __global__ void rotate_values(int* values, int is_careful) {
  __shared__ int staged[64];
  staged[threadIdx.x] = values[threadIdx.x];
  if (is_careful != 0) __syncthreads();
  values[threadIdx.x] = staged[(threadIdx.x + 1) % 64];  // races
}
