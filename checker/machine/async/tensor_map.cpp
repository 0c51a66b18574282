#include "machine/async/tensor_map.hpp"

#include <algorithm>

namespace checker::machine {
namespace {

constexpr u8 last_element_kind = 15, last_swizzle = 4, last_atomicity = 3, flipped_atoms = 2;
constexpr u64 most_box_bytes = 228 << 10;

}  // namespace

ptx::type tensor_map::element() const {
  constexpr std::string_view names[] = {"u8",  "u16", "u32", "s32",  "u64",  "s64", "f16",
                                        "f32", "f32", "f64", "bf16", "tf32", "tf32"};
  return ptx::type_named(names[element_kind]).value_or(ptx::type{});
}

u64 tensor_map::row_count() const {
  u64 rows = 1;
  for (int i = 1; i < rank(); ++i) rows *= count_in(i);
  return rows;
}

std::optional<std::string_view> tensor_map::unsupported_feature() const {
  if (is_garbage || element_kind > last_element_kind) return std::nullopt;
  if (element_kind > flushed_tf32s) return "elements of less than a byte";
  if (interleave == 1 || interleave == 2) return "an interleaved layout";
  if (swizzle == last_swizzle) return "the 96-byte swizzle";
  if (atomicity == flipped_atoms) return "a swizzle with an 8-byte flip";
  return std::nullopt;
}

std::optional<std::string_view> tensor_map::broken_rule() const {
  if (is_garbage || rank() > most_dimensions || element_kind > flushed_tf32s || interleave != 0 ||
      swizzle >= last_swizzle || atomicity > last_atomicity || fills_with_nan > 1)
    return "it has not been encoded, or has been overwritten";
  if (address % 16 != 0) return "its address is no multiple of 16";
  for (int i = 0; i < rank(); ++i) {
    if (sizes[i] > u64{1} << 32) return "a size is over 2^32";
    if (i != 0 && (strides[i - 1] % 16 != 0 || strides[i - 1] >= u64{1} << 40))
      return "a stride is no multiple of 16 below 2^40";
    if (box[i] == 0 || box[i] > 256) return "a size of its box is not from 1 to 256";
    if (steps[i] == 0 || steps[i] > 8) return "a step between elements is not from 1 to 8";
  }
  if (row_bytes() % 16 != 0) return "the rows of its box are no multiple of 16 bytes";
  if (swizzle != 0 && row_bytes() > swizzle_span()) return "the rows of its box are wider than its swizzle";
  if (atomicity != 0 && swizzle_span() != 128) return "it has wide atoms, but not the 128-byte swizzle";
  if (row_count() * row_bytes() > most_box_bytes) return "its box is larger than shared memory";
  if (fills_with_nan != 0 && !element().is_float()) return "it fills integers with NaN";
  return std::nullopt;
}

}  // namespace checker::machine
