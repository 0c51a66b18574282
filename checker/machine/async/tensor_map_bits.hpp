// The 128 bytes of a tensor map, as the hardware reads them. NVIDIA does not document them, but CuTe DSL writes them without
// the driver. The layout comes from an H100's driver, and Blackwell's fields from the code that ptxas makes of `tensormap.replace`.
#pragma once

#include "machine/async/tensor_map.hpp"

namespace checker::machine {

class tensor_map_bits {
 public:
  /// The fields of `tensormap.replace`.
  enum class field {
    address,
    stride,
    size,
    box,
    step,
    last_dimension,
    element_kind,
    interleave,
    swizzle,
    atomicity,
    fill,
    /// Its value is 1 for the large class.
    allocation_class
  };

  tensor_map_bits() = default;
  /// For a tiled map, the same bytes as the driver gives.
  explicit tensor_map_bits(const tensor_map& map);

  tensor_map decoded() const;

  /// As on a GPU, a value that does not fit loses its high bits. `dimension` counts only for a field that has one for each.
  void replace(field which, int dimension, u64 value);

 private:
  /// Bits within one word.
  struct part {
    int word;
    int first;
    int count;
  };

  u32 get(part where) const;
  void set(part where, u64 value);

  std::array<u32, tensor_map::encoded_bytes / sizeof(u32)> words_{};

  static constexpr part address_low{0, 0, 32}, address_high{1, 0, 32};
  /// CuTe DSL sets the second bit of this word, which changes nothing.
  static constexpr part is_im2col{2, 0, 1}, unused_low{2, 2, 2}, last_dimension{2, 4, 3}, element{2, 7, 4},
      interleave{2, 11, 2}, swizzle_low{2, 13, 2}, fill{2, 15, 1}, rounds_to_tf32{2, 16, 1},
      l2_promotion{2, 17, 2}, atomicity{2, 19, 2}, is_large{2, 21, 1}, swizzle_high{2, 22, 1},
      unused_high{2, 23, 9};
  /// The driver writes these two, but a copy works without them.
  static constexpr part box_bytes{16, 0, 32}, swizzle_pattern_bytes{18, 0, 32};
  /// The hardware's places for these are not known. They go in words that it leaves unused, beside a mark that tells our maps from others.
  static constexpr part im2col_mark{24, 0, 32}, pixels{25, 0, 32};
  static constexpr part lower_corner(int i) { return {26 + i, 0, 16}; }
  static constexpr part upper_corner(int i) { return {26 + i, 16, 16}; }
  /// Strides are in units of 16 bytes. Sizes and steps are less one.
  static constexpr part stride_low(int i) { return {3 + i, 0, 32}; }
  static constexpr part stride_high(int i) { return {7, 4 * i, 4}; }
  static constexpr part size(int i) { return {8 + i, 0, 32}; }
  static constexpr part step(int i) { return {13, 3 * i, 3}; }
  static constexpr part box(int i) { return i == 0 ? part{13, 24, 8} : part{14, 8 * (i - 1), 8}; }
};

static_assert(sizeof(tensor_map_bits) == tensor_map::encoded_bytes);

}  // namespace checker::machine
