// One instruction that reaches every device's copy of multicast memory, through the NVLink switch (sm_90). There is no slower route.
//
// A value has 4, 8 or 16 bytes, and is aligned to its size: one integer or double, or a vec of float, f16 or bf16. Floats are only summed.
// An access is plain unless it is given an order, which is at `scope::system`. The copies are not accessed as one atomic step.
#pragma once

#include <warpwise/isa/ptx/multimem.cuh>
#include <warpwise/memory/atomic.cuh>

namespace warpwise {

/// An address at which the driver has mapped a multicast object. No ordinary access may use it, so it cannot be dereferenced.
template <class T>
class multicast_pointer {
 public:
  multicast_pointer() = default;
  /// Where the multicast object is mapped.
  WARPWISE_HOST_DEVICE constexpr explicit multicast_pointer(T* address) : address_(address) {}

  /// No ordinary access may use it.
  WARPWISE_HOST_DEVICE constexpr T* address() const { return address_; }
  /// So many elements further on.
  WARPWISE_HOST_DEVICE constexpr multicast_pointer operator+(detail::int64_t elements) const {
    return multicast_pointer(address_ + elements);
  }

 private:
  T* address_;
};

namespace detail {

template <class... Order>
WARPWISE_HOST_DEVICE constexpr order multimem_order() {
  if constexpr (sizeof...(Order) == 0) {
    return order::none;
  } else {
    using access = ordered_options<Order...>;
    static_assert(
        sizeof...(Order) == 1 && access::reach == scope::system && access::strength <= order::release,
        "warpwise: multicast memory takes only relaxed, acquire or release, at scope::system");
    return access::strength;
  }
}

template <isa::multimem_access Kind, operation Operation, order Order, class Element, class T, int N>
WARPWISE_DEVICE vec<T, N> access_copies(multicast_pointer<Element> pointer, const vec<T, N>& values) {
  constexpr bool loads = Kind == isa::multimem_access::load;
  constexpr bool is_scalar = (is_integer<T> || is_same<T, double>) && N == 1 && sizeof(T) >= 4;
  static_assert(target::has_multimem || !WARPWISE_DEVICE_PASS || always_false<T>,
                "warpwise: multicast memory needs sm_90");
  static_assert(
      is_scalar || (is_one_of<T, float, __half, __nv_bfloat16> && is_power_of_two(N) && sizeof values >= 4 &&
                    sizeof values <= 16),
      "warpwise: multicast memory takes one integer or double, or float, f16 or bf16, in 4, 8 or 16 bytes");
  static_assert(Operation == operation::sum || (is_integer<T> && !operation_traits<Operation>::nan_wins),
                "warpwise: in multicast memory, floats are only summed");
  static_assert(loads || !is_const<Element>, "warpwise: cannot store through a pointer to const");
  static_assert(Order != (loads ? order::release : order::acquire),
                "warpwise: a load does not release, nor a store acquire");
  WARPWISE_DETAIL_ASSERT(is_aligned(pointer.address(), sizeof values),
                         "address %p is not aligned to %d bytes", static_cast<const void*>(pointer.address()),
                         static_cast<int>(sizeof values));
  vec<uint32_t, 4> words{};
  insert_bytes<0>(words, values);
  isa::multimem<Kind, T, sizeof values, Operation, Order>(pointer.address(), words);
  return extract_bytes<vec<T, N>, 0>(words);
}

}  // namespace detail

/// Loads N elements from every copy, and combines them. Sums of 16-bit floats are made in f32, and rounded once.
template <int N, class T, detail::operation Operation, class... Order>
WARPWISE_DEVICE auto load_vec_reduced(multicast_pointer<T> pointer, detail::builtin<Operation>, Order...) {
  return detail::access_copies<isa::multimem_access::load, Operation, detail::multimem_order<Order...>()>(
      pointer, vec<detail::remove_cv<T>, N>{});
}

/// The same for one element.
template <class T, detail::operation Operation, class... Order>
WARPWISE_DEVICE detail::remove_cv<T> load_reduced(multicast_pointer<T> pointer, detail::builtin<Operation> op,
                                                  Order... order) {
  return load_vec_reduced<1>(pointer, op, order...)[0];
}

/// Stores to every copy.
template <class T, int N, class... Order>
WARPWISE_DEVICE void store(multicast_pointer<T> pointer, const vec<detail::remove_cv<T>, N>& values,
                           Order...) {
  detail::access_copies<isa::multimem_access::store, detail::operation::sum,
                        detail::multimem_order<Order...>()>(pointer, values);
}

/// The same for one value.
template <class T, class... Order>
WARPWISE_DEVICE void store(multicast_pointer<T> pointer, detail::remove_cv<T> value, Order... order) {
  store(pointer, vec<detail::remove_cv<T>, 1>{value}, order...);
}

/// Combines the operands into every copy, each element atomically. It takes `relaxed` or `release`.
template <class T, int N, detail::operation Operation, class Order>
WARPWISE_DEVICE void update(multicast_pointer<T> pointer, const vec<detail::remove_cv<T>, N>& operands,
                            detail::builtin<Operation>, Order) {
  detail::access_copies<isa::multimem_access::update, Operation, detail::multimem_order<Order>()>(pointer,
                                                                                                  operands);
}

/// The same for one value.
template <class T, detail::operation Operation, class Order>
WARPWISE_DEVICE void update(multicast_pointer<T> pointer, detail::remove_cv<T> operand,
                            detail::builtin<Operation> op, Order order) {
  update(pointer, vec<detail::remove_cv<T>, 1>{operand}, op, order);
}

/// Goes between accesses to the same memory through two addresses, such as a multicast pointer and a device's own, beside whatever
/// orders their threads.
WARPWISE_DEVICE void fence_alias_proxy() { isa::fence_alias_proxy(); }

}  // namespace warpwise
