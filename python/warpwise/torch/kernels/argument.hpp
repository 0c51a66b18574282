// What the binding passes to a library of kernels. Neither PyTorch's headers nor CUDA's are needed to read it.
#pragma once

#include <cstdint>

namespace warpwise::detail::operators {

/// Rows of a tensor, a number, or with all zeros nothing. Rows that are evenly spaced are the heads of a single token.
struct argument {
  void* data = nullptr;
  std::int64_t tokens = 0;
  std::int64_t heads = 0;
  std::int64_t columns = 0;
  std::int64_t token_stride = 0;
  std::int64_t stride = 0;
  std::int64_t element_bytes = 0;
  std::int64_t integer = 0;
  double number = 0;
};

/// How an output's scales lie. The first three are those of `scale_layout`.
enum class scale_form { row_major, column_major, column_major_batched, tiled, one_for_row, given };

/// Queues a kernel in the stream. It returns null, or why it failed.
using launch_function = const char* (*)(void* stream, const argument* arguments);

}  // namespace warpwise::detail::operators
