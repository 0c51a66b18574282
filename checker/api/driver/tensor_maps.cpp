#include <numeric>

#include <fmt/core.h>

#include "api/entry.hpp"
#include "machine/async/tensor_map_bits.hpp"
#include "ptx/errors.hpp"

namespace checker::api::tensor_map_calls {
namespace {

using machine::tensor_map;
using machine::tensor_map_bits;
using machine::u32;
using machine::u64;
using machine::u8;

constexpr u32 last_hopper_type = 12, last_type = 15, last_hopper_swizzle = 3, last_swizzle = 6;
constexpr double least_bytes_in_large_class = 128 << 10;

void require_place_for_map(process& p, const void* map) {
  p.current_context();
  require(p.model.arch >= 90, error::not_supported);
  require(map != nullptr && std::bit_cast<u64>(map) % tensor_map::alignment == 0);
}

/// The instructions number three types differently from the driver.
u8 element_kind_of(u32 type) {
  return type == CU_TENSOR_MAP_DATA_TYPE_FLOAT64       ? tensor_map::f64s
         : type == CU_TENSOR_MAP_DATA_TYPE_BFLOAT16    ? tensor_map::bf16s
         : type == CU_TENSOR_MAP_DATA_TYPE_FLOAT32_FTZ ? tensor_map::flushed_f32s
                                                       : static_cast<tensor_map::element_kinds>(type);
}

/// What all kinds of map say of their tensor, and of shared memory.
tensor_map map_without_box(process& p, u32 type, u32 rank, u64 address, const u64* sizes, const u64* strides,
                           const u32* steps, u32 interleave, u32 swizzle, u32 promotion, u32 fill) {
  const bool is_hopper = p.model.arch == 90;
  require(rank >= 1 && rank <= tensor_map::most_dimensions && sizes != nullptr && steps != nullptr &&
          (strides != nullptr || rank == 1));
  require(type <= (is_hopper ? last_hopper_type : last_type) &&
          swizzle <= (is_hopper ? last_hopper_swizzle : last_swizzle) &&
          interleave <= CU_TENSOR_MAP_INTERLEAVE_32B && promotion <= CU_TENSOR_MAP_L2_PROMOTION_L2_256B &&
          fill <= 1);
  tensor_map map{};
  map.address = address;
  map.last_dimension = static_cast<u8>(rank - 1);
  map.element_kind = element_kind_of(type);
  map.interleave = static_cast<u8>(interleave);
  map.swizzle = static_cast<u8>(std::min(swizzle, last_hopper_swizzle));
  map.atomicity = static_cast<u8>(swizzle - map.swizzle);
  map.fills_with_nan = static_cast<u8>(fill);
  map.l2_promotion = static_cast<u8>(promotion);
  for (u32 i = 0; i < rank; ++i) {
    require(sizes[i] != 0 && steps[i] <= UINT8_MAX);
    map.sizes[i] = sizes[i];
    map.box[i] = 1;
    map.steps[i] = static_cast<u8>(steps[i]);
    if (i != 0) map.strides[i - 1] = strides[i - 1];
  }
  const double bytes =
      std::accumulate(sizes, sizes + rank, map.element_bits() / 8.0,
                      [](double product, u64 size) { return product * static_cast<double>(size); });
  map.is_large = !is_hopper && bytes >= least_bytes_in_large_class;
  return map;
}

void encode(void* into, const tensor_map& map) {
  if (const auto feature = map.unsupported_feature())
    throw refusal(fmt::format("a tensor map with {} is not simulated. Run that part on a GPU", *feature));
  require(!map.broken_rule());
  *static_cast<tensor_map_bits*>(into) = tensor_map_bits(map);
}

void encode_tiled(process& p, void* into, u32 type, u32 rank, u64 address, const u64* sizes,
                  const u64* strides, const u32* box, const u32* steps, u32 interleave, u32 swizzle,
                  u32 promotion, u32 fill) {
  require_place_for_map(p, into);
  tensor_map map =
      map_without_box(p, type, rank, address, sizes, strides, steps, interleave, swizzle, promotion, fill);
  require(box != nullptr);
  std::copy_n(box, rank, map.box.begin());
  encode(into, map);
}

void encode_im2col(process& p, void* into, u32 type, u32 rank, u64 address, const u64* sizes,
                   const u64* strides, const int* lower_corner, const int* upper_corner, u32 channels,
                   u32 pixels, const u32* steps, u32 interleave, u32 swizzle, u32 promotion, u32 fill) {
  require_place_for_map(p, into);
  tensor_map map =
      map_without_box(p, type, rank, address, sizes, strides, steps, interleave, swizzle, promotion, fill);
  require(rank >= 3 && lower_corner != nullptr && upper_corner != nullptr);
  map.is_im2col = true;
  map.box[0] = channels;
  map.pixels = pixels;
  std::copy_n(lower_corner, rank - 2, map.lower_corner.begin());
  std::copy_n(upper_corner, rank - 2, map.upper_corner.begin());
  encode(into, map);
}

void replace_address(process& p, void* map, u64 address) {
  require_place_for_map(p, map);
  require(address % 16 == 0);
  static_cast<tensor_map_bits*>(map)->replace(tensor_map_bits::field::address, 0, address);
}

}  // namespace

ENTRY("cuTensorMapEncodeIm2col", encode_im2col)
ENTRY("cuTensorMapEncodeTiled", encode_tiled)
ENTRY("cuTensorMapReplaceAddress", replace_address)

}  // namespace checker::api::tensor_map_calls
