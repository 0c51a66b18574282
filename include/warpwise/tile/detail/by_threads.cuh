// What the copy engine does with a tile, done by a group's threads on targets that have none.
#pragma once

#include <warpwise/memory.cuh>
#include <warpwise/tile/tensor_map.cuh>

namespace warpwise::detail {

template <class T>
inline constexpr int chunk_width = 16 / sizeof(T);

/// Calls `visit(in the tile, in the tensor, how many of its elements the tensor has)` for the caller's 16-byte chunks.
template <class Group, class Tile, class Map, class Visit>
WARPWISE_DEVICE void for_each_chunk(const Group& group, Tile& shared, const Map& map,
                                    const typename Map::place& at, Visit visit) {
  constexpr int rank = Tile::rank, width = chunk_width<typename Tile::value_type>,
                in_row = Tile::columns / width;
  const auto& tensor = map.tensor();
  WARPWISE_NO_UNROLL
  for (int chunk = group.rank(); chunk < Tile::rows * in_row; chunk += group.size()) {
    const int row = chunk / in_row, column = chunk % in_row * width;
    int64_t offset = int64_t{at.indices[rank - 1]} + column;
    int64_t count = offset < 0 ? 0 : tensor.sizes[rank - 1] - offset;
    int rest = row;
    WARPWISE_UNROLL
    for (int i = rank - 2; i >= 0; --i) {
      const int64_t index = int64_t{at.indices[i]} + rest % Tile::size(i);
      rest /= Tile::size(i);
      const bool is_inside = index >= 0 && index < tensor.sizes[i];
      offset += is_inside ? index * tensor.strides[i] : 0;
      count = is_inside ? count : 0;
    }
    visit(shared.data() + Tile::offset_of(row, column) / sizeof(*shared.data()), tensor.data + offset,
          static_cast<int>(min<int64_t>(max<int64_t>(count, 0), width)));
  }
}

template <class Group, class Tile, class Map>
WARPWISE_DEVICE void load_by_threads(const Group& group, Tile& shared, const Map& map,
                                     const typename Map::place& at) {
  using element = typename Tile::value_type;
  // The engine's own NaN.
  const auto fill =
      extract_bytes<element, 0>(map_access::fills_with_nan(map) ? 0x7ff7'7ff7'7ff7'7ff7 : int64_t{0});
  for_each_chunk(group, shared, map, at, [&](element* to, const element* from, int count) {
    store(to, load_first<chunk_width<element>>(count, from, fill, space::global), space::shared);
  });
}

template <class Group, class Tile, class Map>
WARPWISE_DEVICE void store_by_threads(const Group& group, const Map& map, const typename Map::place& at,
                                      const Tile& shared) {
  using element = typename Tile::value_type;
  for_each_chunk(group, shared, map, at, [&](const element* from, element* to, int count) {
    if (count != 0) store(to, load_vec<chunk_width<element>>(from, space::shared), space::global);
  });
}

/// Floats go by `compare_exchange`, since an atomic sum would flush subnormals, and the engine does not.
template <class T, class Op>
WARPWISE_DEVICE void update_element(T* to, T operand, Op op) {
  if constexpr (is_integer<T>) {
    update(to, operand, op, relaxed<scope::device>, space::global);
  } else {
    using word = unsigned_of_size<max<int>(sizeof(T), 4)>;
    using bits = unsigned_of_size<sizeof(T)>;
    const size_t before = reinterpret_cast<size_t>(to) % sizeof(word);
    auto* place = reinterpret_cast<word*>(reinterpret_cast<char*>(to) - before);
    word seen = load(place, relaxed<scope::device>, space::global), next = 0;
    do {
      const auto old = static_cast<bits>(seen >> 8 * before);
      next = seen ^ static_cast<word>(old ^ bit_cast<bits>(op(bit_cast<T>(old), operand))) << 8 * before;
    } while (!compare_exchange(place, seen, next, relaxed<scope::device>, space::global));
  }
}

template <class Group, class Tile, class Map, class Op>
WARPWISE_DEVICE void update_by_threads(const Group& group, const Map& map, const typename Map::place& at,
                                       const Tile& shared, Op op) {
  using element = typename Tile::value_type;
  for_each_chunk(group, shared, map, at, [&](const element* from, element* to, int count) {
    WARPWISE_NO_UNROLL
    for (int i = 0; i < count; ++i) update_element(to + i, load(from + i, space::shared), op);
  });
}

}  // namespace warpwise::detail
