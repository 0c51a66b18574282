// Read-modify-writes and fences. Each takes an order with its scope, and optionally a space::. The values have 4 or 8
// bytes, and are in global or shared memory. One instruction each; seq_cst adds a fence.
#pragma once

#include <warpwise/memory/access.cuh>
#include <warpwise/memory/operations.cuh>

namespace warpwise {
namespace detail {

template <class Access, class T>
WARPWISE_DEVICE void* begin_modify(T* pointer) {
  static_assert(!is_const<T>, "warpwise: cannot store through a pointer to const");
  static_assert(Access::l1 == l1_policy::none,
                "warpwise: an order goes only with one space:: and, in a load or store, l1::no_allocate");
  begin_ordered<Access>(pointer);
  return untyped(pointer);
}

template <operation Operation, bool Returns, class... Options, class T>
WARPWISE_DEVICE remove_cv<T> modify(T* pointer, remove_cv<T> operand) {
  using access = ordered_options<Options...>;
  using value = remove_cv<T>;
  static_assert(is_integer<value> || (Operation == operation::sum && is_one_of<value, float, double>),
                "warpwise: atomic operations take integers, and sums also float and double; for others use "
                "compare_exchange");
  static_assert(
      Returns || access::can_store,
      "warpwise: update reads nothing, so it is relaxed, release or seq_cst; to acquire, use a fetch_ form");
  constexpr order how = access::template of_instruction<(Returns ? order::acquire : order::relaxed)>;
  constexpr operation plain = operation_traits<Operation>::on_integers;
  return extract_bytes<value, 0>(
      isa::modify<plain, value, Returns, access, how>(begin_modify<access>(pointer), to_word(operand)));
}

template <isa::ordered_access Kind, class... Options, class T>
WARPWISE_DEVICE uint64_t swap(T* pointer, uint64_t a, uint64_t b) {
  using access = ordered_options<Options...>;
  return isa::access<Kind, access, access::template of_instruction<order::acquire>, sizeof(T)>(
      begin_modify<access>(pointer), a, b);
}

}  // namespace detail

#define WARPWISE_FETCH(name, code)                                                                  \
  template <class T, class... Options>                                                              \
  WARPWISE_DEVICE detail::remove_cv<T> name(T* pointer, detail::remove_cv<T> operand, Options...) { \
    return detail::modify<detail::operation::code, true, Options...>(pointer, operand);             \
  }
/// Adds, and returns the old value. A float sum in global memory flushes subnormals, as the hardware does.
WARPWISE_FETCH(fetch_add, sum)
/// Keeps the lesser integer, and returns the old one.
WARPWISE_FETCH(fetch_min, min)
/// Keeps the greater integer, and returns the old one.
WARPWISE_FETCH(fetch_max, max)
/// Clears the bits that the operand lacks, and returns the old value.
WARPWISE_FETCH(fetch_and, bit_and)
/// Sets the operand's bits, and returns the old value.
WARPWISE_FETCH(fetch_or, bit_or)
/// Flips the operand's bits, and returns the old value.
WARPWISE_FETCH(fetch_xor, bit_xor)
#undef WARPWISE_FETCH

/// Subtracts, and returns the old value.
template <class T, class... Options>
WARPWISE_DEVICE detail::remove_cv<T> fetch_sub(T* pointer, detail::remove_cv<T> operand, Options... options) {
  using value = detail::remove_cv<T>;
  if constexpr (detail::is_integer<value>) {
    return fetch_add(pointer, static_cast<value>(0 - detail::to_word(operand)), options...);
  } else {
    return fetch_add(pointer, -operand, options...);
  }
}

/// Applies a built-in operation, and returns nothing, so the caller does not wait for memory.
template <class T, detail::operation Operation, class... Options>
WARPWISE_DEVICE void update(T* pointer, detail::remove_cv<T> operand, detail::builtin<Operation>,
                            Options...) {
  detail::modify<Operation, false, Options...>(pointer, operand);
}

/// Stores `value`, and returns the old one.
template <class T, class... Options>
WARPWISE_DEVICE detail::remove_cv<T> exchange(T* pointer, detail::remove_cv<T> value, Options...) {
  return detail::extract_bytes<detail::remove_cv<T>, 0>(
      detail::swap<isa::ordered_access::exchange, Options...>(pointer, detail::to_word(value), 0));
}

/// Stores `desired` if the bits are those of `expected`, and returns whether they were. `expected` gets the old value.
template <class T, class... Options>
WARPWISE_DEVICE bool compare_exchange(T* pointer, detail::remove_cv<T>& expected,
                                      detail::remove_cv<T> desired, Options...) {
  const detail::uint64_t wanted = detail::to_word(expected);
  const detail::uint64_t old = detail::swap<isa::ordered_access::compare_exchange, Options...>(
      pointer, wanted, detail::to_word(desired));
  expected = detail::extract_bytes<detail::remove_cv<T>, 0>(old);
  return detail::to_word(expected) == wanted;
}

/// Makes the caller's earlier relaxed reads acquire, its later relaxed writes release, or both. It completes no
/// asynchronous copy.
template <class Order>
WARPWISE_DEVICE void fence(Order) {
  using access = detail::ordered_options<Order>;
  static_assert(access::strength != detail::order::relaxed,
                "warpwise: a fence is acquire, release, acq_rel or seq_cst");
  if constexpr (access::reach != scope::thread) isa::fence<access::strength, access::reach>();
}

}  // namespace warpwise
