// Blackwell's tensor maps and copies, and im2col, one instruction at a time.
#pragma once

#include <stdexcept>
#include <vector>

#include <cuda.h>
#include <cuda_runtime.h>

#include "../raw.cuh"

namespace raw {

/// A tensor, and the boxes or the columns that copies cut from it.
struct map_shape {
  CUtensorMapDataType type;
  std::vector<cuuint64_t> sizes;
  std::vector<cuuint64_t> strides;
  /// For im2col, the channels and the pixels.
  std::vector<cuuint32_t> box;
  CUtensorMapSwizzle swizzle = CU_TENSOR_MAP_SWIZZLE_NONE;
  /// Empty for a tiled map.
  std::vector<int> lower_corner = {};
  std::vector<int> upper_corner = {};
  std::vector<cuuint32_t> steps = {1, 1, 1, 1, 1};
};

template <class Function>
Function* driver_call(const char* name) {
  void* entry = nullptr;
  if (cudaGetDriverEntryPointByVersion(name, &entry, 12000, cudaEnableDefault, nullptr) != cudaSuccess)
    throw std::runtime_error(name);
  return reinterpret_cast<Function*>(entry);
}

inline CUresult encode(CUtensorMap& map, void* tensor, const map_shape& s) {
  const auto rank = static_cast<cuuint32_t>(s.sizes.size());
  if (s.lower_corner.empty()) {
    return driver_call<decltype(cuTensorMapEncodeTiled)>("cuTensorMapEncodeTiled")(
        &map, s.type, rank, tensor, s.sizes.data(), s.strides.data(), s.box.data(), s.steps.data(),
        CU_TENSOR_MAP_INTERLEAVE_NONE, s.swizzle, CU_TENSOR_MAP_L2_PROMOTION_NONE,
        CU_TENSOR_MAP_FLOAT_OOB_FILL_NONE);
  }
  return driver_call<decltype(cuTensorMapEncodeIm2col)>("cuTensorMapEncodeIm2col")(
      &map, s.type, rank, tensor, s.sizes.data(), s.strides.data(), s.lower_corner.data(),
      s.upper_corner.data(), s.box[0], s.box[1], s.steps.data(), CU_TENSOR_MAP_INTERLEAVE_NONE, s.swizzle,
      CU_TENSOR_MAP_L2_PROMOTION_NONE, CU_TENSOR_MAP_FLOAT_OOB_FILL_NONE);
}

inline CUtensorMap encoded(void* tensor, const map_shape& shape) {
  CUtensorMap map{};
  if (encode(map, tensor, shape) != CUDA_SUCCESS)
    throw std::runtime_error("the tensor map cannot be encoded");
  return map;
}

enum class copy_form { tile, four_rows, im2col_3d, im2col_4d, im2col_5d, im2col_4d_sum };

/// The operands of one tensor copy. A tile has two dimensions.
struct copy_place {
  copy_form form;
  int at[5];
  unsigned short offsets[3] = {};
};

#define RAW __device__ __forceinline__
#define RAW_OPERANDS                                                                         \
  "r"(tile), "l"(map), "r"(p.at[0]), "r"(p.at[1]), "r"(p.at[2]), "r"(p.at[3]), "r"(p.at[4]), \
      "h"(p.offsets[0]), "h"(p.offsets[1]), "h"(p.offsets[2])

RAW void load_box(void* to, const CUtensorMap* map, const copy_place& p, barrier* bar) {
  const unsigned tile = shared(to);
#define RAW_LOAD(which, mode, coordinates, offsets)                                               \
  if (p.form == copy_form::which)                                                                 \
  asm volatile("cp.async.bulk.prefetch.tensor." mode ".L2.global [%1, {" coordinates "}]" offsets \
               "; cp.async.bulk.tensor." mode                                                     \
               ".shared::cta.global.mbarrier::complete_tx::bytes [%0], [%1, {" coordinates        \
               "}], [%10]" offsets ";" ::RAW_OPERANDS,                                            \
               "r"(shared(bar))                                                                   \
               : "memory")
  RAW_LOAD(tile, "2d.tile", "%2, %3", "");
  RAW_LOAD(four_rows, "2d.tile::gather4", "%2, %3, %4, %5, %6", "");
  RAW_LOAD(im2col_3d, "3d.im2col", "%2, %3, %4", ", {%7}");
  RAW_LOAD(im2col_4d, "4d.im2col", "%2, %3, %4, %5", ", {%7, %8}");
  RAW_LOAD(im2col_5d, "5d.im2col", "%2, %3, %4, %5, %6", ", {%7, %8, %9}");
#undef RAW_LOAD
}

/// It also waits.
RAW void store_box(const CUtensorMap* map, const copy_place& p, const void* from) {
  const unsigned tile = shared(from);
#define RAW_STORE_BOX(which, instruction, coordinates) \
  if (p.form == copy_form::which)                      \
  asm volatile(instruction ".bulk_group [%1, {" coordinates "}], [%0];" ::RAW_OPERANDS : "memory")
  RAW_STORE_BOX(tile, "cp.async.bulk.tensor.2d.global.shared::cta", "%2, %3");
  RAW_STORE_BOX(four_rows, "cp.async.bulk.tensor.2d.global.shared::cta.tile::scatter4", "%2, %3, %4, %5, %6");
  RAW_STORE_BOX(im2col_4d, "cp.async.bulk.tensor.4d.global.shared::cta.im2col_no_offs", "%2, %3, %4, %5");
  RAW_STORE_BOX(im2col_4d_sum, "cp.reduce.async.bulk.tensor.4d.global.shared::cta.add.im2col_no_offs",
                "%2, %3, %4, %5");
#undef RAW_STORE_BOX
  asm volatile("cp.async.bulk.commit_group; cp.async.bulk.wait_group 0;" ::: "memory");
}

/// `bar` is an address in the cluster.
RAW void load_row_for_pair(void* to, const CUtensorMap* map, int row, unsigned bar) {
  asm volatile(
      "cp.async.bulk.tensor.2d.cta_group::2.shared::cluster.global.mbarrier::complete_tx::bytes [%0], [%1, "
      "{0, %2}], [%3];" ::"r"(shared(to)),
      "l"(map), "r"(row), "r"(bar)
      : "memory");
}

RAW void multicast_row_for_pairs(void* to, const CUtensorMap* map, int row, unsigned bar,
                                 unsigned short blocks) {
  asm volatile(
      "cp.async.bulk.tensor.2d.cta_group::2.shared::cluster.global.mbarrier::complete_tx::bytes.multicast::"
      "cluster [%0], "
      "[%1, {0, %2}], [%3], %4;" ::"r"(shared(to)),
      "l"(map), "r"(row), "r"(bar), "h"(blocks)
      : "memory");
}

/// It also waits.
RAW void store_masked(void* to, const void* from, int bytes, unsigned short mask) {
  asm volatile(
      "cp.async.bulk.global.shared::cta.bulk_group.cp_mask [%0], [%1], %2, %3; cp.async.bulk.commit_group; "
      "cp.async.bulk.wait_group 0;" ::"l"(to),
      "r"(shared(from)), "r"(bytes), "h"(mask)
      : "memory");
}

#undef RAW_OPERANDS
#undef RAW

}  // namespace raw
