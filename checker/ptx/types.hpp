#pragma once

#include <optional>
#include <string_view>

namespace checker::ptx {

enum class type_kind { predicate, bits, unsigned_integer, signed_integer, ieee, bf16, tf32, e4m3, e5m2 };

struct type {
  type_kind kind = type_kind::bits;
  /// Of one element.
  int bits = 0;
  /// 2 for the packed types, such as f16x2.
  int packing = 1;

  constexpr int bytes() const { return bits * packing / 8; }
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

enum class state_space { generic, global, shared, cluster_shared, local, constant, parameter };

/// Names are without their dot.
std::optional<type> type_named(std::string_view name);
std::optional<state_space> space_named(std::string_view name);

}  // namespace checker::ptx
