// The first n elements of a vector, for the end of a row.
#pragma once

#include <warpwise/memory/access.cuh>

namespace warpwise {
namespace detail {

template <class Count, class... Options>
WARPWISE_HOST_DEVICE constexpr void require_partial_access() {
  static_assert(is_integer<Count>,
                "warpwise: load_first and store_first take the number of elements first, as an integer");
  static_assert(!has_ordering<Options...>, "warpwise: an access with an order moves one value, not a vec");
}

}  // namespace detail

/// N elements, of which the first `count` come from `pointer` and the others are `fill`. Nothing past those is accessed, and any
/// count will do. With N or more it is `load_vec`, whose options and alignment it takes; with fewer, one load for each element.
template <int N, class Count, class T, class... Options>
WARPWISE_DEVICE vec<detail::remove_cv<T>, N> load_first(Count count, T* pointer, detail::remove_cv<T> fill,
                                                        Options...) {
  using namespace detail;
  require_partial_access<Count, Options...>();
  using access = load_options<Options...>;
  auto result = repeat<N>(fill);
  require_accessible<decltype(result), T>();
  constexpr int alignment = access::template alignment_or<alignof(decltype(result))>;
  if (alignment > sizeof(T) && count >= Count{N}) {
    read<access, alignment>(always{}, result, untyped(pointer));
  } else {
    WARPWISE_UNROLL
    for (int i = 0; i < N; ++i)
      read<access, min<int>(alignment, alignof(T))>(static_cast<Count>(i) < count, result[i],
                                                    untyped(pointer + i));
  }
  return result;
}

/// Writes the first `count` of the values, and nothing past them. Costs what `load_first` does.
template <class Count, class T, int N, class... Options>
WARPWISE_DEVICE void store_first(Count count, T* pointer, const vec<detail::remove_cv<T>, N>& values,
                                 Options...) {
  using namespace detail;
  require_partial_access<Count, Options...>();
  using access = store_options<Options...>;
  constexpr int alignment = access::template alignment_or<alignof(vec<remove_cv<T>, N>)>;
  if (alignment > sizeof(T) && count >= Count{N}) {
    store_from<Options...>(always{}, pointer, values);
  } else {
    WARPWISE_UNROLL
    for (int i = 0; i < N; ++i)
      write<access, min<int>(alignment, alignof(T))>(static_cast<Count>(i) < count, untyped(pointer + i),
                                                     values[i]);
  }
}

}  // namespace warpwise
