// Reads a buffer and does nothing else: the least that a kernel over logits can take.
#include <algorithm>
#include <cstdint>

#include <warpwise/host.cuh>
#include <warpwise/warpwise.cuh>

namespace ww = warpwise;

namespace {

constexpr int threads = 256;
constexpr int at_once = 4;
using piece = ww::vec<unsigned, 4>;

/// A thread adds the sum of its words to `checksum` if that sum has none of the bits of `mask`. The compiler cannot know the mask, so
/// every word is loaded. A full mask writes nothing, and an empty one proves what was read.
__global__ void read_pieces(const piece* pieces, std::int64_t count, unsigned mask, unsigned* checksum) {
  ww::dependency_wait();
  ww::dependency_trigger();
  const std::int64_t first = std::int64_t{blockIdx.x} * threads * at_once + threadIdx.x;
  piece all{};
  for (std::int64_t i = 0; i < at_once; ++i)
    all = ww::op::sum(
        all, ww::load_or(first + i * threads < count, pieces + first + i * threads, {}, ww::space::global));
  const unsigned sum = all[0] + all[1] + all[2] + all[3];
  if (sum != 0 && (sum & mask) == 0) atomicAdd(checksum, sum);
}

}  // namespace

extern "C" __attribute__((visibility("default"))) int read_bytes(cudaStream_t stream, const void* data,
                                                                 std::int64_t bytes, unsigned mask,
                                                                 unsigned* checksum) {
  constexpr std::int64_t per_block = std::int64_t{threads} * at_once;
  const auto count = static_cast<std::int64_t>(bytes / sizeof(piece));
  const auto blocks = static_cast<unsigned>(std::max<std::int64_t>(1, (count + per_block - 1) / per_block));
  return ww::launch({blocks, threads, 0, stream, true}, read_pieces, static_cast<const piece*>(data), count,
                    mask, checksum)
      .code();
}
