// Loads and stores by one thread. Unless given an order, such as `acquire<scope::device>`, they order nothing. With no option they are plain C++, and the compiler
// finds the address space.
//
// Scalars are taken by value: a host constant is undefined in device code once a reference binds to it.
#pragma once

#include <warpwise/core/assert.cuh>
#include <warpwise/core/vec.cuh>
#include <warpwise/isa.cuh>
#include <warpwise/memory/access_options.cuh>
#include <warpwise/memory/ordered.cuh>

namespace warpwise {
namespace detail {

/// A condition known to be true, for which an access needs no predicate.
struct always {
  WARPWISE_HOST_DEVICE constexpr operator bool() const { return true; }
};

/// A parameter that takes whatever converts to bool, except a number, which is more likely the value given in the condition's place.
struct condition {
  bool holds;

  template <class T, class = decltype(declval<void (&)(bool)>()(declval<const T&>()))>
  WARPWISE_HOST_DEVICE constexpr condition(T given) : holds(given) {
    static_assert(!is_integer<T> && !is_one_of<T, float, double, __half> && !is_bf16<T>,
                  "warpwise: the condition comes first, and is a bool such as x != 0, not a number");
  }
};

WARPWISE_DEVICE bool is_aligned(const void* pointer, int alignment) {
  return (reinterpret_cast<size_t>(pointer) & static_cast<size_t>(alignment - 1)) == 0;
}

template <class Access, int Alignment>
WARPWISE_DEVICE void assert_accessible(bool enabled, const void* pointer) {
  WARPWISE_DETAIL_ASSERT(!enabled || is_aligned(pointer, Alignment),
                         "address %p is not aligned to %d bytes; align it, or say what holds with aligned<N>",
                         pointer, Alignment);
  if constexpr (Access::space == address_space::global) {
    WARPWISE_DETAIL_ASSERT(!enabled || isa::is_global(pointer),
                           "address %p is not in global memory, as its options require; leave out read_only, "
                           "cache::, l1::, l2:: and space::global",
                           pointer);
  } else if constexpr (Access::space == address_space::shared) {
    WARPWISE_DETAIL_ASSERT(
        !enabled || isa::is_shared(pointer),
        "address %p is not in shared memory, as its options require; leave out space::shared", pointer);
  }
}

/// The width of the next access, with Left bytes to go. Widths only shrink, so each access stays aligned.
template <class Access, int Alignment, int Left>
WARPWISE_HOST_DEVICE constexpr int next_width() {
  int width = min(Alignment, isa::widest_access<Access::space>);
  while (width > Left) width /= 2;
  return width;
}

/// Reads the bytes of `value` from `pointer` if `enabled`, in as few instructions as Alignment allows.
template <class Access, int Alignment, int Offset = 0, class Condition, class T>
WARPWISE_DEVICE void read(Condition enabled, T& value, const void* pointer) {
  constexpr bool guarded = !is_same<Condition, always>;
  constexpr int width = next_width<Access, Alignment, static_cast<int>(sizeof(T)) - Offset>();
  using word = isa::word<width>;
  if constexpr (Offset == 0) assert_accessible<Access, Alignment>(enabled, pointer);

  const void* address = static_cast<const char*>(pointer) + Offset;
  word piece;
  if constexpr (guarded) piece = extract_bytes<word, Offset>(value);
  if constexpr (Access::space == address_space::generic) {
    if constexpr (guarded && Offset == 0) isa::compute_now(address);
    if (enabled) piece = *static_cast<const word*>(address);
  } else {
    isa::load<Access, guarded>(piece, address, enabled);
  }
  insert_bytes<Offset>(value, piece);

  if constexpr (Offset + width < sizeof(T)) read<Access, Alignment, Offset + width>(enabled, value, pointer);
}

/// Writes the bytes of `value` to `pointer` if `enabled`, in as few instructions as Alignment allows.
template <class Access, int Alignment, int Offset = 0, class Condition, class T>
WARPWISE_DEVICE void write(Condition enabled, void* pointer, const T& value) {
  constexpr bool guarded = !is_same<Condition, always>;
  constexpr int width = next_width<Access, Alignment, static_cast<int>(sizeof(T)) - Offset>();
  using word = isa::word<width>;
  if constexpr (Offset == 0) assert_accessible<Access, Alignment>(enabled, pointer);

  void* address = static_cast<char*>(pointer) + Offset;
  const word piece = extract_bytes<word, Offset>(value);
  if constexpr (Access::space == address_space::generic) {
    if constexpr (guarded) {
      if constexpr (Offset == 0) isa::compute_now(address);
      WARPWISE_UNROLL
      for (int i = 0; i < word::part_count; ++i) isa::compute_now(isa::register_of<width>{piece.parts[i]});
    }
    if (enabled) *static_cast<word*>(address) = piece;
  } else {
    isa::store<Access, guarded>(address, piece, enabled);
  }

  if constexpr (Offset + width < sizeof(T)) write<Access, Alignment, Offset + width>(enabled, pointer, value);
}

/// Drops qualifiers too, so that a wrong one gets a static_assert's message and no other.
template <class T>
WARPWISE_DEVICE void* untyped(T* pointer) {
  return const_cast<void*>(static_cast<const volatile void*>(pointer));
}

template <class Value, class Pointee>
WARPWISE_HOST_DEVICE constexpr void require_accessible() {
  require_bit_copyable<Value>();
  static_assert(sizeof(Value) <= max_access_bytes,
                "warpwise: a load or store moves 1 to 32 bytes; for more, use copy or load_bytes");
  static_assert(!is_volatile<Pointee>, "warpwise: these accesses are not volatile; pass a plain pointer");
}

template <class Value, class... Options, class Condition, class T>
WARPWISE_DEVICE void load_into(Condition enabled, Value& value, T* pointer) {
  require_accessible<Value, T>();
  if constexpr (has_ordering<Options...>) {
    static_assert(!is_vec<Value> || is_same<Value, remove_cv<T>>,
                  "warpwise: a load with an order reads one value, not a vec");
    if (enabled) value = ordered_load<ordered_options<Options...>>(pointer);
  } else {
    read<load_options<Options...>, option_value_or<alignment, alignof(Value), Options...>>(enabled, value,
                                                                                           untyped(pointer));
  }
}

template <class... Options, class Condition, class T, class Value>
WARPWISE_DEVICE void store_from(Condition enabled, T* pointer, const Value& value) {
  require_accessible<Value, T>();
  static_assert(!is_const<T>, "warpwise: cannot store through a pointer to const");
  if constexpr (has_ordering<Options...>) {
    if (enabled) ordered_store<ordered_options<Options...>>(pointer, value);
  } else {
    write<store_options<Options...>, option_value_or<alignment, alignof(Value), Options...>>(
        enabled, untyped(pointer), value);
  }
}

}  // namespace detail

/// Returns `*pointer`. One instruction if T's alignment, or `aligned<N>`, is its size.
template <class T, class... Options>
WARPWISE_DEVICE detail::remove_cv<T> load(T* pointer, Options...) {
  detail::uninitialized<detail::remove_cv<T>> result;
  detail::load_into<detail::remove_cv<T>, Options...>(detail::always{}, result.value, pointer);
  return result.value;
}

/// Returns N elements from `pointer`, which is aligned like the result unless `aligned<N>` says otherwise.
/// One instruction for a power of two up to 16 bytes; 32 bytes take one on sm_100 and two before it.
template <int N, class T, class... Options>
WARPWISE_DEVICE vec<detail::remove_cv<T>, N> load_vec(T* pointer, Options...) {
  detail::uninitialized<vec<detail::remove_cv<T>, N>> result;
  detail::load_into<vec<detail::remove_cv<T>, N>, Options...>(detail::always{}, result.value, pointer);
  return result.value;
}

/// `load` if `enabled`, else `fill` with no access, so the pointer may then be anything. Predicated.
template <class T, class... Options>
WARPWISE_DEVICE detail::remove_cv<T> load_or(detail::condition enabled, T* pointer, detail::remove_cv<T> fill,
                                             Options...) {
  detail::load_into<detail::remove_cv<T>, Options...>(enabled.holds, fill, pointer);
  return fill;
}

/// `load_vec` if `enabled`, else N copies of `fill` with no access. Predicated.
template <int N, class T, class... Options>
WARPWISE_DEVICE vec<detail::remove_cv<T>, N> load_vec_or(detail::condition enabled, T* pointer,
                                                         detail::remove_cv<T> fill, Options...) {
  auto result = repeat<N>(fill);
  detail::load_into<decltype(result), Options...>(enabled.holds, result, pointer);
  return result;
}

/// Writes `value` to `*pointer`. Costs what `load` does.
template <class T, class... Options>
WARPWISE_DEVICE void store(T* pointer, detail::remove_cv<T> value, Options...) {
  detail::store_from<Options...>(detail::always{}, pointer, value);
}

/// Writes N elements from `pointer` on. Alignment and cost are those of `load_vec`.
template <class T, int N, class... Options>
WARPWISE_DEVICE void store(T* pointer, const vec<detail::remove_cv<T>, N>& values, Options...) {
  detail::store_from<Options...>(detail::always{}, pointer, values);
}

/// `store` if `enabled`, else no access. Predicated.
template <class T, class... Options>
WARPWISE_DEVICE void store_if(detail::condition enabled, T* pointer, detail::remove_cv<T> value, Options...) {
  detail::store_from<Options...>(enabled.holds, pointer, value);
}

/// The same for N elements.
template <class T, int N, class... Options>
WARPWISE_DEVICE void store_if(detail::condition enabled, T* pointer,
                              const vec<detail::remove_cv<T>, N>& values, Options...) {
  detail::store_from<Options...>(enabled.holds, pointer, values);
}

}  // namespace warpwise
