// Accesses and calls that end the run.
#include "scenario.hpp"

using scenario::check;
using scenario::zeros;

namespace {

__global__ void write_at(int* values, int index) {
  // SITE past_the_end before_the_start after_free host_pointer null_pointer other_device
  values[index + static_cast<int>(threadIdx.x)] = 1;
}

// FINDING out-of-bounds: a write of 4 bytes at 0x\w+, 0 bytes past the end of a device allocation of 400 bytes
// ADVICE check the index
SCENARIO(past_the_end) { write_at<<<1, 32>>>(zeros(100), fixed ? 68 : 69); }

// FINDING out-of-bounds: 4 bytes before the start of a device allocation
SCENARIO(before_the_start) { write_at<<<1, 32>>>(zeros(100), fixed ? 0 : -1); }

// FINDING out-of-bounds: in a device allocation of 128 bytes that has been freed
// ADVICE free it only after
SCENARIO(after_free) {
  int* values = zeros(32);
  if (!fixed) check(cudaFreeAsync(values, nullptr));
  write_at<<<1, 32>>>(values, 0);
}

// FINDING out-of-bounds: a host pointer
SCENARIO(host_pointer) {
  static int values[32];
  if (fixed) check(cudaHostRegister(values, sizeof values, 0));
  write_at<<<1, 32>>>(values, 0);
}

// FINDING out-of-bounds: null
SCENARIO(null_pointer) { write_at<<<1, 32>>>(fixed ? zeros(32) : nullptr, 0); }

// FINDING out-of-bounds: on device 0, to which device 1 has not enabled peer access
// OPTIONS --devices 2
SCENARIO(other_device) {
  int* values = zeros(32);
  check(cudaSetDevice(1));
  if (fixed) check(cudaDeviceEnablePeerAccess(0, 0));
  write_at<<<1, 32>>>(values, 0);
}

__global__ void index_shared(int* out, int fixed_index, int dynamic_index) {
  __shared__ int tile[32];
  extern __shared__ int spare[];
  // SITE past_shared_variable
  tile[fixed_index] = 1;
  // SITE past_dynamic_shared
  spare[dynamic_index] = 2;
  *out = tile[fixed_index + *out] + spare[dynamic_index + *out];
}

// FINDING out-of-bounds: at offset 128 of the shared variable tile \(128 bytes\)
SCENARIO(past_shared_variable) { index_shared<<<1, 1, 64>>>(zeros(1), fixed ? 31 : 32, 0); }

// FINDING out-of-bounds: at offset 64 of dynamic shared memory \(64 bytes\)
SCENARIO(past_dynamic_shared) { index_shared<<<1, 1, 64>>>(zeros(1), 0, fixed ? 15 : 16); }

__constant__ int constants[4];

__global__ void index_others(int* out, int local_index, int constant_index) {
  int own[8] = {};
  // SITE past_local_array
  own[local_index] = 1;
  // SITE past_constant
  *out = own[*out] + constants[constant_index];
}

// FINDING out-of-bounds: at offset 32 of the thread's local memory, which has 32 bytes
SCENARIO(past_local_array) { index_others<<<1, 1>>>(zeros(1), fixed ? 7 : 8, 0); }

// FINDING out-of-bounds: past the end of the variable .*constants of 16 bytes
SCENARIO(past_constant) { index_others<<<1, 1>>>(zeros(1), 0, fixed ? 3 : 4); }

__global__ void store_after_floats(float4* values, int floats) {
  extern __shared__ float packed[];
  // SITE misaligned_shared_store
  *reinterpret_cast<float4*>(packed + floats) = values[0];
  values[1].x = packed[floats + static_cast<int>(values[1].y)];
}

// flashinfer#636
// FINDING misaligned: a write of 16 bytes at offset 12 of dynamic shared memory.*must be a multiple of 16
SCENARIO(misaligned_shared_store) { store_after_floats<<<1, 1, 64>>>(zeros<float4>(2), fixed ? 4 : 3); }

__global__ void read_row(int4* out, const int* rows, int stride) {
  // SITE misaligned_row
  *out = *reinterpret_cast<const int4*>(rows + stride);
}

// FINDING misaligned: offset 28 of a device allocation.*must be a multiple of 16
// ADVICE align the buffer and every offset
SCENARIO(misaligned_row) { read_row<<<1, 1>>>(zeros<int4>(1), zeros(32), fixed ? 8 : 7); }

__device__ __noinline__ int descend(int depth, int step) {
  // SITE endless_recursion
  return depth == 0 ? 0 : depth ^ descend(depth - step, step) * 3;
}

__global__ void recurse(int* out, int step) { *out = descend(101, step); }

// FINDING stack-overflow: but a GPU gives it 8192
// ADVICE the recursion ends
SCENARIO(endless_recursion) {
  check(cudaDeviceSetLimit(cudaLimitStackSize, 8192));
  recurse<<<1, 1>>>(zeros(1), fixed ? 1 : 2);
}

__device__ int answer() { return 42; }

__global__ void call(int* out, int (*from_host)(), bool fixed) {
  int (*volatile chosen)() = fixed ? answer : from_host;
  // SITE host_function_pointer
  *out = chosen();
}

// FINDING bad-call: where there is no device function
// ADVICE address in device code
SCENARIO(host_function_pointer) { call<<<1, 1>>>(zeros(1), std::rand, fixed); }

}  // namespace
