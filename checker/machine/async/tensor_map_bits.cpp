#include "machine/async/tensor_map_bits.hpp"

namespace checker::machine {
namespace {

constexpr int stride_unit = 16;
/// The hardware has no numbers for the two kinds of tf32, so the later kinds have lower ones.
constexpr u8 kinds_of_tf32 = 2;
constexpr u8 tf32_after_f32 = tensor_map::tf32s - tensor_map::f32s;
constexpr u32 our_im2col_mark = 0x1a2c'01f5;

}  // namespace

u32 tensor_map_bits::get(part where) const {
  return words_[where.word] >> where.first & low_bits(where.count);
}

void tensor_map_bits::set(part where, u64 value) {
  const u64 mask = low_bits(where.count) << where.first;
  words_[where.word] = (words_[where.word] & ~mask) | (value << where.first & mask);
}

tensor_map_bits::tensor_map_bits(const tensor_map& map) {
  replace(field::address, 0, map.address);
  replace(field::last_dimension, 0, map.last_dimension);
  replace(field::element_kind, 0, map.element_kind);
  replace(field::interleave, 0, map.interleave);
  replace(field::swizzle, 0, map.swizzle);
  replace(field::atomicity, 0, map.atomicity);
  replace(field::fill, 0, map.fills_with_nan);
  replace(field::allocation_class, 0, map.is_large ? 1 : 0);
  set(l2_promotion, map.l2_promotion);
  u64 bytes = map.element().bytes();
  for (int i = 0; i < map.rank(); ++i) {
    if (i != 0) replace(field::stride, i - 1, map.strides[i - 1]);
    replace(field::size, i, map.sizes[i]);
    replace(field::box, i, map.box[i]);
    replace(field::step, i, map.steps[i]);
    bytes *= map.box[i] / map.steps[i];
  }
  set(box_bytes, bytes);
  set(swizzle_pattern_bytes, map.swizzle != 0 ? 8 * map.swizzle_span() : 16);
  if (!map.is_im2col) return;
  set(is_im2col, 1);
  set(im2col_mark, our_im2col_mark);
  set(pixels, map.pixels);
  for (int i = 0; i < map.rank() - 2; ++i) {
    set(lower_corner(i), map.lower_corner[i]);
    set(upper_corner(i), map.upper_corner[i]);
  }
}

void tensor_map_bits::replace(field which, int dimension, u64 value) {
  switch (which) {
    case field::address: set(address_low, value); return set(address_high, value >> 32);
    case field::stride:
      // A stride for a sixth dimension may be given. A GPU then overwrites the high bits of the others.
      set(stride_low(dimension), value / stride_unit);
      return set(stride_high(dimension), value / stride_unit >> 32);
    case field::size: return set(size(dimension), value - 1);
    case field::box: return set(box(dimension), value - 1);
    case field::step: return set(step(dimension), value - 1);
    case field::last_dimension: return set(last_dimension, value);
    case field::element_kind: {
      const bool is_tf32 = value == tensor_map::tf32s || value == tensor_map::flushed_tf32s;
      set(rounds_to_tf32, is_tf32 ? 1 : 0);
      return set(element, is_tf32                             ? value - tf32_after_f32
                          : value > tensor_map::flushed_tf32s ? value - kinds_of_tf32
                                                              : value);
    }
    case field::interleave: return set(interleave, value);
    case field::swizzle: set(swizzle_low, value); return set(swizzle_high, value >> swizzle_low.count);
    case field::atomicity: return set(atomicity, value);
    case field::fill: return set(fill, value);
    case field::allocation_class: return set(is_large, value);
  }
}

tensor_map tensor_map_bits::decoded() const {
  tensor_map map{};
  map.is_garbage = words_ == decltype(words_){} || get(unused_low) != 0 || get(unused_high) != 0;
  map.address = u64{get(address_high)} << 32 | get(address_low);
  map.last_dimension = get(last_dimension);
  map.element_kind = get(element);
  if (map.element_kind >= tensor_map::tf32s) map.element_kind += kinds_of_tf32;
  if (get(rounds_to_tf32) != 0 &&
      (map.element_kind == tensor_map::f32s || map.element_kind == tensor_map::flushed_f32s))
    map.element_kind += tf32_after_f32;
  map.interleave = get(interleave);
  map.swizzle = get(swizzle_high) << swizzle_low.count | get(swizzle_low);
  map.atomicity = get(atomicity);
  map.fills_with_nan = get(fill);
  map.l2_promotion = get(l2_promotion);
  map.is_large = get(is_large) != 0;
  map.is_im2col = get(is_im2col) != 0;
  map.is_foreign = map.is_im2col && get(im2col_mark) != our_im2col_mark;
  map.pixels = get(pixels);
  for (int i = 0; i < tensor_map::most_dimensions - 2; ++i) {
    map.lower_corner[i] = static_cast<s16>(get(lower_corner(i)));
    map.upper_corner[i] = static_cast<s16>(get(upper_corner(i)));
  }
  for (int i = 0; i < tensor_map::most_dimensions; ++i) {
    if (i != 0)
      map.strides[i - 1] = (u64{get(stride_high(i - 1))} << 32 | get(stride_low(i - 1))) * stride_unit;
    map.sizes[i] = u64{get(size(i))} + 1;
    map.box[i] = get(box(i)) + 1;
    map.steps[i] = get(step(i)) + 1;
  }
  return map;
}

}  // namespace checker::machine
