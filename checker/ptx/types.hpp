#pragma once

#include <optional>
#include <string_view>

namespace checker::ptx {

enum class type_kind {
  predicate,
  bits,
  unsigned_integer,
  signed_integer,
  // The rest are floats.
  ieee,
  bf16,
  tf32,
  e4m3,
  e5m2,
  e2m1,
  e2m3,
  e3m2,
  ue8m0,
  ue4m3,
};

struct type {
  type_kind kind = type_kind::bits;
  /// Of one element.
  int bits = 0;
  /// 2 for the packed types, such as f16x2.
  int packing = 1;

  /// From one element of a packed value to the next. An element of six bits has a byte to itself.
  constexpr int stride_bits() const { return bits == 6 ? 8 : bits; }
  /// A lone element of four bits takes a whole byte, and a predicate takes none.
  constexpr int bytes() const { return (stride_bits() * packing + 4) / 8; }
  constexpr bool is_signed() const { return kind == type_kind::signed_integer; }
  constexpr bool is_float() const { return kind >= type_kind::ieee; }
  constexpr bool is_predicate() const { return kind == type_kind::predicate; }
  constexpr type element() const { return {kind, bits}; }
  constexpr bool operator==(const type&) const = default;
};

inline constexpr type b32{type_kind::bits, 32};
inline constexpr type b64{type_kind::bits, 64};
inline constexpr type f16{type_kind::ieee, 16};
inline constexpr type f32{type_kind::ieee, 32};
inline constexpr type f64{type_kind::ieee, 64};
inline constexpr type e4m3{type_kind::e4m3, 8};
inline constexpr type e5m2{type_kind::e5m2, 8};
/// These three have neither an infinity nor a NaN.
inline constexpr type e2m1{type_kind::e2m1, 4};
inline constexpr type e2m3{type_kind::e2m3, 6};
inline constexpr type e3m2{type_kind::e3m2, 6};
/// The types of scales, which have no sign. The first is a power of two, and the second an e4m3 whose top bit is padding.
inline constexpr type ue8m0{type_kind::ue8m0, 8};
inline constexpr type ue4m3{type_kind::ue4m3, 8};

enum class state_space { generic, global, shared, cluster_shared, local, constant, parameter };

/// Names are without their dot.
std::optional<type> type_named(std::string_view name);
std::optional<state_space> space_named(std::string_view name);

}  // namespace checker::ptx
