// Tensor copies by pairs of blocks, of four rows, of packed elements and in im2col mode, and bulk copies with a mask.
#include "../scenario.hpp"
#include "copies.cuh"

using raw::copy_form;
using scenario::zeros;

namespace {

CUtensorMap rows_of_32_ints(cuuint32_t rows_in_box = 1) {
  return raw::encoded(zeros(32 * 8), {CU_TENSOR_MAP_DATA_TYPE_INT32, {32, 8}, {128}, {32, rows_in_box}});
}

/// Block 1 loads a row on the barrier of block `waiter`, and reads it.
__global__ __cluster_dims__(4) void load_on_other_barrier(const __grid_constant__ CUtensorMap map,
                                                          unsigned waiter, bool hears_of_it, int* out) {
  __shared__ alignas(128) int row[32];
  __shared__ raw::barrier bar;
  raw::init(&bar, 1);
  raw::sync_cluster();
  // SITE barrier_outside_pair peer_reads_before_it_hears
  if (blockIdx.x == 1) raw::load_row_for_pair(row, &map, 0, raw::in_cluster(&bar, waiter));
  if (blockIdx.x == waiter) {
    raw::arrive_with_bytes(&bar, sizeof row);
    raw::wait(&bar, 0);
  }
  if (hears_of_it) raw::sync_cluster();
  // SITE peer_reads_before_it_hears
  if (blockIdx.x == 1) *out = row[0];
  raw::sync_cluster();
}

// FINDING copy-misuse: has its barrier in rank 2, which is outside that block's pair
// ADVICE in that block's peer
SCENARIO(barrier_outside_pair) {
  load_on_other_barrier<<<4, 1>>>(rows_of_32_ints(), fixed ? 0 : 2, true, zeros(1));
}

// FINDING missing-wait: has not waited for that phase
SCENARIO(peer_reads_before_it_hears) {
  load_on_other_barrier<<<4, 1>>>(rows_of_32_ints(), 0, fixed, zeros(1));
}

__global__ void load_one_box(const __grid_constant__ CUtensorMap map, raw::copy_place place, int bytes) {
  __shared__ alignas(128) char tile[512];
  __shared__ raw::barrier bar;
  raw::init(&bar, 1);
  // SITE padding_announced
  raw::arrive_with_bytes(&bar, bytes);
  // SITE gather_by_tall_box im2col_by_tiled_map filter_outside_corners offset_too_large padding_announced padded_box_starts_inside_row
  raw::load_box(tile, &map, place, &bar);
  raw::wait(&bar, 0);
}

// FINDING copy-misuse: whose box has 4 rows
// ADVICE give the box one row
SCENARIO(gather_by_tall_box) {
  load_one_box<<<1, 1>>>(rows_of_32_ints(fixed ? 1 : 4), {copy_form::four_rows, {0, 5, 1, 7, 2}}, 512);
}

/// Two images of 4 by 4 pixels with 4 channels, in columns of 8 pixels.
CUtensorMap images(int lower, int upper) {
  return raw::encoded(zeros(128), {CU_TENSOR_MAP_DATA_TYPE_INT32,
                                   {4, 4, 4, 2},
                                   {16, 64, 256},
                                   {4, 8},
                                   CU_TENSOR_MAP_SWIZZLE_NONE,
                                   {lower, lower},
                                   {upper, upper}});
}

// FINDING copy-misuse: an im2col copy uses a tiled map
SCENARIO(im2col_by_tiled_map) {
  const CUtensorMap tiled =
      raw::encoded(zeros(128), {CU_TENSOR_MAP_DATA_TYPE_INT32, {4, 4, 4, 2}, {16, 64, 256}, {4, 4, 2, 1}});
  load_one_box<<<1, 1>>>(fixed ? images(0, 0) : tiled, {copy_form::im2col_4d, {}}, 128);
}

// FINDING copy-misuse: starts at 3 in dimension 1, where the map's corners allow -1 to 2
// ADVICE the rest as the offset
SCENARIO(filter_outside_corners) {
  using place = raw::copy_place;
  load_one_box<<<1, 1>>>(
      images(-1, -1), fixed ? place{copy_form::im2col_4d, {0, 2}, {1}} : place{copy_form::im2col_4d, {0, 3}},
      128);
}

// FINDING copy-misuse: an im2col offset of 256 does not fit in 8 bits
SCENARIO(offset_too_large) {
  load_one_box<<<1, 1>>>(images(0, 0),
                         {copy_form::im2col_4d, {}, {static_cast<unsigned short>(fixed ? 255 : 256)}}, 128);
}

CUtensorMap four_bit_rows(CUtensorMapDataType type) {
  return raw::encoded(zeros(64), {type, {256, 2}, {128}, {128, 2}});
}

// An mbarrier counts the bytes of the tensor, and not the padding that a load adds.
// FINDING barrier-misuse: announces 256 bytes, and its copies deliver 128
// ADVICE announce exactly the bytes
// ALSO deadlock
SCENARIO(padding_announced) {
  load_one_box<<<1, 1>>>(four_bit_rows(CU_TENSOR_MAP_DATA_TYPE_16U4_ALIGN16B), {copy_form::tile, {}},
                         fixed ? 128 : 256);
}

// FINDING misaligned: starts 64 elements into its rows; that must be a multiple of 128
// ADVICE round the innermost coordinate down
SCENARIO(padded_box_starts_inside_row) {
  load_one_box<<<1, 1>>>(four_bit_rows(CU_TENSOR_MAP_DATA_TYPE_16U4_ALIGN16B),
                         {copy_form::tile, {fixed ? 128 : 64}}, 128);
}

__global__ void store_one_box(const __grid_constant__ CUtensorMap map, raw::copy_place place) {
  __shared__ alignas(128) int tile[128];
  for (int& each : tile) each = 1;
  raw::fence_shared_proxy();
  // SITE padded_elements_stored im2col_store_outside_image scatter_before_tensor scatters_share_a_row
  raw::store_box(&map, place, tile);
}

// FINDING copy-misuse: padded 4-bit elements can be loaded, but not stored
// ADVICE 16U4_ALIGN8B
SCENARIO(padded_elements_stored) {
  store_one_box<<<1, 1>>>(
      four_bit_rows(fixed ? CU_TENSOR_MAP_DATA_TYPE_16U4_ALIGN8B : CU_TENSOR_MAP_DATA_TYPE_16U4_ALIGN16B),
      {copy_form::tile, {}});
}

// FINDING copy-misuse: whose corners lie outside the image
SCENARIO(im2col_store_outside_image) {
  store_one_box<<<1, 1>>>(images(fixed ? 0 : -1, -1), {copy_form::im2col_4d, {}});
}

// FINDING copy-misuse: starts at the coordinate -1
SCENARIO(scatter_before_tensor) {
  store_one_box<<<1, 1>>>(rows_of_32_ints(), {copy_form::four_rows, {0, 1, 2, 3, fixed ? 8 : -1}});
}

// FINDING missing-wait: at offset 384 .* different streams
SCENARIO(scatters_share_a_row) {
  const CUtensorMap map = rows_of_32_ints();
  store_one_box<<<1, 1, 0, scenario::new_stream()>>>(map, {copy_form::four_rows, {0, 0, 2, 3, 6}});
  store_one_box<<<1, 1, 0, scenario::new_stream()>>>(map,
                                                     {copy_form::four_rows, {0, 1, 4, 5, fixed ? 7 : 3}});
}

__global__ void share_16_bytes(char* out, unsigned short second_mask) {
  __shared__ alignas(16) char bytes[16];
  for (char& each : bytes) each = static_cast<char>(blockIdx.x);
  raw::fence_shared_proxy();
  // SITE masks_overlap
  raw::store_masked(out, bytes, 16, blockIdx.x == 0 ? 0x001f : second_mask);
}

// FINDING missing-wait: at offset 4 of a device allocation
SCENARIO(masks_overlap) { share_16_bytes<<<2, 1>>>(zeros<char>(16), fixed ? 0xffe0 : 0xfff0); }

}  // namespace
