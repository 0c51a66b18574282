"""Compiles a warpwise kernel at run time, with NVRTC, and runs it on CuPy's arrays."""

import cupy
import warpwise

THREADS = 256
SOURCE = r"""
#include <warpwise/warpwise.cuh>
namespace ww = warpwise;

extern "C" __global__ void best_of_rows(int* best, const float* scores, int columns) {
  const ww::block<> block;
  __shared__ ww::scratch<ww::indexed<float>> storage;
  scores += size_t{blockIdx.x} * columns;

  ww::indexed<float> own{ww::identity<float>(ww::op::max), columns};
  for (int i = block.rank(); i < columns; i += block.size()) {
    const float score = ww::load(scores + i, ww::read_only);
    if (own.index == columns || score > own.value) own = {score, i};
  }
  const int index = ww::arg_max(block, own.value, own.index, storage).index;
  if (ww::elect(block)) best[blockIdx.x] = index;
}
"""


def main() -> None:
    kernel = cupy.RawKernel(SOURCE, "best_of_rows", options=("-std=c++17", f"-I{warpwise.get_include()}"))
    rows, columns = 64, 50257
    scores = cupy.random.default_rng(1).standard_normal((rows, columns), dtype=cupy.float32)
    best = cupy.empty(rows, dtype=cupy.int32)
    kernel((rows,), (THREADS,), (best, scores, cupy.int32(columns)))
    cupy.testing.assert_array_equal(best, scores.argmax(axis=1))
    print(f"The best of each of {rows} rows agrees with CuPy's argmax.")


if __name__ == "__main__":
    main()
