#pragma once

#include <warpwise/core/bits.cuh>

namespace warpwise {

/// Two to four values of any types, to be reduced at once. An aggregate, so `auto [a, b] =` takes it apart.
template <class... Members>
struct tuple {
  static_assert(detail::always_false<Members...>,
                "warpwise: a tuple holds two to four values; for more of one type, use vec");
};

/// Two values.
template <class A, class B>
struct tuple<A, B> {
  A first;   ///< Member 0.
  B second;  ///< Member 1.
};

/// Three values.
template <class A, class B, class C>
struct tuple<A, B, C> {
  A first;   ///< Member 0.
  B second;  ///< Member 1.
  C third;   ///< Member 2.
};

/// Four values.
template <class A, class B, class C, class D>
struct tuple<A, B, C, D> {
  A first;   ///< Member 0.
  B second;  ///< Member 1.
  C third;   ///< Member 2.
  D fourth;  ///< Member 3.
};

/// Lets `tuple{a, b}` find its types.
template <class... Members>
tuple(Members...) -> tuple<Members...>;

/// A tuple is bit-copyable if its members are.
template <class... Members>
struct is_bit_copyable<tuple<Members...>> {
  /// Whether they are.
  static constexpr bool value = (is_bit_copyable_v<Members> && ...);
};

namespace detail {

template <class T>
inline constexpr int tuple_size = 0;
template <class... Members>
inline constexpr int tuple_size<tuple<Members...>> = sizeof...(Members);

template <class T>
inline constexpr bool is_tuple = tuple_size<T> != 0;

/// Member I of a tuple. Anything else stands for all members.
template <int I, class T>
WARPWISE_HOST_DEVICE constexpr const auto& member(const T& whole) {
  if constexpr (!is_tuple<T>) {
    return whole;
  } else if constexpr (I == 0) {
    return whole.first;
  } else if constexpr (I == 1) {
    return whole.second;
  } else if constexpr (I == 2) {
    return whole.third;
  } else {
    return whole.fourth;
  }
}

/// The Result whose members are `function` of the arguments' members.
template <class Result, class Function, class... Arguments>
WARPWISE_DEVICE Result per_member(Function function, const Arguments&... arguments) {
  constexpr int size = tuple_size<Result>;
  static_assert(((tuple_size<Arguments> == 0 || tuple_size<Arguments> == size) && ...),
                "warpwise: give one operation for each value of a tuple, or one for all");
  if constexpr (size == 2) {
    return {function(member<0>(arguments)...), function(member<1>(arguments)...)};
  } else if constexpr (size == 3) {
    return {function(member<0>(arguments)...), function(member<1>(arguments)...),
            function(member<2>(arguments)...)};
  } else {
    return {function(member<0>(arguments)...), function(member<1>(arguments)...),
            function(member<2>(arguments)...), function(member<3>(arguments)...)};
  }
}

}  // namespace detail
}  // namespace warpwise
