// Loads, stores and atomics. `Access` is a type with the members of detail::access_options or detail::ordered_options.
#pragma once

#include <warpwise/isa/amdgpu/hardware.cuh>

namespace warpwise::isa {

template <detail::address_space>
inline constexpr int widest_access = 16;

/// Lanes are masked, not branched round, so nothing is gained by computing early.
template <class T>
WARPWISE_DEVICE void compute_now(T) {}

template <int Bytes>
struct bits_of {
  using type __attribute__((may_alias, ext_vector_type(word<Bytes>::part_count))) =
      typename word<Bytes>::part;
};

/// The one hint that there is: the data will not be used again.
template <class Access>
inline constexpr bool is_nontemporal =
    Access::cache == detail::cache_policy::streaming || Access::cache == detail::cache_policy::last_use ||
    Access::l1 == detail::l1_policy::no_allocate || Access::l1 == detail::l1_policy::evict_first ||
    Access::eviction == detail::l2_eviction::first;

template <class Access, bool Guarded, int Bytes>
WARPWISE_DEVICE void load(word<Bytes>& value, const void* pointer, bool enabled) {
  if (Guarded && !enabled) return;
  const auto* from = in_space<typename bits_of<Bytes>::type, Access::space>(pointer);
  const typename bits_of<Bytes>::type bits =
      is_nontemporal<Access> ? __builtin_nontemporal_load(from) : *from;
  __builtin_memcpy(&value, &bits, Bytes);
}

template <class Access, bool Guarded, int Bytes>
WARPWISE_DEVICE void store(void* pointer, const word<Bytes>& value, bool enabled) {
  if (Guarded && !enabled) return;
  typename bits_of<Bytes>::type bits;
  __builtin_memcpy(&bits, &value, Bytes);
  auto* to = in_space<decltype(bits), Access::space>(pointer);
  if constexpr (is_nontemporal<Access>) {
    __builtin_nontemporal_store(bits, to);
  } else {
    *to = bits;
  }
}

/// The same for a value at any alignment. If Guarded, it gives zeros unless `enabled`.
template <class Access, bool Guarded, int Bytes>
WARPWISE_DEVICE void load_bare(void* value, const void* pointer, bool enabled) {
  word<Bytes> bits{};
  load<Access, Guarded>(bits, pointer, enabled);
  __builtin_memcpy(value, &bits, Bytes);
}

template <class Access, int Bytes>
WARPWISE_DEVICE void store_bare(void* pointer, const void* value) {
  word<Bytes> bits;
  __builtin_memcpy(&bits, value, Bytes);
  store<Access, false>(pointer, bits, true);
}

/// The compiler's __HIP_MEMORY_SCOPE_WORKGROUP, _AGENT and _SYSTEM.
template <class Access>
inline constexpr int scope_number = Access::reach <= scope::block    ? 3
                                    : Access::reach <= scope::device ? 4
                                                                     : 5;

template <detail::order Order>
inline constexpr int order_number = Order == detail::order::relaxed   ? __ATOMIC_RELAXED
                                    : Order == detail::order::acquire ? __ATOMIC_ACQUIRE
                                    : Order == detail::order::release ? __ATOMIC_RELEASE
                                                                      : __ATOMIC_ACQ_REL;

template <ordered_access Kind, class Access, detail::order Order, int Bytes>
WARPWISE_DEVICE detail::uint64_t access(const void* pointer, detail::uint64_t a = 0, detail::uint64_t b = 0) {
  using bits = detail::unsigned_of_size<Bytes>;
  auto* place = in_space<bits, Access::space>(pointer);
  auto value = static_cast<bits>(a);
  constexpr int order = order_number<Order>, reach = scope_number<Access>;
  if constexpr (Kind == ordered_access::load) value = __hip_atomic_load(place, order, reach);
  if constexpr (Kind == ordered_access::store) __hip_atomic_store(place, value, order, reach);
  if constexpr (Kind == ordered_access::exchange) value = __hip_atomic_exchange(place, value, order, reach);
  if constexpr (Kind == ordered_access::compare_exchange) {
    constexpr int if_unequal =
        order == __ATOMIC_ACQUIRE || order == __ATOMIC_ACQ_REL ? __ATOMIC_ACQUIRE : __ATOMIC_RELAXED;
    __hip_atomic_compare_exchange_strong(place, &value, static_cast<bits>(b), order, if_unequal, reach);
  }
  return value;
}

template <detail::operation Operation, class T, bool Returns, class Access, detail::order Order>
WARPWISE_DEVICE detail::uint64_t modify(void* pointer, detail::uint64_t a) {
  using detail::operation;
  auto* place = in_space<T, Access::space>(pointer);
  T value = detail::extract_bytes<T, 0>(a);
  constexpr int order = order_number<Order>, reach = scope_number<Access>;
  if constexpr (Operation == operation::sum) value = __hip_atomic_fetch_add(place, value, order, reach);
  if constexpr (Operation == operation::min) value = __hip_atomic_fetch_min(place, value, order, reach);
  if constexpr (Operation == operation::max) value = __hip_atomic_fetch_max(place, value, order, reach);
  if constexpr (Operation == operation::bit_and) value = __hip_atomic_fetch_and(place, value, order, reach);
  if constexpr (Operation == operation::bit_or) value = __hip_atomic_fetch_or(place, value, order, reach);
  if constexpr (Operation == operation::bit_xor) value = __hip_atomic_fetch_xor(place, value, order, reach);
  return detail::bit_cast<detail::unsigned_of_size<sizeof(T)>>(value);
}

}  // namespace warpwise::isa
