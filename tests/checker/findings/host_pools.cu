// Pieces that a program's own pool allocator cuts from one allocation.
#include <vector>

#include <warpwise/host/checked_pool.cuh>

#include "scenario.hpp"

using scenario::check;
using scenario::new_stream;
using scenario::zeros;

namespace {

namespace checked_pool = warpwise::checked_pool;

/// Pieces go back in the reverse of the order in which they were taken.
class stack_pool {
 public:
  int* take(std::size_t count, cudaStream_t stream = nullptr,
            checked_pool::contents initial = checked_pool::contents::unwritten) {
    int* piece = top_;
    top_ += count + checked_pool::gap_bytes() / sizeof(int);
    checked_pool::allocated(piece, count * sizeof(int), stream, "a row", initial);
    return piece;
  }

  void give_back(int* piece) {
    top_ = piece;
    checked_pool::freed(piece);
  }

 private:
  int* top_ = zeros(1 << 16);
};

__global__ void write_piece(int* piece, int shift) {
  // SITE past_a_piece before_a_piece past_a_piece_that_is_then_reused freed_piece piece_freed_under_graph
  // SITE piece_reused_under_another_stream
  piece[static_cast<int>(threadIdx.x) + shift] = 1;
}

// FINDING out-of-bounds: 0 bytes past the end of a row of 512 bytes, allocated at .*host_pools.cu:\d+
// ADVICE check the index
SCENARIO(past_a_piece) {
  stack_pool pool;
  int* first = pool.take(128);
  pool.take(128);
  write_piece<<<1, 128>>>(first, fixed ? 0 : 1);
}

// FINDING out-of-bounds: 4 bytes before the start of a row of 400 bytes
SCENARIO(before_a_piece) {
  stack_pool pool;
  pool.take(128);
  write_piece<<<1, 32>>>(pool.take(100), fixed ? 0 : -1);
}

// The kernel runs only after the pool has handed the same bytes out again, as part of a larger piece.
// FINDING out-of-bounds: past the end of a row of 128 bytes
SCENARIO(past_a_piece_that_is_then_reused) {
  stack_pool pool;
  int* small = pool.take(32);
  write_piece<<<1, fixed ? 32 : 64>>>(small, 0);
  pool.give_back(small);
  write_piece<<<1, 256>>>(pool.take(256), 0);
}

// FINDING use-after-free: at offset 0 of a row of 128 bytes, allocated at .* and freed at .*host_pools.cu:\d+
// ADVICE keep it allocated
SCENARIO(freed_piece) {
  stack_pool pool;
  int* piece = pool.take(32);
  if (!fixed) pool.give_back(piece);
  write_piece<<<1, 32>>>(piece, 0);
  if (fixed) pool.give_back(piece);
}

// FINDING use-after-free: a row of 128 bytes
SCENARIO(piece_freed_under_graph) {
  stack_pool pool;
  cudaStream_t stream = new_stream();
  int* input = pool.take(32);
  cudaGraph_t graph = nullptr;
  check(cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal));
  int* temporary = pool.take(64, stream);
  write_piece<<<1, 64, 0, stream>>>(temporary, 0);
  pool.give_back(temporary);
  write_piece<<<1, 32, 0, stream>>>(input, 0);
  check(cudaStreamEndCapture(stream, &graph));
  cudaGraphExec_t runnable = nullptr;
  check(cudaGraphInstantiate(&runnable, graph));
  check(cudaGraphLaunch(runnable, stream));
  if (!fixed) {
    pool.give_back(input);
    pool.take(32);
  }
  check(cudaGraphLaunch(runnable, stream));
}

// FINDING out-of-bounds: a write of 404 bytes, that runs 4 bytes past the end of a row of 400 bytes
SCENARIO(copy_past_a_piece) {
  const std::vector<int> values(101);
  int* piece = stack_pool().take(100);
  // SITE copy_past_a_piece
  check(cudaMemcpy(piece, values.data(), fixed ? 400 : 404, cudaMemcpyHostToDevice));
  write_piece<<<1, 32>>>(piece, 0);
}

__global__ void triple_piece(int* piece) {
  // SITE piece_of_an_earlier_owner
  piece[threadIdx.x] *= 3;
}

// FINDING unwritten-global: at offset (128|252) of a row of 256 bytes
SCENARIO(piece_of_an_earlier_owner) {
  stack_pool pool;
  int* earlier = pool.take(64);
  write_piece<<<1, 64>>>(earlier, 0);
  pool.give_back(earlier);
  int* later = pool.take(64);
  check(cudaMemsetAsync(later, 0, fixed ? 256 : 128));
  triple_piece<<<1, 64>>>(later);
}

SCENARIO(piece_that_keeps_its_zeros) {
  triple_piece<<<1, 64>>>(stack_pool().take(64, nullptr, checked_pool::contents::kept));
}

// FINDING data-race: freed and reused .* a row of 128 bytes.* freed at .*host_pools.cu:\d+, and is now a row of 256
// ADVICE record_stream
SCENARIO(piece_reused_under_another_stream) {
  stack_pool pool;
  cudaStream_t owner = new_stream(), other = new_stream();
  int* const first = pool.take(32, owner);
  write_piece<<<1, 32, 0, other>>>(first, 0);
  if (fixed) check(cudaStreamSynchronize(other));
  pool.give_back(first);
  write_piece<<<1, 32, 0, owner>>>(pool.take(64, owner), 0);
}

// The piece must not be made unwritten in the stream that allocated it, where that would come after the other's write.
SCENARIO(fresh_piece_in_another_stream) {
  stack_pool pool;
  cudaStream_t allocating = new_stream(), using_it = new_stream();
  int* busy = pool.take(32, allocating);
  for (int i = 0; i < 4; ++i) write_piece<<<1, 32, 0, allocating>>>(busy, 0);
  int* piece = pool.take(4096, allocating);
  check(cudaMemsetAsync(piece, 0, 4096 * sizeof(int), using_it));
  check(cudaDeviceSynchronize());
  triple_piece<<<1, 1024>>>(piece);
}

}  // namespace
