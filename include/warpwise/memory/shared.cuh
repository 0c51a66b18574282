#pragma once

#include <warpwise/core/assert.cuh>
#include <warpwise/isa.cuh>

namespace warpwise {

/// The T at `byte_offset` in the block's dynamic shared memory, whose start is aligned to 128 bytes, or to 1,024 in a
/// kernel with a T that needs more.
/// T may be an array, such as `float[64]`. Nothing is constructed, and it costs nothing.
template <class T>
WARPWISE_DEVICE T& shared_at(detail::size_t byte_offset = 0) {
  static_assert(alignof(T) <= (WARPWISE_DETAIL_AMD ? isa::dynamic_shared_alignment : isa::tile_alignment),
                "warpwise: shared_at<T> takes types aligned to at most 1,024 bytes, and on AMD 128");
  const auto offset = static_cast<detail::uint64_t>(byte_offset);
  WARPWISE_DETAIL_ASSERT(offset % alignof(T) == 0, "shared_at offset %llu is not aligned to %d bytes", offset,
                         static_cast<int>(alignof(T)));
  WARPWISE_DETAIL_ASSERT(
      offset <= isa::dynamic_shared_bytes() && sizeof(T) <= isa::dynamic_shared_bytes() - offset,
      "shared_at needs %d bytes at offset %llu, but the launch has %u of dynamic shared memory",
      static_cast<int>(sizeof(T)), offset, isa::dynamic_shared_bytes());
  if constexpr (alignof(T) > isa::dynamic_shared_alignment) {
    return *reinterpret_cast<T*>(isa::dynamic_shared_for_tiles<T>() + byte_offset);
  } else {
    return *reinterpret_cast<T*>(isa::dynamic_shared() + byte_offset);
  }
}

}  // namespace warpwise
