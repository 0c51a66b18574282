// The built-in operations of reductions, scans and atomic updates. They give the same result on every target, and
// keep subnormals under fast math.
#pragma once

#include <warpwise/memory/float_codec.cuh>

namespace warpwise {
namespace detail {

/// The layout of a float type. `bits` is 0 for any other.
template <class T>
struct float_layout {
  static constexpr bool is_f16 = is_one_of<T, __half, __half2>;
  static constexpr int bits = is_same<T, double>                              ? 64
                              : is_same<T, float>                             ? 32
                              : is_f16 || is_bf16<T> || is_same<T, bf16_pair> ? 16
                                                                              : 0;
  static constexpr bool is_pair = is_one_of<T, __half2, bf16_pair>;
  static constexpr uint64_t sign = uint64_t{1} << (bits != 0 ? bits - 1 : 0);
  static constexpr uint64_t infinity = bits == 64   ? 0x7ff0'0000'0000'0000
                                       : bits == 32 ? 0x7f80'0000
                                       : is_f16     ? 0x7c00
                                                    : 0x7f80;
  using codec = conditional<is_f16, f16_codec, bf16_codec>;
};

template <class T>
inline constexpr bool is_float = float_layout<T>::bits != 0;

template <operation Operation>
struct operation_traits {
  static constexpr bool is_min = Operation == operation::min || Operation == operation::min_nan;
  static constexpr bool is_max = Operation == operation::max || Operation == operation::max_nan;
  static constexpr bool nan_wins = Operation == operation::min_nan || Operation == operation::max_nan;
  static constexpr bool is_bitwise = Operation >= operation::bit_and;
  /// What it is on integers, and on the keys of floats.
  static constexpr operation on_integers = is_min ? operation::min : is_max ? operation::max : Operation;
};

/// A vec of 16-bit floats that packed instructions can take two at a time.
template <class T>
inline constexpr bool is_vec_of_pairs = false;
template <class T, int N>
inline constexpr bool is_vec_of_pairs<vec<T, N>> = float_layout<T>::bits == 16 && sizeof(vec<T, N>) % 4 == 0;

template <operation Operation, class T>
WARPWISE_DEVICE T combine_floats(T a, T b);

template <operation Operation, class Layout>
WARPWISE_DEVICE uint32_t combine_pairs(uint32_t a, uint32_t b) {
  static_assert(!operation_traits<Operation>::is_bitwise, "warpwise: bit operations take integers");
  using codec = typename Layout::codec;
  if constexpr (Operation == operation::sum) {
    return accumulate_pair<codec, codec>(a, b);
  } else if constexpr (target::has_nan_extremes && target::sm != 0) {
    return isa::extreme_of_pairs<Operation, Layout::is_f16>(a, b);
  } else {
    const vec<float, 2> left = codec::decode(a), right = codec::decode(b);
    return codec::encode(combine_floats<Operation>(left[0], right[0]),
                         combine_floats<Operation>(left[1], right[1]));
  }
}

template <operation Operation, class T>
WARPWISE_DEVICE T combine_floats(T a, T b) {
  using traits = operation_traits<Operation>;
  using layout = float_layout<T>;
  if constexpr (layout::bits == 16) {
    uint32_t x = 0, y = 0;
    insert_bytes<0>(x, a);
    insert_bytes<0>(y, b);
    return extract_bytes<T, 0>(combine_pairs<Operation, layout>(x, y));
  } else if constexpr (Operation == operation::sum) {
    return isa::add(a, b);
  } else if constexpr (traits::nan_wins && !(layout::bits == 32 && target::has_nan_extremes)) {
    // The sum of a NaN is the same one whichever side it is on.
    return isa::is_nan(a) || isa::is_nan(b) ? isa::add(a, b) : isa::extreme<traits::on_integers>(a, b);
  } else {
    return isa::extreme<Operation>(a, b);
  }
}

template <operation Operation>
struct builtin : operation_traits<Operation> {
  using traits = operation_traits<Operation>;
  static constexpr operation code = Operation;

  /// Takes integers, floats, vecs and tuples of them, and other types that have the C++ operator.
  template <class T>
  WARPWISE_DEVICE T operator()(T a, T b) const {
    static_assert(!traits::is_bitwise || !is_float<T>, "warpwise: bit operations take integers");
    if constexpr (traits::is_bitwise && is_float<T>) {
      return a;
    } else if constexpr (is_vec_of_pairs<T>) {
      auto left = bit_cast<vec<uint32_t, sizeof(T) / 4>>(a);
      const auto right = bit_cast<decltype(left)>(b);
      WARPWISE_UNROLL
      for (int i = 0; i < left.size(); ++i)
        left[i] = combine_pairs<Operation, float_layout<typename T::value_type>>(left[i], right[i]);
      return bit_cast<T>(left);
    } else if constexpr (is_vec<T>) {
      WARPWISE_UNROLL
      for (int i = 0; i < T::size(); ++i) a[i] = (*this)(a[i], b[i]);
      return a;
    } else if constexpr (is_tuple<T>) {
      return per_member<T>(*this, a, b);
    } else if constexpr (is_float<T>) {
      return combine_floats<Operation>(a, b);
    } else if constexpr (traits::is_min || traits::is_max) {
      return traits::is_min ? min(a, b) : max(a, b);
    } else if constexpr (Operation == operation::sum && is_integer<T>) {
      return static_cast<T>(static_cast<unsigned_of_size<sizeof(T)>>(a) +
                            static_cast<unsigned_of_size<sizeof(T)>>(b));
    } else if constexpr (Operation == operation::sum) {
      return a + b;
    } else {
      return static_cast<T>(Operation == operation::bit_and  ? a & b
                            : Operation == operation::bit_or ? a | b
                                                             : a ^ b);
    }
  }
};

template <class Op>
inline constexpr bool is_builtin = false;
template <operation Operation>
inline constexpr bool is_builtin<builtin<Operation>> = true;

/// Whether Op on T is ours, so that it has an identity and commutes.
template <class T, class Op>
inline constexpr bool is_known_operation = is_builtin<Op> && (is_integer<T> || is_float<T>);
template <class T, int N, class Op>
inline constexpr bool is_known_operation<vec<T, N>, Op> = is_known_operation<T, Op>;
template <class... Members, class Op>
inline constexpr bool is_known_operation<tuple<Members...>, Op> = (is_known_operation<Members, Op> && ...);
template <class... Members, class... Ops>
inline constexpr bool is_known_operation<tuple<Members...>, tuple<Ops...>> =
    (is_known_operation<Members, Ops> && ...);

/// `op(a, b)`, where `op` may be a tuple of operations.
template <class Op, class T>
WARPWISE_DEVICE T combine(const Op& op, const T& a, const T& b);

// Here and elsewhere a struct does the job of a generic lambda, which NVRTC takes for a host function.
struct combiner {
  template <class Op, class T>
  WARPWISE_DEVICE T operator()(const Op& op, const T& a, const T& b) const {
    return combine(op, a, b);
  }
};

template <class Op, class T>
WARPWISE_DEVICE T combine(const Op& op, const T& a, const T& b) {
  if constexpr (is_tuple<Op>) {
    static_assert(is_tuple<T>, "warpwise: a tuple of operations needs a tuple of values");
    return per_member<T>(combiner{}, op, a, b);
  } else {
    return op(a, b);
  }
}

template <class T, operation Operation>
WARPWISE_HOST_DEVICE constexpr uint64_t identity_bits() {
  using traits = operation_traits<Operation>;
  using layout = float_layout<T>;
  if constexpr (is_float<T>) {
    // Minus zero, since 0 + -0 is 0. And NaN where NaN is skipped, since it alone leaves a NaN as it is.
    const uint64_t one = Operation == operation::sum ? layout::sign
                         : !traits::nan_wins         ? layout::sign - 1
                                                     : layout::infinity | (traits::is_max ? layout::sign : 0);
    return layout::is_pair ? one << 16 | one : one;
  } else {
    const uint64_t least = is_signed<T> ? uint64_t{1} << (8 * sizeof(T) - 1) : 0;
    return traits::is_max                    ? least
           : traits::is_min                  ? ~least
           : Operation == operation::bit_and ? ~uint64_t{0}
                                             : 0;
  }
}

}  // namespace detail

namespace op {
/// Integers wrap. Floats are rounded at each step, and never fused with a product.
WARPWISE_TAG detail::builtin<detail::operation::sum> sum{};
/// These skip NaN, as fminf and fmaxf do, and rank -0 below +0.
WARPWISE_TAG detail::builtin<detail::operation::min> min{};
WARPWISE_TAG detail::builtin<detail::operation::max> max{};
/// These give NaN if any value is one.
WARPWISE_TAG detail::builtin<detail::operation::min_nan> min_nan{};
WARPWISE_TAG detail::builtin<detail::operation::max_nan> max_nan{};
WARPWISE_TAG detail::builtin<detail::operation::bit_and> bit_and{};
WARPWISE_TAG detail::builtin<detail::operation::bit_or> bit_or{};
WARPWISE_TAG detail::builtin<detail::operation::bit_xor> bit_xor{};
}  // namespace op

namespace detail {

/// For operations that are not built in.
template <class T, class Op>
struct neutral_of;

/// With Exact, it leaves even NaN and -0 as they are.
template <class T, bool Exact, class Op>
WARPWISE_DEVICE T neutral(const Op& op);

template <bool Exact>
struct neutral_like {
  template <class T, class Op>
  WARPWISE_DEVICE T operator()(const T&, const Op& op) const {
    return neutral<T, Exact>(op);
  }
};

template <class T, bool Exact, class Op>
WARPWISE_DEVICE T neutral(const Op& op) {
  static_assert(is_known_operation<T, Op>,
                "warpwise: only built-in operations on numbers have an identity; pass initial(value)");
  if constexpr (!is_known_operation<T, Op>) {
    return uninitialized<T>().value;
  } else if constexpr (is_vec<T>) {
    return repeat<T::size()>(neutral<typename T::value_type, Exact>(op));
  } else if constexpr (is_tuple<T>) {
    return per_member<T>(neutral_like<Exact>{}, T{}, op);
  } else if constexpr (!is_builtin<Op>) {
    return neutral_of<T, Op>::get();
  } else {
    constexpr operation code = Exact        ? Op::code
                               : Op::is_min ? operation::min_nan
                               : Op::is_max ? operation::max_nan
                                            : Op::code;
    constexpr uint64_t bits = Exact || code != operation::sum ? identity_bits<T, code>() : 0;
    return extract_bytes<T, 0>(uint64_t{bits});
  }
}

}  // namespace detail

/// The value with which to fill a tail: zero for a sum, and for floats an infinity in a minimum or maximum.
template <class T, class Op>
WARPWISE_DEVICE T identity(const Op& op) {
  return detail::neutral<T, false>(op);
}

}  // namespace warpwise
