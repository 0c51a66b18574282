// Whether one access to tensor memory is ordered after another that it conflicts with, and the words for it if not.
#pragma once

#include "analysis/block_state.hpp"
#include "analysis/findings.hpp"

namespace checker::analysis {

enum class tensor_order {
  ordered,

  // These are notes. The manual does not promise the order, but NVIDIA's own kernels rely on it.
  /// The earlier one is known to be over, through a release and an acquire with no `tcgen05.fence`.
  over_without_fences,
  /// Both are work that follows in one order, but the manual does not list them as a pipelined pair.
  unlisted_pair,
  /// A load had no wait, but a value that it gave has been stored.
  used_without_wait,

  /// The threads have synced, but only in a way that needs the fences.
  lacks_fences,
  /// The earlier one is known to have started, or is work.
  lacks_wait,
  unordered,
};

/// What the threads of an access know.
struct tensor_knowledge {
  tensor_knowledge(const warp_threads& of, lane_mask lanes)
      : threads(of), known(of.known(lanes).order), after_fence(of.known_at_tensor_fence(lanes)) {}

  const warp_threads& threads;
  clock known;
  clock after_fence;
};

tensor_order relate(const tensor_access& earlier, const tensor_access& now, const tensor_knowledge& its);

void report_tensor_order(findings& out, tensor_order found, const tensor_access& earlier,
                         const tensor_access& now);

}  // namespace checker::analysis
