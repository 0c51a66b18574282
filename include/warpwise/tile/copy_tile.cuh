// Tiles between a tensor and shared memory, by one instruction of one thread for each panel (sm_90). On older targets the group's
// threads do the same work.
//
// A tile may reach past its tensor: there a load gives zeros, and a store writes nothing. Its innermost index is a multiple of
// 16 bytes. These are bulk copies, with their fences, options and waits: see <warpwise/async/bulk.cuh>.
#pragma once

#include <warpwise/async.cuh>
#include <warpwise/isa/ptx/remote.cuh>
#include <warpwise/isa/ptx/tensor.cuh>
#include <warpwise/tile/detail/by_threads.cuh>

namespace warpwise {
namespace detail {

template <class Map>
struct tile_mover {
  using tile_type = typename Map::tile_type;
  using element = typename tile_type::value_type;
  using place = typename Map::place;
  static constexpr int rank = tile_type::rank;

  template <class Tile>
  WARPWISE_DEVICE static void check(const Tile& shared, const Map& map, const place& at) {
    static_assert(is_same<Tile, tile_type>,
                  "warpwise: the tile is not of the type that its tensor_map<Tile> names");
    assert_accessible<load_options<option_of<address_space::shared>>, alignof(Tile)>(true, &shared);
    WARPWISE_DETAIL_ASSERT(
        !target::has_tensor_maps || !(isa::is_local(&map) || isa::is_shared(&map)),
        "the tensor map at %p is a copy; declare the parameter const __grid_constant__, and pass references",
        map.native_handle());
    WARPWISE_DETAIL_ASSERT(at.indices[rank - 1] % chunk_width<element> == 0,
                           "a tile's innermost index, %d, is not a multiple of 16 bytes",
                           at.indices[rank - 1]);
  }

  /// Calls `start(how many elements of the tile come before a panel, its coordinates)`.
  template <class Start>
  WARPWISE_DEVICE static void for_each_panel(const place& at, Start start) {
    WARPWISE_UNROLL
    for (int column = 0; column < tile_type::columns; column += tile_type::panel_columns) {
      int innermost_first[5] = {};
      WARPWISE_UNROLL
      for (int i = 0; i < rank; ++i) innermost_first[i] = at.indices[rank - 1 - i];
      innermost_first[0] += column;
      start(column * tile_type::rows, innermost_first);
    }
  }

  /// After the proxy fence, unless Fences is set.
  template <bool Fences, class... Options, class Group, class Tile, scope Scope>
  WARPWISE_DEVICE static void load(const Group& group, Tile& shared, const Map& map, const place& at,
                                   barrier<Scope>& bar) {
    static_assert(barrier<Scope>::can_be_native && sizeof(bulk_options<Options...>) != 0,
                  "warpwise: load_tile needs a shared barrier with no completion function");
    check(shared, map, at);
    if constexpr (target::has_tensor_maps) {
      if (!elect(group)) return;
      if constexpr (Fences) fence_async_proxy();
      bar.expect_bytes(tile_type::byte_count);
      start_load<isa::destination::own_block, Options...>(isa::shared_address(&shared), map, at,
                                                          isa::shared_address(bar.native_handle()));
    } else {
      load_by_threads(group, shared, map, at);
    }
  }

  template <isa::destination To, class... Options>
  WARPWISE_DEVICE static void start_load(uint32_t shared, const Map& map, const place& at, uint32_t bar,
                                         unsigned blocks = 0) {
    for_each_panel(at, [&](int before, const int (&coordinates)[5]) {
      isa::load_tensor<rank, bulk_options<Options...>::eviction, To>(shared + before * sizeof(element),
                                                                     map.native_handle(), coordinates, bar,
                                                                     static_cast<uint16_t>(blocks));
    });
  }

  /// After the proxy fence, unless Fences is set.
  template <bool Fences, class... Options, class Group, class Tile, int Parts, scope Scope>
  WARPWISE_DEVICE static void multicast(const Group& group, Tile (&parts)[Parts], const Map& map, place at,
                                        barrier<Scope>& bar, unsigned blocks) {
    static_assert(barrier<Scope>::can_be_native,
                  "warpwise: load_tile needs a shared barrier with no completion function");
    const int own = cluster::block_rank<Tile>();
    WARPWISE_DETAIL_ASSERT(
        __popc(blocks) == Parts && (blocks >> own & 1) != 0 && blocks >> cluster::block_count<Tile>() == 0,
        "the mask %#x is not %d blocks of the cluster with the caller's among them", blocks, Parts);
    check(parts[0], map, at);
    if (!elect(group)) return;
    if constexpr (Fences) fence_async_proxy();
    const int part = __popc(blocks & ((1U << own) - 1));
    at.indices[0] += part * tile_type::size(0);
    bar.expect_bytes(Parts * tile_type::byte_count);
    if constexpr (target::has_multicast && Parts > 1) {
      start_load<isa::destination::several_blocks, Options...>(isa::shared_address(&parts[part]), map, at,
                                                               isa::shared_address(&bar), blocks);
    } else {
      // For a target with no suffix, ptxas warns that a multicast may be slow.
      for (unsigned rest = blocks; rest != 0; rest &= rest - 1)
        start_load<isa::destination::any_block, Options...>(
            isa::address_in_block(&parts[part], first_lane(rest)), map, at,
            isa::address_in_block(&bar, first_lane(rest)));
    }
  }

  /// Whether the caller is to start the copy.
  template <class... Options, class Group, class Tile>
  WARPWISE_DEVICE static bool begin_store(const Group& group, const Map& map, const place& at,
                                          const Tile& shared) {
    static_assert(!is_const<typename Map::value_type>,
                  "warpwise: a tensor_map<const Tile> is only for loads");
    check(shared, map, at);
    for (const int index : at.indices)
      WARPWISE_DETAIL_ASSERT(index >= 0, "a tile is stored at the negative index %d", index);
    if constexpr (bulk_options<Options...>::fences) fence_async_proxy();
    sync(group);
    return !target::has_tensor_maps || elect(group);
  }
};

template <class T, operation Operation>
inline constexpr bool can_update_tile =
    is_one_of<T, __half, __nv_bfloat16> ? Operation <= operation::max
    : is_one_of<T, float, double>
        ? Operation == operation::sum
        : is_integer<T> && sizeof(T) >= 4 && !operation_traits<Operation>::nan_wins &&
              !(is_signed<T> &&
                (Operation >= operation::bit_and || (sizeof(T) == 8 && Operation == operation::sum)));

}  // namespace detail

/// Starts loading the tile whose first element is `at`. It completes with the barrier's phase, and announces its bytes. The group has
/// synced with the tile's earlier users, and every thread of it arrives afterwards as usual.
template <class Group, class Tile, class MapTile, scope Scope, class... Options,
          detail::require<detail::is_group<Group>> = 0>
WARPWISE_DEVICE void load_tile(const Group& group, Tile& shared, const tensor_map<MapTile>& map,
                               typename tensor_map<MapTile>::place at, barrier<Scope>& bar, Options...) {
  detail::tile_mover<tensor_map<MapTile>>::template load<detail::bulk_options<Options...>::fences,
                                                         Options...>(group, shared, map, at, bar);
}

/// `load_tile` of several tiles that follow each other in the outermost dimension, into as many blocks of the cluster, each of which
/// reads one for all. A group in each of the `blocks`, a mask of ranks, calls with the same arguments, after syncing with the earlier
/// users of the tiles and the barrier in all of them. Where those made ordinary accesses, they ran `fence_async_proxy` before that sync.
/// Without a target such as sm_90a, the tile is read once for each block.
template <class Group, class Tile, int Parts, class MapTile, scope Scope, class... Options,
          detail::require<detail::is_group<Group>> = 0>
WARPWISE_DEVICE void multicast_tiles(const Group& group, Tile (&parts)[Parts], const tensor_map<MapTile>& map,
                                     typename tensor_map<MapTile>::place at, barrier<Scope>& bar,
                                     unsigned blocks, Options...) {
  detail::tile_mover<tensor_map<MapTile>>::template multicast<detail::bulk_options<Options...>::fences,
                                                              Options...>(group, parts, map, at, bar, blocks);
}

/// Syncs the group, so that the tile is whole, and starts a copy that completes with the next `commit_bulk`. No index is negative.
template <class Group, class MapTile, class Tile, class... Options,
          detail::require<detail::is_group<Group>> = 0>
WARPWISE_DEVICE void store_tile(const Group& group, const tensor_map<MapTile>& map,
                                typename tensor_map<MapTile>::place at, const Tile& shared, Options...) {
  using mover = detail::tile_mover<tensor_map<MapTile>>;
  if (!mover::template begin_store<Options...>(group, map, at, shared)) return;
  if constexpr (target::has_tensor_maps) {
    mover::for_each_panel(at, [&](int before, const int (&coordinates)[5]) {
      isa::store_tensor<mover::rank, detail::bulk_options<Options...>::eviction>(
          map.native_handle(), coordinates, shared.data() + before);
    });
  } else if constexpr (!detail::is_const<MapTile>) {
    detail::store_by_threads(group, map, at, shared);
  }
}

/// `store_tile`, but each element is combined with the tensor's, atomically for the device and with no order.
template <class Group, class MapTile, class Tile, detail::operation Operation, class... Options,
          detail::require<detail::is_group<Group>> = 0>
WARPWISE_DEVICE void update_tile(const Group& group, const tensor_map<MapTile>& map,
                                 typename tensor_map<MapTile>::place at, const Tile& shared,
                                 [[maybe_unused]] detail::builtin<Operation> op, Options...) {
  using mover = detail::tile_mover<tensor_map<MapTile>>;
  static_assert(detail::can_update_tile<typename mover::element, Operation>,
                "warpwise: update_tile sums floats, int and unsigned integers; takes min and max of 16-bit "
                "floats and of "
                "integers; and does bit operations on unsigned integers. Integers have 4 or 8 bytes");
  if (!mover::template begin_store<Options...>(group, map, at, shared)) return;
  if constexpr (target::has_tensor_maps) {
    mover::for_each_panel(at, [&](int before, const int (&coordinates)[5]) {
      isa::reduce_tensor<mover::rank, detail::bulk_options<Options...>::eviction, Operation>(
          map.native_handle(), coordinates, shared.data() + before);
    });
  } else if constexpr (!detail::is_const<MapTile>) {
    detail::update_by_threads(group, map, at, shared, op);
  }
}

/// Starts bringing a tile into L2, from the calling thread. A hint: it orders nothing, and is dropped before sm_90.
template <class Tile, class... Options>
WARPWISE_DEVICE void prefetch_tile([[maybe_unused]] const tensor_map<Tile>& map,
                                   [[maybe_unused]] typename tensor_map<Tile>::place at, Options...) {
  [[maybe_unused]] constexpr auto eviction = detail::bulk_options<Options...>::eviction;
  if constexpr (target::has_tensor_maps) {
    detail::tile_mover<tensor_map<Tile>>::for_each_panel(at, [&](int, const int (&coordinates)[5]) {
      isa::prefetch_tensor<Tile::rank, eviction>(map.native_handle(), coordinates);
    });
  }
}

/// Starts fetching the map itself, which the first copy would otherwise wait for. A hint.
template <class Tile>
WARPWISE_DEVICE void prefetch_tensor_map([[maybe_unused]] const tensor_map<Tile>& map) {
  if constexpr (target::has_tensor_maps) isa::prefetch_map(map.native_handle());
}

}  // namespace warpwise
