#include "machine/async/tensor_map.hpp"

#include <algorithm>
#include <span>

namespace checker::machine {
namespace {

constexpr u8 last_swizzle = 4;
constexpr u64 most_box_bytes = 228 << 10;
constexpr u32 most_pixels = 1024;

std::optional<std::string_view> broken_rule_of_packing(const tensor_map& map) {
  if (!map.is_padded())
    return map.sizes[0] % 2 != 0 ? std::optional("its rows have an odd number of 4-bit elements")
                                 : std::nullopt;
  if (map.box[0] != 128) return "its elements are padded, but the rows of its box do not have 128 of them";
  if (map.sizes[0] % 128 != 0) return "its elements are padded, but its rows have no multiple of 128 of them";
  const auto is_misaligned = [](u64 bytes) { return bytes % 32 != 0; };
  if (is_misaligned(map.address) ||
      std::ranges::any_of(std::span(map.strides).first(map.rank() - 1), is_misaligned))
    return "its elements are padded, but its address or a stride is no multiple of 32";
  const bool lacks_atoms =
      map.atomicity == tensor_map::flipped_atoms_of_32 ||
      (map.atomicity == tensor_map::atoms_of_64 && map.element_kind == tensor_map::padded_4_bits);
  return lacks_atoms ? std::optional("its padded elements do not go with the atoms of its swizzle")
                     : std::nullopt;
}

std::optional<std::string_view> broken_rule_of_im2col(const tensor_map& map) {
  if (map.rank() < 3) return "it is for im2col, but has fewer than 3 dimensions";
  if (map.pixels == 0 || map.pixels > most_pixels) return "the pixels of a column are not from 1 to 1024";
  const auto fits = [limit = s32{1} << (map.corner_bits() - 1)](s32 corner) {
    return corner >= -limit && corner < limit;
  };
  for (int i = 1; i < map.rank() - 1; ++i) {
    if (!fits(map.lower_corner[i - 1]) || !fits(map.upper_corner[i - 1]))
      return "a corner of its box is out of range";
    if (map.lower_corner[i - 1] > map.last_base_in(i)) return "its corners enclose no pixel";
  }
  return std::nullopt;
}

}  // namespace

ptx::type tensor_map::element() const {
  constexpr std::string_view names[] = {"u8",  "u16", "u32", "s32",  "u64",  "s64", "f16",
                                        "f32", "f32", "f64", "bf16", "tf32", "tf32"};
  return is_packed() ? ptx::type{} : ptx::type_named(names[element_kind]).value_or(ptx::type{});
}

u32 tensor_map::element_bits() const {
  static constexpr std::array<u8, padded_6_bits + 1> bits{8,  16, 32, 32, 64, 64, 16, 32,
                                                          32, 64, 16, 32, 32, 4,  4,  6};
  return bits[element_kind];
}

u64 tensor_map::row_count() const {
  if (is_im2col) return pixels;
  u64 rows = 1;
  for (int i = 1; i < rank(); ++i) rows *= count_in(i);
  return rows;
}

std::optional<std::string_view> tensor_map::unsupported_feature() const {
  if (is_garbage || element_kind > padded_6_bits) return std::nullopt;
  if (interleave == 1 || interleave == 2) return "an interleaved layout";
  if (swizzle == last_swizzle) return "the 96-byte swizzle";
  if (is_foreign) return "im2col fields that cuTensorMapEncodeIm2col has not written";
  return std::nullopt;
}

std::optional<std::string_view> tensor_map::broken_rule() const {
  if (is_garbage || rank() > most_dimensions || element_kind > padded_6_bits || interleave != 0 ||
      swizzle >= last_swizzle || atomicity > atoms_of_64 || fills_with_nan > 1)
    return "it has not been encoded, or has been overwritten";
  if (address % 16 != 0) return "its address is no multiple of 16";
  for (int i = 0; i < rank(); ++i) {
    if (sizes[i] > u64{1} << 32) return "a size is over 2^32";
    if (i != 0 && (strides[i - 1] % 16 != 0 || strides[i - 1] >= u64{1} << 40))
      return "a stride is no multiple of 16 below 2^40";
    if (box[i] == 0 || box[i] > 256) return "a size of its box is not from 1 to 256";
    if (steps[i] == 0 || steps[i] > 8) return "a step between elements is not from 1 to 8";
  }
  if (const auto rule = is_packed() ? broken_rule_of_packing(*this) : std::nullopt) return rule;
  if (const auto rule = is_im2col ? broken_rule_of_im2col(*this) : std::nullopt) return rule;
  if (box[0] * element_bits() % 128 != 0) return "the rows of its box are no multiple of 16 bytes";
  if (swizzle != 0 && shared_row_bytes() > swizzle_span())
    return "the rows of its box are wider than its swizzle";
  if (atomicity != 0 && swizzle_span() != 128) return "it has wide atoms, but not the 128-byte swizzle";
  if (row_count() * shared_row_bytes() > most_box_bytes) return "its box is larger than shared memory";
  if (fills_with_nan != 0 && !element().is_float()) return "it fills integers with NaN";
  return std::nullopt;
}

}  // namespace checker::machine
