// What all accesses with an order share: their options, and how seq_cst is made.
#pragma once

#include <warpwise/isa.cuh>

namespace warpwise::detail {

template <class... Options>
inline constexpr bool has_ordering = count_options<ordering, Options...> != 0;

template <class... Options>
struct ordered_options {
  static_assert(count_options<ordering, Options...> == 1,
                "warpwise: give one order with its scope, such as relaxed<scope::device>");
  static_assert(!has_ordering<Options...> || (((is_any_kind<Options, ordering, address_space> ||
                                                is_same<Options, option_of<l1_policy::no_allocate>>) &&
                                               ...) &&
                                              count_options<address_space, Options...> <= 1),
                "warpwise: an order goes only with one space:: and, in a load or store, l1::no_allocate");

  static constexpr int code = static_cast<int>(find_option<ordering, Options...>);
  static constexpr order strength = static_cast<order>(code / scope_count);
  static constexpr scope reach = static_cast<scope>(code % scope_count);
  static constexpr l1_policy l1 = find_option<l1_policy, Options...>;
  static constexpr address_space space =
      l1 != l1_policy::none ? address_space::global : find_option<address_space, Options...>;
  static_assert(l1 == l1_policy::none || find_option<address_space, Options...> != address_space::shared,
                "warpwise: shared memory has no cache; space::shared goes only with aligned<N>");

  static constexpr bool can_load = strength != order::release && strength != order::acq_rel;
  static constexpr bool can_store = strength != order::acquire && strength != order::acq_rel;

  /// The instruction's own order: seq_cst is a fence, then Strongest.
  template <order Strongest>
  static constexpr order of_instruction = strength == order::seq_cst ? Strongest : strength;
};

template <class Access, int Alignment>
WARPWISE_DEVICE void assert_accessible(bool enabled, const void* pointer);

template <class T>
WARPWISE_DEVICE uint64_t to_word(const T& value) {
  return bit_cast<unsigned_of_size<sizeof(T)>>(value);
}

/// Checks the access, and runs the fence that seq_cst needs before it.
template <class Access, class T>
WARPWISE_DEVICE void begin_ordered(T* pointer) {
  require_bit_copyable<T>();
  static_assert(sizeof(T) == 4 || sizeof(T) == 8,
                "warpwise: an access with an order takes a value of 4 or 8 bytes");
  assert_accessible<Access, sizeof(T)>(true, const_cast<const remove_cv<T>*>(pointer));
  if constexpr (Access::strength == order::seq_cst) isa::fence<order::seq_cst, Access::reach>();
}

template <class Access, class T>
WARPWISE_DEVICE remove_cv<T> ordered_load(T* pointer) {
  static_assert(Access::can_load, "warpwise: a load is relaxed, acquire or seq_cst");
  begin_ordered<Access>(pointer);
  constexpr order how = Access::template of_instruction<order::acquire>;
  return extract_bytes<remove_cv<T>, 0>(isa::access<isa::ordered_access::load, Access, how, sizeof(T)>(
      const_cast<const remove_cv<T>*>(pointer)));
}

template <class Access, class T, class Value>
WARPWISE_DEVICE void ordered_store(T* pointer, const Value& value) {
  static_assert(Access::can_store, "warpwise: a store is relaxed, release or seq_cst");
  static_assert(is_same<remove_cv<T>, Value>, "warpwise: a store with an order writes one value, not a vec");
  begin_ordered<Access>(pointer);
  constexpr order how = Access::template of_instruction<order::relaxed>;
  isa::access<isa::ordered_access::store, Access, how, sizeof(T)>(const_cast<const remove_cv<T>*>(pointer),
                                                                  to_word(value));
}

}  // namespace warpwise::detail
