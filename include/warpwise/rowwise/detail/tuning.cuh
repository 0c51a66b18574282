// The thresholds by which the launcher chooses, as measured on an H100.
#pragma once

#include <cstdint>

namespace warpwise::detail::tuning {

inline constexpr int usual_threads = 256;

/// Rows of more pieces than the first, and up to the second, get two pieces a thread, which keeps the latency low. Other rows get four.
/// As blocks of two warps, shorter rows would end faster than the GPU can start them. Blocks for longer rows would leave the next
/// kernel no room to start. These two decide the order of a row's sums, so they must not depend on the number of rows.
inline constexpr int crowded_warp_pieces = 112, small_row_pieces = 768;

/// A launch of at most so many warps takes smaller blocks, which spread over more SMs.
inline constexpr int few_warps = 256;

/// Up to this size, long rows are best held in registers all at once. Beyond it they are best in few blocks each, of which an SM holds
/// several, so that one loads while another waits.
inline constexpr std::int64_t short_launch_bytes = 32 << 20;
inline constexpr int most_block_bytes_in_short_launch = 14 << 10, most_block_bytes = 80 << 10;
/// Spreading a row thinner costs more in the exchange than it saves.
inline constexpr int least_block_bytes = 6 << 10;
/// Larger clusters fit in only some parts of the chip.
inline constexpr int portable_blocks = 8;
/// An SM's shared memory holds three blocks that keep so much of a row, with the summaries of their tiles.
inline constexpr int third_of_sm_bytes = 64 << 10;

/// Prefetching pays in a launch of many waves, unless rows have so many batches that L2 would lose them before their turn.
/// A formula's inputs share the distance: with all of it for each, a formula with two inputs is up to a tenth slower.
inline constexpr std::int64_t prefetch_distance_bytes = 4 << 20, least_prefetched_bytes = 24 << 20;
inline constexpr int most_prefetched_batches = 4;

}  // namespace warpwise::detail::tuning
