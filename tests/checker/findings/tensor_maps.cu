// Copies by tensor map, and maps in global memory.
#include "tiles.cuh"

using scenario::zeros;

namespace {

enum class before_change { nothing, wait_for_phase, wait_for_group };

__global__ void load_then_change(CUtensorMap* map, int* other, before_change wait) {
  __shared__ alignas(128) int row[32];
  __shared__ raw::barrier bar;
  raw::init(&bar, 1);
  raw::acquire_map(map);
  raw::arrive_with_bytes(&bar, sizeof row);
  // SITE map_changed_under_load map_changed_before_group_wait
  raw::load_row(row, map, 0, &bar);
  raw::commit_bulk();
  if (wait == before_change::wait_for_phase) raw::wait(&bar, 0);
  if (wait == before_change::wait_for_group) raw::wait_bulk_read<0>();
  // SITE map_changed_under_load map_changed_before_group_wait
  raw::replace_address(map, other);
  if (wait != before_change::wait_for_phase) raw::wait(&bar, 0);
}

// DeepGEMM#343
// FINDING missing-wait: does not know that the copy has read its tensor map
// ADVICE wait for the copy first
SCENARIO(map_changed_under_load) {
  load_then_change<<<1, 1>>>(raw::in_global(raw::map_of(zeros(32), 1)), zeros(32),
                             fixed ? before_change::wait_for_phase : before_change::nothing);
}

// FINDING missing-wait: does not know that the copy has read its tensor map
// ADVICE that group's reads
SCENARIO(map_changed_before_group_wait) {
  load_then_change<<<1, 1>>>(raw::in_global(raw::map_of(zeros(32), 1)), zeros(32),
                             fixed ? before_change::wait_for_group : before_change::nothing);
}

enum class fences { all, no_release, narrow_release, no_acquire, early_acquire, other_warps_acquire };

/// Block 0 changes the map, and block 1 uses it.
__global__ void change_then_load(CUtensorMap* map, int* other, int* flag, fences has) {
  __shared__ alignas(128) int row[32];
  __shared__ raw::barrier bar;
  if (blockIdx.x == 0) {
    if (threadIdx.x != 0) return;
    // SITE map_not_released map_released_to_block map_acquired_too_early
    raw::replace_address(map, other);
    if (has == fences::narrow_release) raw::release_maps_to_block();
    if (has != fences::no_release && has != fences::narrow_release) raw::release_maps();
    RAW_STORE("release.gpu", flag, 1);
    return;
  }
  if (has == fences::early_acquire) raw::acquire_map(map);
  RAW_AWAIT("acquire.gpu", flag, 1);
  if (threadIdx.x == 32 && has != fences::no_acquire && has != fences::early_acquire) raw::acquire_map(map);
  if (has != fences::other_warps_acquire) __syncthreads();
  if (threadIdx.x != 0) return;
  raw::init(&bar, 1);
  raw::arrive_with_bytes(&bar, sizeof row);
  // SITE map_not_released map_released_to_block map_acquired_too_early map_not_acquired map_acquired_by_other_warp
  raw::load_row(row, map, 0, &bar);
  raw::wait(&bar, 0);
}

void change_then_load(bool fixed, fences has) {
  change_then_load<<<2, 64>>>(raw::in_global(raw::map_of(zeros(32), 1)), zeros(32), zeros(1),
                              fixed ? fences::all : has);
}

// DeepGEMM#343
// FINDING missing-proxy-fence: not released and then acquired
// ADVICE generic.release
SCENARIO(map_not_released) { change_then_load(fixed, fences::no_release); }

// FINDING missing-proxy-fence: not released and then acquired
SCENARIO(map_released_to_block) { change_then_load(fixed, fences::narrow_release); }

// FINDING missing-proxy-fence: not released and then acquired
SCENARIO(map_acquired_too_early) { change_then_load(fixed, fences::early_acquire); }

// FINDING missing-proxy-fence: no thread of its block is known to have acquired
// ADVICE generic.acquire
SCENARIO(map_not_acquired) { change_then_load(fixed, fences::no_acquire); }

// FINDING missing-proxy-fence: no thread of its block is known to have acquired
SCENARIO(map_acquired_by_other_warp) { change_then_load(fixed, fences::other_warps_acquire); }

enum class mistake { none, no_wait, no_fence, negative_row };

__device__ void store_two_rows(const CUtensorMap* map, mistake made) {
  __shared__ alignas(128) int row[32];
  for (int i = 0; i < 2; ++i) {
    // SITE refill_under_tensor_store tensor_store_without_fence
    row[threadIdx.x] = i;
    if (made != mistake::no_fence) raw::fence_shared_proxy();
    __syncwarp();
    // SITE refill_under_tensor_store tensor_store_without_fence map_from_host_not_acquired map_copied_to_local store_before_tensor
    // SITE ragged_store_past_the_end
    if (threadIdx.x == 0) raw::store_row(map, made == mistake::negative_row ? i - 1 : i, row);
    if (made != mistake::no_wait || i == 1) raw::wait_bulk_read<0>();
    __syncwarp();
  }
}

__global__ void store_by_parameter(const __grid_constant__ CUtensorMap map, mistake made) {
  store_two_rows(&map, made);
}

__global__ void store_by_copy(CUtensorMap map) { store_two_rows(&map, mistake::none); }

__global__ void store_by_pointer(const CUtensorMap* map, bool acquires) {
  if (acquires) raw::acquire_map(map);
  store_two_rows(map, mistake::none);
}

void store_two_rows(bool fixed, mistake made) {
  store_by_parameter<<<1, 32>>>(raw::map_of(zeros(64), 2), fixed ? mistake::none : made);
}

// TileOPs#1550
// FINDING missing-wait: an asynchronous copy may still be using memory
SCENARIO(refill_under_tensor_store) { store_two_rows(fixed, mistake::no_wait); }

// FINDING missing-proxy-fence: a bulk copy follows an ordinary access
SCENARIO(tensor_store_without_fence) { store_two_rows(fixed, mistake::no_fence); }

// FINDING copy-misuse: starts at the coordinate -1
SCENARIO(store_before_tensor) { store_two_rows(fixed, mistake::negative_row); }

// FINDING missing-proxy-fence: no thread of its block is known to have acquired
SCENARIO(map_from_host_not_acquired) {
  store_by_pointer<<<1, 32>>>(raw::in_global(raw::map_of(zeros(64), 2)), fixed);
}

// FINDING copy-misuse: in the thread's local memory
// ADVICE __grid_constant__
SCENARIO(map_copied_to_local) {
  fixed ? store_two_rows(true, mistake::none) : store_by_copy<<<1, 32>>>(raw::map_of(zeros(64), 2));
}

// FINDING out-of-bounds: a write of 128 bytes at offset 128 of a device allocation of 248 bytes
SCENARIO(ragged_store_past_the_end) {
  store_by_parameter<<<1, 32>>>(raw::map_of(zeros(fixed ? 64 : 62), 2, 30), mistake::none);
}

__global__ void load_row(const __grid_constant__ CUtensorMap map, int column, int offset, int bytes,
                         bool waits, int* out) {
  __shared__ alignas(128) int rows[64];
  __shared__ raw::barrier bar;
  raw::init(&bar, 1);
  // SITE only_inside_announced
  raw::arrive_with_bytes(&bar, bytes);
  // SITE only_inside_announced box_starts_inside_chunk tile_not_aligned tile_read_before_wait map_never_encoded
  raw::load_row(rows + offset, &map, 0, &bar, column);
  if (waits) raw::wait(&bar, 0);
  // SITE tile_read_before_wait
  *out = rows[offset + 31];
  if (!waits) raw::wait(&bar, 0);
}

// FINDING barrier-misuse: announces 64 bytes, and its copies deliver 128
// ALSO deadlock
SCENARIO(only_inside_announced) {
  load_row<<<1, 1>>>(raw::map_of(zeros(32), 1), 16, 0, fixed ? 128 : 64, true, zeros(1));
}

// FINDING misaligned: a box starts 12 bytes into its rows
SCENARIO(box_starts_inside_chunk) {
  load_row<<<1, 1>>>(raw::map_of(zeros(32), 1), fixed ? 4 : 3, 0, 128, true, zeros(1));
}

// FINDING misaligned: must be a multiple of 128
SCENARIO(tile_not_aligned) {
  load_row<<<1, 1>>>(raw::map_of(zeros(32), 1), 0, fixed ? 32 : 16, 128, true, zeros(1));
}

// FINDING missing-wait: has not waited for that phase
// ADVICE wait for that phase
SCENARIO(tile_read_before_wait) {
  load_row<<<1, 1>>>(raw::map_of(zeros(32), 1), 16, 0, 128, fixed, zeros(1));
}

// FINDING copy-misuse: it has not been encoded
// ADVICE encode it
SCENARIO(map_never_encoded) {
  load_row<<<1, 1>>>(fixed ? raw::map_of(zeros(32), 1) : CUtensorMap{}, 0, 0, 128, true, zeros(1));
}

__global__ void store_from_every_lane(const __grid_constant__ CUtensorMap map, int sources) {
  __shared__ alignas(128) int rows[2][32];
  for (int i = 0; i < 2; ++i) rows[i][threadIdx.x] = i;
  raw::fence_proxy();
  __syncwarp();
  // SITE lanes_store_different_rows_to_one
  raw::store_row(&map, 0, rows[threadIdx.x % sources]);
  raw::wait_bulk_read<0>();
}

// The fixed form is what CuTe DSL makes of a store.
// FINDING missing-wait: does not know that the copy is complete
SCENARIO(lanes_store_different_rows_to_one) {
  store_from_every_lane<<<1, 32>>>(raw::map_of(zeros(32), 1), fixed ? 1 : 2);
}

}  // namespace
