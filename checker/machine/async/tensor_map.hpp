// What a tensor map says. tensor_map_bits.hpp has the form in which programs hold it.
#pragma once

#include <optional>
#include <string_view>

#include "machine/basics.hpp"
#include "ptx/types.hpp"

namespace checker::machine {

/// Where the bytes at a shared address go when each `span` of bytes is permuted in pieces of `atom`, by the number of its 128-byte
/// line counted from `first_line`.
constexpr u32 swizzled(u32 address, u32 span, u32 atom = 16, u32 first_line = 0) {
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
    flushed_tf32s,
    /// These are packed in the tensor. In shared memory, each 16 of the padded kinds take 16 bytes.
    packed_4_bits,
    padded_4_bits,
    padded_6_bits
  };
  enum atomicities : u8 { atoms_of_16, atoms_of_32, flipped_atoms_of_32, atoms_of_64 };
  /// For im2col, a value for each dimension between the channels and the images: the width first.
  using per_image_dimension = std::array<s32, most_dimensions - 2>;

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
  u8 atomicity;
  u8 fills_with_nan;
  u8 l2_promotion;
  /// Blackwell's allocation class, which lets the copy engine touch the 128 KiB from the tensor's start.
  bool is_large;

  /// A copy then moves `box[0]` channels of each of `pixels` pixels, and the rest of `box` means nothing.
  bool is_im2col;
  u32 pixels;
  /// Where a filter's first element may be, counted from the first and from the last pixel of an image.
  per_image_dimension lower_corner;
  per_image_dimension upper_corner;
  /// It is an im2col map that the checker's driver has not encoded, so the three members above are unknown.
  bool is_foreign;

  /// Its bits were those of no tensor map, so the other members mean nothing.
  bool is_garbage;

  int rank() const { return last_dimension + 1; }
  /// Empty for the packed kinds.
  ptx::type element() const;
  bool is_packed() const { return element_kind >= packed_4_bits; }
  bool is_padded() const { return element_kind >= padded_4_bits; }
  u32 element_bits() const;
  bool flushes() const { return element_kind == flushed_f32s || element_kind == flushed_tf32s; }
  u32 swizzle_span() const { return 16U << swizzle; }
  u32 swizzle_atom() const { return atomicity == atoms_of_16 ? 16 : atomicity == atoms_of_64 ? 64 : 32; }

  /// Of a row of the box: in the tensor, which is what an mbarrier counts, and in shared memory.
  u32 row_bytes() const { return box[0] * element_bits() / 8; }
  u32 shared_row_bytes() const { return is_padded() ? box[0] : row_bytes(); }
  /// How many elements a copy moves in an outer dimension.
  u32 count_in(int dimension) const { return (box[dimension] + steps[dimension] - 1) / steps[dimension]; }
  u64 row_count() const;
  /// For im2col, how many bits a corner or an offset has.
  int corner_bits() const { return 16 / (rank() - 2); }
  /// The last coordinate that a filter's first element may have in a dimension of the images.
  s64 last_base_in(int dimension) const {
    return static_cast<s64>(sizes[dimension]) - 1 + upper_corner[dimension - 1];
  }

  /// What is valid but not simulated, such as "an interleaved layout".
  std::optional<std::string_view> unsupported_feature() const;
  /// The first rule that it breaks.
  std::optional<std::string_view> broken_rule() const;
};

}  // namespace checker::machine
