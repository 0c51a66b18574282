// What the kernels of a mixture of experts share. An assignment is one of a token's k choices of an expert. Choice j of token t has the
// number `t * k + j`.
#pragma once

#include <cstddef>
#include <cstdint>

namespace warpwise {

/// The most experts that the routers and `moe_align` take.
inline constexpr int max_experts = 1024;

/// The most rows that so many assignments can take, once each expert's rows are padded to a multiple of `block_size`.
constexpr std::int64_t moe_rows(std::int64_t assignments, int experts, int block_size) {
  if (block_size < 1) return 0;
  const std::int64_t used_experts = assignments < experts ? assignments : experts;
  return (assignments + used_experts * (block_size - 1)) / block_size * block_size;
}

namespace kernels::detail {

/// Up to so many assignments, each block of `moe_align` counts all of them itself, which saves a launch.
inline constexpr int most_recounted_assignments = 8192;
inline constexpr int most_align_blocks = 64;

}  // namespace kernels::detail

/// The workspace that `moe_align` needs. It is at most 256 KiB, and 0 for up to 8,192 assignments.
constexpr std::size_t moe_align_workspace_bytes(std::int64_t assignments, int experts) {
  using namespace kernels::detail;
  return assignments <= most_recounted_assignments || experts < 0 ? 0
                                                                  : sizeof(int) * most_align_blocks * experts;
}

}  // namespace warpwise
