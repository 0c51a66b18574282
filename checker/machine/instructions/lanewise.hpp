// Instructions whose result in each lane is a function of that lane's registers.
#pragma once

#include <algorithm>
#include <limits>
#include <tuple>
#include <type_traits>

#include "machine/instructions/families.hpp"

namespace checker::machine {

__extension__ using s128 = __int128;
__extension__ using u128 = unsigned __int128;

template <class T>
T from_row(u64 bits) {
  if constexpr (std::is_floating_point_v<T>) {
    return std::bit_cast<T>(static_cast<std::conditional_t<sizeof(T) == 4, u32, u64>>(bits));
  } else {
    return static_cast<T>(bits);
  }
}

template <class T>
u64 to_row(T value) {
  if constexpr (std::is_floating_point_v<T>) {
    return std::bit_cast<std::conditional_t<sizeof(T) == 4, u32, u64>>(value);
  } else {
    return static_cast<u64>(value);
  }
}

/// How to read a literal that stands for a T.
template <class T>
inline constexpr ptx::type literal_type = std::is_same_v<T, float>    ? ptx::f32
                                          : std::is_same_v<T, double> ? ptx::f64
                                                                      : ptx::b64;

template <class... In, class Function>
action lanewise(reg output, std::array<reg, sizeof...(In)> inputs, const Function& function) {
  return [=](warp& w, lane_mask lanes) {
    // A copy, which no store to a register can change.
    const auto compute = function;  // NOLINT(performance-unnecessary-copy-initialization)
    u64* results = w.values(output);
    std::apply(
        [&](auto... input) {
          [&](const auto*... rows) {
            for_lanes_in_parallel(
                lanes, [&](int lane) { results[lane] = to_row(compute(from_row<In>(rows[lane])...)); });
          }(w.values(input)...);
        },
        inputs);
  };
}

/// For `d, a, b, ...`, where the inputs have the types `In`.
template <class... In, class Function>
action lanewise(decoder& d, const Function& function) {
  d.require(d.operand_count() == sizeof...(In) + 1);
  std::size_t next = 1;
  return lanewise<In...>(d.output(0), {d.input(next++, literal_type<In>)...}, function);
}

/// Calls `build` with a zero of the C++ type that matches an integer type of 16 to 64 bits.
template <class Build>
action with_integer(decoder& d, ptx::type type, Build build) {
  d.require(!type.is_float() && type.packing == 1);
  switch (type.bits) {
    case 16: return type.is_signed() ? build(s16{}) : build(u16{});
    case 32: return type.is_signed() ? build(s32{}) : build(u32{});
    case 64: return type.is_signed() ? build(s64{}) : build(u64{});
    default: d.unsupported();
  }
}

/// Applies `function` to the elements of packed values, such as f16x2, or to the one element of others.
template <class Function, class... Bits>
u64 per_element(ptx::type type, Function function, Bits... bits) {
  u64 result = 0;
  for (int i = 0; i < type.packing; ++i) {
    const int shift = i * type.bits;
    result |= (static_cast<u64>(function((bits >> shift & low_bits(type.bits))...)) & low_bits(type.bits))
              << shift;
  }
  return result;
}

/// The nearest value that an integer type has.
inline s64 saturate(s64 value, int bits, bool is_signed) {
  const auto largest = static_cast<s64>(low_bits(is_signed ? bits - 1 : bits));
  return std::clamp(value, is_signed ? -largest - 1 : 0, largest);
}

}  // namespace checker::machine
