// Element-wise functions, comparisons and choices on vecs. A number beside a vec stands for all its elements.
#pragma once

#include <warpwise/arithmetic.cuh>
#include <warpwise/memory/approximate.cuh>
#include <warpwise/memory/operations.cuh>

namespace warpwise {
namespace detail {

template <class... Operands>
inline constexpr bool has_vec = (is_vec<Operands> || ...);

/// `map` if there is a vec among the operands, and otherwise a plain call.
template <class Function, class... Operands>
WARPWISE_DEVICE auto on_each(Function function, const Operands&... operands) {
  if constexpr (has_vec<Operands...>) {
    return map(function, operands...);
  } else {
    return function(widened<1>(operands)[0]...);
  }
}

template <class T>
inline constexpr bool is_condition = is_same<T, bool>;
template <int N>
inline constexpr bool is_condition<vec<bool, N>> = true;

template <class A, class B>
using if_conditions = require<has_vec<A, B> && is_condition<A> && is_condition<B>>;

/// x / (1 + 2^exponent). Unlike a tanh near -1, it keeps its relative accuracy where it is small.
WARPWISE_DEVICE float times_logistic(float x, float exponent) {
  return x * approximate_reciprocal(1 + approximate_exp2(exponent));
}

inline constexpr float log2_e = 1.44269504088896340736F;

struct sigmoid_of {
  WARPWISE_DEVICE float operator()(float x) const { return times_logistic(1, x * -log2_e); }
};

struct silu_of {
  WARPWISE_DEVICE float operator()(float x) const { return times_logistic(x, x * -log2_e); }
};

struct gelu_by_tanh {
  WARPWISE_DEVICE float operator()(float x) const {
    constexpr float linear = -2 * 0.7978845608028654 * log2_e, cubic = linear * 0.044715;
    return times_logistic(x, x * fmaf(x * x, cubic, linear));
  }
};

/// By Abramowitz and Stegun's 7.1.26, which is within 1.5e-7 of erf, and takes half the instructions of `erff`.
struct gelu_by_erf {
  WARPWISE_DEVICE float operator()(float x) const {
    const float t = approximate_reciprocal(fmaf(fabsf(x), 0.3275911F * 0.70710678F, 1));
    const float polynomial =
        ((((1.061405429F * t - 1.453152027F) * t + 1.421413741F) * t - 0.284496736F) * t + 0.254829592F) * t;
    const float tail = polynomial * approximate_exp2(fmaf(x * x, -log2_e / 2, -1));
    return x * (x < 0 ? tail : 1 - tail);
  }
};

/// The type in which C++ would compare two numbers, except that a double literal beside a float stays a float.
template <class A, class B>
using common_number = conditional<is_same<A, float> || is_same<B, float>, float,
                                  conditional<is_same<A, B>, A, decltype(A{} + B{})>>;

template <operation Operation>
struct extreme_of {
  template <class A, class B>
  WARPWISE_DEVICE auto operator()(A a, B b) const {
    using number = common_number<A, B>;
    return builtin<Operation>{}(static_cast<number>(a), static_cast<number>(b));
  }
};

struct chosen_by {
  template <class A, class B>
  WARPWISE_DEVICE auto operator()(bool first, A a, B b) const {
    using number = common_number<A, B>;
    return first ? static_cast<number>(a) : static_cast<number>(b);
  }
};

struct absolute_value {
  template <class T>
  WARPWISE_DEVICE T operator()(T x) const {
    if constexpr (is_integer<T>) {
      return x < T{} ? static_cast<T>(-x) : x;
    } else {
      return ::fabs(x);
    }
  }
};

}  // namespace detail

// The using-declarations let each name take a plain number too.
#define WARPWISE_ON_VECS(name, function)                                                           \
  template <class... Operands, detail::require<detail::has_vec<Operands...>> = 0>                  \
  WARPWISE_DEVICE auto name(Operands... operands) {                                                \
    return map([](auto... each) { return ::function(static_cast<float>(each)...); }, operands...); \
  }                                                                                                \
  using ::name;
#define WARPWISE_FUNCTION(name) WARPWISE_ON_VECS(name, name##f) WARPWISE_ON_VECS(name##f, name##f)
/// @name The C library's functions on vecs
/// @{

/// Element by element, in f32, with the accuracy of CUDA's function of that name. The name may also end in `f`, as `fabsf` does.
WARPWISE_FUNCTION(acos)
WARPWISE_FUNCTION(asin)
WARPWISE_FUNCTION(atan)
WARPWISE_FUNCTION(atan2)
WARPWISE_FUNCTION(cbrt)
WARPWISE_FUNCTION(ceil)
WARPWISE_FUNCTION(copysign)
WARPWISE_FUNCTION(cos)
WARPWISE_FUNCTION(cosh)
WARPWISE_FUNCTION(erf)
WARPWISE_FUNCTION(erfc)
WARPWISE_FUNCTION(exp)
WARPWISE_FUNCTION(exp10)
WARPWISE_FUNCTION(exp2)
WARPWISE_FUNCTION(expm1)
WARPWISE_FUNCTION(fabs)
WARPWISE_FUNCTION(floor)
WARPWISE_FUNCTION(fma)
WARPWISE_FUNCTION(fmax)
WARPWISE_FUNCTION(fmin)
WARPWISE_FUNCTION(fmod)
WARPWISE_FUNCTION(hypot)
WARPWISE_FUNCTION(lgamma)
WARPWISE_FUNCTION(log)
WARPWISE_FUNCTION(log10)
WARPWISE_FUNCTION(log1p)
WARPWISE_FUNCTION(log2)
WARPWISE_FUNCTION(pow)
WARPWISE_FUNCTION(rint)
WARPWISE_FUNCTION(round)
WARPWISE_FUNCTION(rsqrt)
WARPWISE_FUNCTION(sin)
WARPWISE_FUNCTION(sinh)
WARPWISE_FUNCTION(sqrt)
WARPWISE_FUNCTION(tan)
WARPWISE_FUNCTION(tanh)
WARPWISE_FUNCTION(trunc)
/// @}
#undef WARPWISE_FUNCTION
#undef WARPWISE_ON_VECS

using ::abs;

/// The magnitude of each element, which may be an integer.
template <class Vec, detail::require<detail::is_vec<Vec>> = 0>
WARPWISE_DEVICE Vec abs(Vec values) {
  return map(detail::absolute_value{}, values);
}

/// `1 / (1 + exp(-x))` of a number or of each element. Like the next three, it takes the GPU's approximate instructions.
template <class Values, detail::require<detail::is_operand<Values>> = 0>
WARPWISE_DEVICE auto sigmoid(Values x) {
  return detail::on_each(detail::sigmoid_of{}, x);
}

/// `x * sigmoid(x)`.
template <class Values, detail::require<detail::is_operand<Values>> = 0>
WARPWISE_DEVICE auto silu(Values x) {
  return detail::on_each(detail::silu_of{}, x);
}

/// GELU by its definition, which has the error function.
template <class Values, detail::require<detail::is_operand<Values>> = 0>
WARPWISE_DEVICE auto gelu(Values x) {
  return detail::on_each(detail::gelu_by_erf{}, x);
}

/// GELU as PyTorch's `approximate="tanh"` computes it.
template <class Values, detail::require<detail::is_operand<Values>> = 0>
WARPWISE_DEVICE auto gelu_tanh(Values x) {
  return detail::on_each(detail::gelu_by_tanh{}, x);
}

/// The lesser of each pair of elements. As in PyTorch, NaN in either gives NaN; `fmin` skips it.
template <class A, class B, detail::require<detail::is_operand<A> && detail::is_operand<B>> = 0>
WARPWISE_DEVICE auto minimum(A a, B b) {
  return detail::on_each(detail::extreme_of<detail::operation::min_nan>{}, a, b);
}

/// The greater of each pair of elements, likewise.
template <class A, class B, detail::require<detail::is_operand<A> && detail::is_operand<B>> = 0>
WARPWISE_DEVICE auto maximum(A a, B b) {
  return detail::on_each(detail::extreme_of<detail::operation::max_nan>{}, a, b);
}

/// Each element, moved into the range from `least` to `most`. NaN stays NaN.
template <class Vec, class Least, class Most, detail::require<detail::is_vec<Vec>> = 0>
WARPWISE_DEVICE auto clamp(Vec values, Least least, Most most) {
  return minimum(maximum(values, least), most);
}

/// For each element, `a` if the condition holds and otherwise `b`. Narrow floats are chosen as floats.
template <class Condition, class A, class B, detail::require<detail::is_condition<Condition>> = 0>
WARPWISE_DEVICE auto where(Condition condition, A a, B b) {
  return detail::on_each(detail::chosen_by{}, condition, a, b);
}

// NOLINTBEGIN(bugprone-macro-parentheses): the argument is an operator.
#define WARPWISE_COMPARISON(sign)                                         \
  template <class A, class B, detail::if_arithmetic<A, B> = 0>            \
  WARPWISE_DEVICE auto operator sign(A a, B b) {                          \
    return map(                                                           \
        [](auto x, auto y) {                                              \
          using number = detail::common_number<decltype(x), decltype(y)>; \
          return static_cast<number>(x) sign static_cast<number>(y);      \
        },                                                                \
        a, b);                                                            \
  }
#define WARPWISE_LOGIC(sign)                                   \
  template <class A, class B, detail::if_conditions<A, B> = 0> \
  WARPWISE_DEVICE auto operator sign(A a, B b) {               \
    return map([](bool x, bool y) { return x sign y; }, a, b); \
  }
// NOLINTEND(bugprone-macro-parentheses)
/// @name Conditions on vecs
/// @{

/// Element by element, as a vec of bools for `where`.
WARPWISE_COMPARISON(==)
WARPWISE_COMPARISON(!=)
WARPWISE_COMPARISON(<)
WARPWISE_COMPARISON(<=)
WARPWISE_COMPARISON(>)
WARPWISE_COMPARISON(>=)
WARPWISE_LOGIC(&&)
WARPWISE_LOGIC(||)
/// @}
#undef WARPWISE_COMPARISON
#undef WARPWISE_LOGIC

/// The opposite of each condition.
template <class A, detail::if_conditions<A, A> = 0>
WARPWISE_DEVICE A operator!(A conditions) {
  return map([](bool x) { return !x; }, conditions);
}

}  // namespace warpwise
