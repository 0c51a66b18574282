#pragma once

#include "results.hpp"

// Each benchmark verifies every output that it times, and throws if one is wrong.
namespace bench {

void gather_rows(results& table);
void scatter_rows(results& table);
void stage_rows(results& table);

void warp_max(results& table);
void warp_arg_max(results& table);
void warp_sum(results& table);
void warp_sum8(results& table);
void warp_scan(results& table);
void block_sum(results& table);
void transpose_2x2(results& table);

void warp_top_k(results& table);
void warp_sort(results& table);
void block_top_k(results& table);
void block_sort(results& table);

void barrier(results& table);
void grid_sync(results& table);

void tile_copy(results& table);
void gemm_example(results& table);
void cluster_sum(results& table);
void packet_handoff(results& table);

}  // namespace bench
