// What the host's copies, memsets, allocations and frees order, and what they do not.
#include <vector>

#include "scenario.hpp"

using scenario::check;
using scenario::new_stream;
using scenario::zeros;

namespace {

__global__ void read_last(const int* values, std::size_t count, int* out) {
  // SITE pageable_copy_not_landed small_copy_not_landed huge_memset_not_waited_for managed_memset_not_waited_for
  // SITE copy_back_orders_nothing free_orders_nothing pool_memory_freed_in_use freed_in_other_stream used_before_allocation
  // SITE peer_copy_not_waited_for
  *out = values[count - 1];
}

void copy_then_read(bool fixed, std::size_t count) {
  int *values = zeros(count), *out = zeros(1);
  cudaStream_t stream = nullptr;
  check(cudaStreamCreateWithFlags(&stream, fixed ? cudaStreamDefault : cudaStreamNonBlocking));
  check(cudaMemcpy(values, std::vector<int>(count).data(), count * sizeof(int), cudaMemcpyHostToDevice));
  read_last<<<1, 1, 0, stream>>>(values, count, out);
}

// intel/llvm#1798
// FINDING data-race: may return before it is done
SCENARIO(pageable_copy_not_landed) { copy_then_read(fixed, 1 << 18); }

// FINDING data-race: may return before it is done
SCENARIO(small_copy_not_landed) { copy_then_read(fixed, 4); }

void set_then_read(bool fixed, int* values, std::size_t count) {
  int* out = zeros(1);
  check(cudaMemset(values, 1, count * sizeof(int)));
  if (fixed) check(cudaStreamSynchronize(nullptr));
  read_last<<<1, 1, 0, new_stream()>>>(values, count, out);
}

// FINDING data-race: may return before it is done
SCENARIO(huge_memset_not_waited_for) { set_then_read(fixed, zeros(1 << 28), 1 << 28); }

// FINDING data-race: may return before it is done
SCENARIO(managed_memset_not_waited_for) {
  int* values = nullptr;
  check(cudaMallocManaged(&values, sizeof(int)));
  set_then_read(fixed, values, 1);
}

// FINDING data-race: may return before it is done
SCENARIO(copy_back_orders_nothing) {
  int *values = zeros(1), *out = zeros(1), seen = 0;
  cudaStream_t first = new_stream();
  check(cudaMemsetAsync(values, 1, sizeof(int), first));
  check(cudaMemcpyAsync(&seen, values, sizeof seen, cudaMemcpyDeviceToHost, first));
  if (fixed) check(cudaStreamSynchronize(first));
  read_last<<<1, 1, 0, new_stream()>>>(values, 1, out);
}

// FINDING data-race: different streams
SCENARIO(free_orders_nothing) {
  int *values = zeros(1), *out = zeros(1), *spare = zeros(1);
  check(cudaMemsetAsync(values, 1, sizeof(int), new_stream()));
  check(fixed ? cudaDeviceSynchronize() : cudaFree(spare));
  read_last<<<1, 1, 0, new_stream()>>>(values, 1, out);
}

// FINDING data-race: may return before it is done
SCENARIO(peer_copy_not_waited_for) {
  int *values = zeros(1), *out = zeros(1);
  cudaStream_t stream = new_stream();
  check(cudaMemcpyPeerAsync(values, 0, zeros(1), 0, sizeof(int), stream));
  read_last<<<1, 1, 0, fixed ? stream : new_stream()>>>(values, 1, out);
}

SCENARIO(copies_that_wait) {
  int *values = zeros(1), *out = zeros(1), *pinned = nullptr, seen = 0;
  check(cudaMallocHost(&pinned, sizeof(int)));
  cudaStream_t other = new_stream();
  const auto then_read = [&](cudaError_t error, const int* from) {
    check(error);
    read_last<<<1, 1, 0, other>>>(from, 1, out);
    check(cudaDeviceSynchronize());
  };
  then_read(cudaMemset(pinned, 0, sizeof(int)), pinned);
  then_read(cudaMemcpy(values, pinned, sizeof(int), cudaMemcpyHostToDevice), values);
  then_read(cudaMemcpyAsync(pinned, &seen, sizeof(int), cudaMemcpyHostToHost, new_stream()), pinned);
  then_read(cudaMemcpyPeer(values, 0, zeros(1), 0, sizeof(int)), values);
}

int* from_pool(cudaStream_t stream) {
  int* values = nullptr;
  check(cudaMallocAsync(&values, sizeof(int), stream));
  check(cudaMemsetAsync(values, 0, sizeof(int), stream));
  check(cudaStreamSynchronize(stream));
  return values;
}

// kokkos#9307
// FINDING use-after-free: cudaFree does not wait
// ADVICE cudaFreeAsync in the stream
SCENARIO(pool_memory_freed_in_use) {
  cudaStream_t stream = new_stream();
  int *out = zeros(1), *values = from_pool(stream);
  read_last<<<1, 1, 0, stream>>>(values, 1, out);
  check(fixed ? cudaFreeAsync(values, stream) : cudaFree(values));
}

// FINDING use-after-free: nothing makes the free wait
SCENARIO(freed_in_other_stream) {
  cudaStream_t stream = new_stream();
  int *out = zeros(1), *spare = zeros(1), *values = from_pool(stream);
  read_last<<<1, 1, 0, stream>>>(values, 1, out);
  // The kernel ends here, by luck.
  check(cudaFree(spare));
  check(cudaFreeAsync(values, fixed ? stream : new_stream()));
}

// FINDING use-after-free: has not waited for the allocation
// ADVICE allocate it in that stream
SCENARIO(used_before_allocation) {
  cudaStream_t stream = new_stream();
  int *out = zeros(1), *values = nullptr;
  check(cudaMallocAsync(&values, sizeof(int), stream));
  read_last<<<1, 1, 0, fixed ? stream : new_stream()>>>(values, 1, out);
}

}  // namespace
