#pragma once

#include <warpwise/memory/transfer.cuh>

namespace warpwise {

/// Starts bringing `size` bytes of global memory into L2, with one instruction from the calling thread.
/// The address and size are multiples of 16. A hint: it orders nothing, and is dropped before sm_90.
template <class Size>
WARPWISE_DEVICE void prefetch_bulk(const void* source, Size size) {
  constexpr int granule = 16;
  if constexpr (detail::is_constant_size<Size>) {
    static_assert(Size::value % granule == 0, "warpwise: a bulk size is a multiple of 16 bytes");
  }
  const detail::int64_t count = detail::byte_count(size);
  WARPWISE_DETAIL_ASSERT(count % granule == 0, "a bulk size of %lld bytes is no multiple of 16", count);
  detail::assert_accessible<detail::load_options<detail::option_of<detail::address_space::global>>, granule>(
      true, source);
  if constexpr (target::has_bulk_copy) isa::prefetch_bulk(source, static_cast<unsigned>(count));
}

}  // namespace warpwise
