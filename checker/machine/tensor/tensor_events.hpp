// What an observer is told of `tcgen05`, the instructions of Blackwell's tensor memory. Each event comes before its effect.
#pragma once

#include <algorithm>
#include <bitset>
#include <optional>
#include <span>
#include <string>

#include "machine/code/program.hpp"

namespace checker::machine {

class shared_matrix;
struct block;

/// A block's tensor memory is a table of 32-bit words. Its rows are called lanes, though they are not a warp's lanes.
inline constexpr int tensor_lanes = 128, tensor_columns = 512;
/// One factor of a product, or a shift, covers 32 bytes of each lane.
inline constexpr int tensor_factor_columns = 8;
using tensor_lane_set = std::bitset<tensor_lanes>;

constexpr int tensor_word(int lane, int column) { return lane * tensor_columns + column; }

/// For a report.
inline std::string name_of_columns(int first, int end) {
  return end - first == 1 ? "column " + std::to_string(first)
                          : "columns " + std::to_string(first) + " to " + std::to_string(end - 1);
}

struct tensor_region {
  tensor_lane_set lanes;
  int column = 0;
  int columns = 0;
  bool writes = false;

  int end() const { return column + columns; }
  bool meets(const tensor_region& other) const {
    return column < other.end() && other.column < end() && (lanes & other.lanes).any();
  }
  bool covers(const tensor_region& other) const {
    return column <= other.column && other.end() <= end() && (other.lanes & ~lanes).none();
  }
  bool operator==(const tensor_region&) const = default;
};

/// What `tcgen05.shift` does to a table of words. In each quarter of the lanes, every lane but the last gets the words of the next.
template <class Word>
void shift_lanes(Word* words, const tensor_region& region) {
  for (int lane = 0; lane < tensor_lanes; ++lane) {
    if ((lane + 1) % warp_size != 0)
      std::copy_n(words + tensor_word(lane + 1, region.column), region.columns,
                  words + tensor_word(lane, region.column));
  }
}

/// The `object` of a `sync_kind::tensor`.
enum class tensor_sync { wait_for_loads, wait_for_stores, fence_before, fence_after, relinquish };

/// Each of the two warps that allocate or free for a pair of blocks has an event of its own.
struct tensor_allocation_event {
  tensor_region region;
  bool frees;
  bool is_for_pair;
  /// The generic address at which an allocation leaves its result.
  u64 result_address;
};

/// A warp's `tcgen05.ld` or `tcgen05.st`.
struct tensor_move_event {
  /// As the address names it. The regions are always in the warp's own quarter of the lanes.
  int named_lane;
  std::span<const tensor_region> regions;
  std::span<const reg> registers;
  /// For each register, the word that each thread moves, counted from `first_word`.
  std::span<const per_lane<int>> words;
  int first_word;
  /// A register's halves are the low halves of that word and the next.
  bool packs;
  /// It gets the least or the greatest of a thread's values.
  std::optional<reg> reduced;
};

/// For each lane, the row of a matrix that it holds, or -1.
using rows_of_lanes = std::array<int, tensor_lanes>;

/// Where one block's part of a product comes from.
struct tensor_product_terms {
  /// Null if A is in tensor memory.
  const shared_matrix* a;
  int a_column;
  /// A half from each block of a pair, or else one matrix.
  std::span<const shared_matrix> b;
  /// So many of B's first rows are not used.
  int skipped_rows;
  /// These count as zero, whatever memory holds.
  std::bitset<256> zero_rows;
  /// Each so many lanes take the next of the ranges of B's rows.
  int lanes_in_part;
  bool adds;
  bool is_scaled = false;
  /// For A and B.
  std::array<int, 2> scale_columns{};

  int first_row_of_b(int lane, int columns) const { return lane / lanes_in_part * columns; }
  int word_of_a_scale(int lane, int row) const {
    return tensor_word(lane, scale_columns[0] + row / warp_size);
  }
  /// Each quarter of the lanes has its own copy.
  int word_of_b_scale(int lane, int column) const {
    return tensor_word(lane / warp_size * warp_size + column % warp_size,
                       scale_columns[1] + column / warp_size);
  }
};

/// What a `tcgen05.mma`, `cp` or `shift` does in one block. For a pair of blocks there are two of these.
struct tensor_work_event {
  enum class kinds : u8 { product, copy, copy_of_four_rows, shift };

  kinds kind;
  const block& owner;
  /// The first is the one that it writes.
  std::span<const tensor_region> regions;
  const rows_of_lanes* rows = nullptr;
  const tensor_product_terms* product = nullptr;
  const shared_matrix* copied = nullptr;
};

}  // namespace checker::machine
