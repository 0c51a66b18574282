#include "analysis/shadow/arena.hpp"

#include <algorithm>
#include <utility>

namespace checker::analysis {
namespace {

/// Each chunk is twice as long as the one before, up to a limit.
constexpr std::size_t first_chunk_bytes = 16 << 10;
constexpr std::size_t most_doublings = 5;
constexpr std::size_t chunks_kept = most_doublings + 1;

}  // namespace

void arena::reset() {
  if (chunks_.size() > chunks_kept) chunks_.resize(chunks_kept);
  chunks_used_ = bytes_left_ = 0;
}

void* arena::allocate(std::size_t bytes, std::size_t alignment) {
  while (std::align(alignment, bytes, next_, bytes_left_) == nullptr) {
    if (chunks_used_ == chunks_.size()) {
      const std::size_t size =
          std::max(bytes + alignment, first_chunk_bytes << std::min(chunks_used_, most_doublings));
      chunks_.push_back({std::make_unique_for_overwrite<std::byte[]>(size), size});
    }
    next_ = chunks_[chunks_used_].bytes.get();
    bytes_left_ = chunks_[chunks_used_++].size;
  }
  bytes_left_ -= bytes;
  return std::exchange(next_, static_cast<std::byte*>(next_) + bytes);
}

}  // namespace checker::analysis
