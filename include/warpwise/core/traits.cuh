// The few type traits the primitives need. NVRTC has no standard headers to take them from.
#pragma once

#include <warpwise/core/target.cuh>

namespace warpwise::detail {

using size_t = decltype(sizeof(0));
using uint8_t = unsigned char;
using uint16_t = unsigned short;
using uint32_t = unsigned;
using uint64_t = unsigned long long;
using int64_t = long long;

template <class A, class B>
inline constexpr bool is_same = false;
template <class A>
inline constexpr bool is_same<A, A> = true;

template <class T, class... Candidates>
inline constexpr bool is_one_of = (is_same<T, Candidates> || ...);

template <class T>
inline constexpr bool is_integer = is_one_of<T, char, signed char, unsigned char, short, unsigned short, int,
                                             unsigned, long, unsigned long, long long, unsigned long long>;

template <class T>
inline constexpr bool is_signed =
    is_one_of<T, signed char, short, int, long, long long> || (is_same<T, char> && static_cast<char>(-1) < 0);

template <class T>
inline constexpr bool is_const = is_same<T, const T>;
template <class T>
inline constexpr bool is_volatile = is_same<T, volatile T>;

template <class T>
struct type_is {
  using type = T;
};

/// T, in a position from which it is not deduced.
template <class T>
using non_deduced = typename type_is<T>::type;

template <class T>
struct without_cv : type_is<T> {};
template <class T>
struct without_cv<const T> : type_is<T> {};
template <class T>
struct without_cv<volatile T> : type_is<T> {};
template <class T>
struct without_cv<const volatile T> : type_is<T> {};
template <class T>
using remove_cv = typename without_cv<T>::type;

template <class T>
struct without_reference : type_is<T> {};
template <class T>
struct without_reference<T&> : type_is<T> {};
template <class T>
using remove_reference = typename without_reference<T>::type;

template <bool Condition, class Then, class Else>
struct choice : type_is<Then> {};
template <class Then, class Else>
struct choice<false, Then, Else> : type_is<Else> {};
template <bool Condition, class Then, class Else>
using conditional = typename choice<Condition, Then, Else>::type;

template <int Bytes>
using unsigned_of_size =
    conditional<Bytes == 1, uint8_t,
                conditional<Bytes == 2, uint16_t, conditional<Bytes == 4, uint32_t, uint64_t>>>;

template <bool Condition>
struct requirement {};
template <>
struct requirement<true> : type_is<int> {};

/// Constrains a template: `template <class T, require<condition> = 0>`.
template <bool Condition>
using require = typename requirement<Condition>::type;

template <class...>
using void_t = void;

template <class T>
WARPWISE_HOST_DEVICE T&& declval();

/// Delays a `static_assert` until its template is instantiated.
template <class...>
inline constexpr bool always_false = false;

}  // namespace warpwise::detail
