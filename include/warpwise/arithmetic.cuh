// Element-wise arithmetic on vecs. A number beside a vec stands for all its elements.
// Apart from warpwise.cuh, to keep that quick to compile.
#pragma once

#include <warpwise/memory/convert.cuh>

namespace warpwise {
namespace detail {

/// The first of the types that is a vec, or void.
template <class... Operands>
struct first_vec : type_is<void> {};
template <class First, class... Rest>
struct first_vec<First, Rest...> : choice<is_vec<First>, First, typename first_vec<Rest...>::type> {};

/// f16, bf16 and fp8, which are computed with in f32.
template <class T>
inline constexpr bool is_narrow_float =
    is_same<T, __half> || is_bf16<T> || !is_one_of<typename codec_of<T>::type, void, f32_codec>;

template <int N, class T>
WARPWISE_DEVICE auto widened(const T& operand) {
  if constexpr (is_vec<T>) {
    static_assert(T::size() == N, "warpwise: element-wise operations take vecs of one length");
    if constexpr (T::size() != N) {
      return vec<typename T::value_type, N>{};
    } else if constexpr (is_narrow_float<typename T::value_type>) {
      return convert<float>(operand);
    } else {
      return operand;
    }
  } else if constexpr (is_narrow_float<T>) {
    return repeat<N>(convert<float>(operand));
  } else {
    return repeat<N>(operand);
  }
}

template <int N, class Function, class... Elements>
WARPWISE_DEVICE auto each_element(Function& function, const vec<Elements, N>&... operands) {
  uninitialized<vec<remove_cv<remove_reference<decltype(function(operands[0]...))>>, N>> result;
  WARPWISE_UNROLL
  for (int i = 0; i < N; ++i) result.value[i] = function(operands[i]...);
  return result.value;
}

}  // namespace detail

/// The vec of `function(a[i], b[i], ...)`. The function gets f16, bf16 and fp8 as floats; if the first vec is of such a type, a
/// float that it returns is rounded back to it. Both conversions take two elements at a time.
template <class Function, class... Operands, class Vec = typename detail::first_vec<Operands...>::type,
          detail::require<detail::is_vec<Vec>> = 0>
WARPWISE_DEVICE auto map(Function function, Operands... operands) {
  using element = typename Vec::value_type;
  const auto result = detail::each_element(function, detail::widened<Vec::size()>(operands)...);
  if constexpr (detail::is_narrow_float<element> &&
                detail::is_same<decltype(result), const vec<float, Vec::size()>>) {
    return convert<element>(result);
  } else {
    return result;
  }
}

namespace detail {

template <char Sign, class T>
struct arithmetic_on {
  using number = conditional<is_narrow_float<T>, float, T>;

  /// Plain C++, so that a product of floats can fuse with a sum.
  WARPWISE_DEVICE number operator()(number a, number b) const {
    if constexpr (Sign == '+') return static_cast<number>(a + b);
    if constexpr (Sign == '-') return static_cast<number>(a - b);
    if constexpr (Sign == '*') return static_cast<number>(a * b);
    if constexpr (Sign == '/') return static_cast<number>(a / b);
  }
};

template <char Sign, class Codec>
WARPWISE_DEVICE uint32_t pair_arithmetic(uint32_t a, uint32_t b) {
  if constexpr (Sign != '*') {
    return accumulate_pair<Codec, Codec>(a, Sign == '-' ? b ^ 0x8000'8000 : b);
  } else if constexpr (is_same<Codec, f16_codec>) {
    return isa::multiply_f16x2(a, b);
  } else {
    return isa::multiply_bf16x2(a, b);
  }
}

/// It does not know the vecs' length, so a formula's mistake is reported once, and not for each of its kernels.
template <class T, class Element>
WARPWISE_HOST_DEVICE constexpr void require_elements_like() {
  static_assert(is_same<Element, T> || (is_same<T, float> && is_narrow_float<Element>),
                "warpwise: arithmetic takes vecs of one element type, or floats and a narrower float; "
                "convert one of them");
}

template <class T, class Operand>
WARPWISE_HOST_DEVICE constexpr void require_operand_of() {
  if constexpr (is_vec<Operand>) {
    require_elements_like<T, typename Operand::value_type>();
  } else {
    static_assert(!is_integer<T> || is_integer<Operand>,
                  "warpwise: a vec of integers takes only an integer beside it");
  }
}

template <char Sign, class A, class B>
WARPWISE_DEVICE auto arithmetic(const A& a, const B& b) {
  using first = typename first_vec<A, B>::type;
  using result = conditional<is_same<B, vec<float, first::size()>>, B, first>;
  using element = typename result::value_type;
  require_operand_of<element, A>();
  require_operand_of<element, B>();
  constexpr bool has_packed_form =
      is_same<element, __half> ? Sign != '*' || target::sm != 0 : is_bf16<element> && target::has_bf16;
  if constexpr (is_same<A, B> && Sign != '/' && has_packed_form) {
    auto pairs = to_pairs(a);
    const auto others = to_pairs(b);
    WARPWISE_UNROLL
    for (int i = 0; i < pairs.size(); ++i)
      pairs[i] = pair_arithmetic<Sign, codec<element>>(pairs[i], others[i]);
    return from_pairs<element, result::size()>(pairs);
  } else if constexpr (Sign == '/' && !is_vec<B> &&
                       is_same<typename arithmetic_on<Sign, element>::number, float>) {
    return map(arithmetic_on<'*', element>{}, a, 1 / static_cast<float>(widened<1>(b)[0]));
  } else if constexpr (!is_same<result, first>) {
    return map(arithmetic_on<Sign, element>{}, convert<float>(a), b);
  } else {
    return map(arithmetic_on<Sign, element>{}, a, b);
  }
}

template <class T>
inline constexpr bool is_operand = is_integer<T> || is_one_of<T, float, double> || is_narrow_float<T>;
template <class T, int N>
inline constexpr bool is_operand<vec<T, N>> = is_operand<T>;

template <class A, class B>
using if_arithmetic = require<(is_vec<A> || is_vec<B>) && is_operand<A> && is_operand<B>>;

}  // namespace detail

// These are as general as they can be, so that a program's own operators for vecs are preferred.
#define WARPWISE_OPERATOR(sign, character)                     \
  template <class A, class B, detail::if_arithmetic<A, B> = 0> \
  WARPWISE_DEVICE auto operator sign(A a, B b) {               \
    return detail::arithmetic<character>(a, b);                \
  }                                                            \
  template <class A, class B, detail::if_arithmetic<A, B> = 0> \
  WARPWISE_DEVICE A& operator sign## = (A & a, B b) {          \
    return a = detail::arithmetic<character>(a, b);            \
  }
/// @name Arithmetic on vecs
/// @{

/// Element by element. The result has the vec's type, or of two the wider, and is rounded once; but as in PyTorch, dividing floats by a
/// number multiplies them by its reciprocal, which takes a tenth of the instructions. Two vecs of f16, or from sm_80 bf16, take one packed instruction
/// for two sums, differences or products.
WARPWISE_OPERATOR(+, '+')
WARPWISE_OPERATOR(-, '-')
WARPWISE_OPERATOR(*, '*')
WARPWISE_OPERATOR(/, '/')
/// @}
#undef WARPWISE_OPERATOR

/// Each element, negated.
template <class A, detail::if_arithmetic<A, A> = 0>
WARPWISE_DEVICE A operator-(A a) {
  return detail::arithmetic<'*'>(a, -1);
}

}  // namespace warpwise
