// What a tensor map says. tensor_map_bits.hpp has the form in which programs hold it.
#pragma once

#include <optional>
#include <string_view>

#include "machine/basics.hpp"
#include "ptx/types.hpp"

namespace checker::machine {

/// Where the bytes at a shared address go when each `span` of bytes is permuted in pieces of `atom`, by the number of its 128-byte
/// line counted from `first_line`.
constexpr u32 swizzled(u32 address, u32 span, u32 atom, u32 first_line = 0) {
  return address ^ (address / 128 - first_line) % (span / atom) * atom;
}

/// Dimensions count from the innermost. Small numbers are those of `tensormap.replace`.
struct tensor_map {
  static constexpr int most_dimensions = 5, alignment = 64, encoded_bytes = 128;
  enum element_kinds : u8 {
    u8s,
    u16s,
    u32s,
    s32s,
    u64s,
    s64s,
    f16s,
    f32s,
    flushed_f32s,
    f64s,
    bf16s,
    tf32s,
    flushed_tf32s
  };

  u64 address;
  /// In bytes, from the second dimension on.
  std::array<u64, most_dimensions - 1> strides;
  std::array<u64, most_dimensions> sizes;
  std::array<u32, most_dimensions> box;
  std::array<u8, most_dimensions> steps;
  u8 last_dimension;
  u8 element_kind;
  u8 interleave;
  /// None, then 32, 64 and 128 bytes.
  u8 swizzle;
  /// 16 bytes, 32, 32 with a flip, and 64.
  u8 atomicity;
  u8 fills_with_nan;
  u8 l2_promotion;
  /// Its bits were those of no tensor map, so the other members mean nothing.
  bool is_garbage;

  int rank() const { return last_dimension + 1; }
  ptx::type element() const;
  bool flushes() const { return element_kind == flushed_f32s || element_kind == flushed_tf32s; }
  u32 swizzle_span() const { return 16U << swizzle; }
  u32 swizzle_atom() const { return atomicity == 0 ? 16 : atomicity == 1 ? 32 : 64; }

  u32 row_bytes() const { return box[0] * element().bytes(); }
  /// How many elements a copy moves in an outer dimension.
  u32 count_in(int dimension) const { return (box[dimension] + steps[dimension] - 1) / steps[dimension]; }
  u64 row_count() const;

  /// What is valid but not simulated, such as "an interleaved layout".
  std::optional<std::string_view> unsupported_feature() const;
  /// The first rule that it breaks.
  std::optional<std::string_view> broken_rule() const;
};

}  // namespace checker::machine
