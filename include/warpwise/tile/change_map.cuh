// Tensor maps in global memory. The copy engine reads them through a cache of its own, which only these fences bring up to date.
#pragma once

#include <warpwise/tile/copy_tile.cuh>

namespace warpwise {
namespace detail {

template <int Dimension, class T, int Rank>
WARPWISE_DEVICE void replace_extents(void* map, const tensor_view<T, Rank>& tensor) {
  constexpr int own = Rank - 1 - Dimension;
  isa::replace_extent<Dimension>(map, static_cast<uint32_t>(tensor.sizes[own]), stride_bytes(tensor, own));
  if constexpr (own != 0) replace_extents<Dimension + 1>(map, tensor);
}

}  // namespace detail

/// After a thread has written a map in global memory, as by copying another. Its users then sync with that thread, and acquire it.
WARPWISE_DEVICE void release_tensor_maps() {
  if constexpr (target::has_tensor_maps) isa::fence_map_release();
}

/// Before a block first uses a map in global memory, whoever wrote it, and again after each change. One thread calls it, and those that
/// start copies sync with that one.
template <class Tile>
WARPWISE_DEVICE void acquire_tensor_map([[maybe_unused]] const tensor_map<Tile>& map) {
  WARPWISE_DETAIL_ASSERT(isa::is_global(&map),
                         "the tensor map at %p is not in global memory, and needs no acquiring",
                         map.native_handle());
  if constexpr (target::has_tensor_maps) isa::fence_map_acquire(map.native_handle());
}

/// One thread points a map in global memory at another tensor, and releases it. A tensor that breaks a rule of
/// `make_tensor_map` stops the kernel. No copy may
/// still be reading the map: wait for the copies, or let their group call `commit_bulk` and `wait_bulk_read<0>`, which serves for loads too.
template <class Tile>
WARPWISE_DEVICE void change_tensor_map(tensor_map<Tile>& map, const typename tensor_map<Tile>::view& tensor) {
  static_assert(target::has_tensor_map_changes || !target::has_tensor_maps || detail::always_false<Tile>,
                "warpwise: from sm_90, change_tensor_map needs only targets with a suffix, as with -gencode "
                "arch=compute_90a,code=sm_90a; -arch=sm_90a adds one without");
  WARPWISE_DETAIL_ASSERT(isa::is_global(&map), "the tensor map at %p is not in global memory",
                         map.native_handle());
  WARPWISE_DETAIL_ASSERT(detail::broken_rule(tensor) == nullptr, "%s", detail::broken_rule(tensor));
  // The engine checks nothing: with rows that are no multiple of 16 bytes, for example, a store would write past them.
  if (detail::broken_rule(tensor) != nullptr) WARPWISE_DETAIL_TRAP();
  detail::map_access::tensor(map) = tensor;
  if constexpr (target::has_tensor_map_changes) {
    isa::replace_address(detail::map_access::encoded(map), tensor.data);
    detail::replace_extents<0>(detail::map_access::encoded(map), tensor);
    if constexpr (detail::has_allocation_class(target::sm / 10))
      detail::fit_allocation_class(detail::map_access::encoded(map), tensor);
  }
  release_tensor_maps();
}

}  // namespace warpwise
