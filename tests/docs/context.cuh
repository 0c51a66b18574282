// The names that the manual's fragments take for granted. A fragment becomes a member function of a derived class.
#pragma once

#include <cstdio>

#include <warpwise/float_formats.cuh>
#include <warpwise/kernels.cuh>
#include <warpwise/select.cuh>
#include <warpwise/warpwise.cuh>

namespace ww = warpwise;

struct device_context {
  using T = float;
  using Tile = ww::vec<int, 256>;  // NOLINT(readability-identifier-naming)

  ww::block<128> group;
  decltype(ww::with_scratch(ww::block<>{}, *static_cast<ww::scratch<float>*>(nullptr)))& team;
  ww::barrier<ww::scope::block>& bar;
  T *p, x, carry, fill;
  ww::vec<__half, 8> halves;
  ww::vec<float, 8> sums;
  char *dst, *src, *shared, *global, value;
  int *flag, *counter;
  int count, n_bytes, size, pending, wanted, limit, producer_threads, consumer_threads;
  bool ok;

  __device__ const Tile* source(int i) const { return reinterpret_cast<const Tile*>(global) + i; }
  __device__ void use(const Tile& tile) const { *counter = tile[0]; }
  __device__ bool must_stop() const { return ok; }
};

struct host_context {
  void (*kernel)(int);
  dim3 grid, block;
  size_t shared_bytes;
  cudaStream_t stream;
  char *cache, *gathered, *latent, *rope;
  __nv_bfloat16 *x, *y, *r, *gamma, *key_memory, *value_memory;
  __nv_fp8_e4m3* quantized;
  ww::e2m1x2* packed;
  __nv_fp8_e4m3* block_scale_memory;
  __nv_bfloat16 *hidden, *sorted, *middle, *results, *shared_rows;
  float* global_scale;
  int *place_memory, *indices, *tokens, *lengths, *positions;
  float *temperatures, *weights, *bias, *scale_memory, *cos_and_sin;
  std::uint64_t *seeds, *step;
  int slots, n;
};
