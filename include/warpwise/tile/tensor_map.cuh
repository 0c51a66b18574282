// A tensor in global memory, and the map by which kernels copy its tiles.
#pragma once

#include <warpwise/tile/tile.cuh>

namespace warpwise {

/// A tensor in global memory, from its outermost dimension to its innermost, as PyTorch lists them. It owns nothing.
template <class T, int Rank>
struct tensor_view {
  /// The first element.
  T* data;
  /// In elements.
  detail::int64_t sizes[Rank];
  /// In elements. The last is 1.
  detail::int64_t strides[Rank];

  tensor_view() = default;

  /// With no gaps.
  WARPWISE_HOST_DEVICE constexpr tensor_view(T* first, const detail::int64_t (&all_sizes)[Rank])
      : data(first), sizes{}, strides{} {
    detail::uint64_t stride = 1;
    for (int i = Rank - 1; i >= 0; stride *= all_sizes[i--]) {
      sizes[i] = all_sizes[i];
      strides[i] = static_cast<detail::int64_t>(stride);
    }
  }

  /// With strides of its own.
  WARPWISE_HOST_DEVICE constexpr tensor_view(T* first, const detail::int64_t (&all_sizes)[Rank],
                                             const detail::int64_t (&all_strides)[Rank])
      : tensor_view(first, all_sizes) {
    for (int i = 0; i < Rank; ++i) strides[i] = all_strides[i];
  }

  /// A view converts to one of const elements.
  template <class Other, detail::require<detail::is_same<const Other, T> && !detail::is_const<Other>> = 0>
  WARPWISE_HOST_DEVICE constexpr tensor_view(const tensor_view<Other, Rank>& other)
      : tensor_view(other.data, other.sizes, other.strides) {}
};

/// Where a tile's first element is in its tensor, the outermost index first. Write it as `{row, column}`.
template <int Rank>
struct tensor_place {
  int indices[Rank] = {};  ///< In elements.

  /// One integer for each dimension.
  template <class... Indices, detail::require<(detail::is_integer<Indices> && ...)> = 0>
  WARPWISE_HOST_DEVICE constexpr tensor_place(Indices... at) {
    static_assert(sizeof...(Indices) == Rank, "warpwise: give one index for each dimension of the tensor");
    int i = 0;
    ((indices[i++] = static_cast<int>(at)), ...);
  }
};

namespace detail {

struct map_access;

/// The first of the copy engine's rules that a tensor breaks, or null.
template <class T, int Rank>
WARPWISE_HOST_DEVICE const char* broken_rule(const tensor_view<T, Rank>& tensor) {
  constexpr int64_t most_size = int64_t{1} << 31, stride_limit = (int64_t{1} << 40) / sizeof(T);
  if (tensor.data == nullptr) return "the tensor's pointer is null";
  if (reinterpret_cast<size_t>(tensor.data) % 16 != 0)
    return "the tensor's pointer is not a multiple of 16 bytes";
  if (tensor.strides[Rank - 1] != 1 && tensor.sizes[Rank - 1] != 1)
    return "the tensor's innermost stride is not 1";
  // The engine would write on to the next multiple.
  if (!is_const<T> && tensor.sizes[Rank - 1] * sizeof(T) % 16 != 0)
    return "rows that are no multiple of 16 bytes cannot be stored, and need a tensor_map<const Tile>";
  for (int i = 0; i < Rank; ++i) {
    if (tensor.sizes[i] < 1 || tensor.sizes[i] > most_size)
      return "a size of the tensor is not from 1 to 2^31";
    if (i + 1 == Rank || tensor.sizes[i] == 1) continue;
    if (tensor.strides[i] < 0 || tensor.strides[i] >= stride_limit)
      return "a stride of the tensor is negative, or 2^40 bytes or more";
    if (tensor.strides[i] * sizeof(T) % 16 != 0)
      return "a stride of the tensor is not a multiple of 16 bytes";
    if (!is_const<T> && tensor.strides[i] == 0) return "a stride of 0 needs a tensor_map<const Tile>";
  }
  return nullptr;
}

/// That of a dimension of size 1 may be anything, since no element is found by it.
template <class T, int Rank>
WARPWISE_HOST_DEVICE uint64_t stride_bytes(const tensor_view<T, Rank>& tensor, int dimension) {
  return tensor.sizes[dimension] == 1 ? 0 : tensor.strides[dimension] * sizeof(T);
}

/// Blackwell's maps have an allocation class. In the large one, the engine may touch the 128 KiB from the tensor's start for a tile
/// that reaches outside it, and faults unless they are mapped. Some drivers choose it for smaller tensors that have gaps, and
/// before PTX 9.5, `tensormap.replace` never changes it. NVIDIA's remedy is to clear bit 85, in the second word.
template <class T, int Rank>
WARPWISE_HOST_DEVICE void fit_allocation_class(uint64_t* encoded, const tensor_view<T, Rank>& tensor) {
  constexpr uint64_t large_bytes = 128 << 10, large_class = uint64_t{1} << 21;
  uint64_t span = tensor.sizes[Rank - 1] * sizeof(T);
  // The limit keeps the products within 64 bits.
  for (int i = 0; i + 1 < Rank; ++i)
    span += (tensor.sizes[i] - 1) * min(stride_bytes(tensor, i), +large_bytes);
  if (span < large_bytes) encoded[1] &= ~large_class;
}

/// The later architectures may lay their maps out in another way.
WARPWISE_HOST_DEVICE constexpr bool has_allocation_class(int major) { return major >= 10 && major <= 12; }

}  // namespace detail

/// Says how tiles of that type are cut from a tensor; with a `const Tile`, only for loads. `make_tensor_map` fills it. Pass it to a
/// kernel as a `const __grid_constant__` parameter, and to functions by reference: it does not work from a thread's own copy.
template <class Tile>
class alignas(64) tensor_map {
  static_assert(detail::is_tile<detail::remove_cv<Tile>>,
                "warpwise: tensor_map<Tile> takes a tile or a swizzled_tile");

 public:
  /// What a copy moves.
  using tile_type = detail::remove_cv<Tile>;
  /// An element, which is const if the map is only for loads.
  using value_type =
      detail::conditional<detail::is_const<Tile>, const typename Tile::value_type, typename Tile::value_type>;
  /// What it is made from.
  using view = tensor_view<value_type, Tile::rank>;
  /// What names a tile in it.
  using place = tensor_place<Tile::rank>;

  /// What it was made from, or last changed to.
  WARPWISE_HOST_DEVICE const view& tensor() const { return tensor_; }

  /// The CUtensorMap, for other libraries' instructions. Its box is one panel of the tile.
  WARPWISE_HOST_DEVICE const void* native_handle() const { return encoded_; }

 private:
  friend struct detail::map_access;

  WARPWISE_HOST_DEVICE static constexpr bool fits_in_a_box() {
    constexpr int most = 256;
    for (int i = 0; i + 1 < Tile::rank; ++i) {
      if (Tile::size(i) > most) return false;
    }
    return Tile::panel_columns <= most;
  }
  static_assert(fits_in_a_box(),
                "warpwise: a tensor map's tile has sizes of at most 256; copy several tiles");

  detail::uint64_t encoded_[16];
  /// These serve the targets that have no copy engine.
  view tensor_;
  bool fills_with_nan_;
};

namespace detail {

struct map_access {
  template <class Map>
  WARPWISE_HOST_DEVICE static auto* encoded(Map& map) {
    return map.encoded_;
  }
  template <class Map>
  WARPWISE_HOST_DEVICE static auto& tensor(Map& map) {
    return map.tensor_;
  }
  template <class Map>
  WARPWISE_HOST_DEVICE static auto& fills_with_nan(Map& map) {
    return map.fills_with_nan_;
  }
};

}  // namespace detail
}  // namespace warpwise
