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

void encode_tiled(process& p, void* into, u32 type, u32 rank, u64 address, const u64* sizes,
                  const u64* strides, const u32* box, const u32* steps, u32 interleave, u32 swizzle,
                  u32 promotion, u32 fill) {
  require_place_for_map(p, into);
  const bool is_hopper = p.model.arch == 90;
  require(rank >= 1 && rank <= tensor_map::most_dimensions && sizes != nullptr && box != nullptr &&
          steps != nullptr && (strides != nullptr || rank == 1));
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
    map.box[i] = box[i];
    map.steps[i] = static_cast<u8>(steps[i]);
    if (i != 0) map.strides[i - 1] = strides[i - 1];
  }
  if (const auto feature = map.unsupported_feature())
    throw refusal(fmt::format("a tensor map with {} is not simulated. Run that part on a GPU", *feature));
  require(!map.broken_rule());
  *static_cast<tensor_map_bits*>(into) = tensor_map_bits(map);
}

void replace_address(process& p, void* map, u64 address) {
  require_place_for_map(p, map);
  require(address % 16 == 0);
  static_cast<tensor_map_bits*>(map)->replace(tensor_map_bits::field::address, 0, address);
}

}  // namespace

ENTRY("cuTensorMapEncodeTiled", encode_tiled)
ENTRY("cuTensorMapReplaceAddress", replace_address)

}  // namespace checker::api::tensor_map_calls
