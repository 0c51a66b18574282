// What some bytes of memory remember of their accesses, and a page's worth of that.
#pragma once

#include <memory>

#include "analysis/order/history.hpp"
#include "analysis/shadow/arena.hpp"

namespace checker::analysis {

/// Accesses of one task that are alike, so that most can be passed over together.
struct access_group {
  struct entry {
    record what;
    /// Its place among the cell's accesses.
    u32 sequence;
  };

  traits how;
  const analysis::task* task;
  /// For strong accesses, what their scope reaches.
  u32 unit;
  std::vector<entry> entries;
  /// A clock that is known to cover them all, or an empty one.
  clock covered_by = {};
  /// A task that is known to start after theirs.
  const analysis::task* seen_by = nullptr;
};

struct access_set {
  std::vector<access_group> groups;
  u32 next_sequence = 0;
  u32 last_write = 0;
  /// The last write that was no read-modify-write.
  u32 last_store = 0;
  /// The access that `last_write` numbers, with its audiences.
  record last_writer;
};

/// Usually one write and one read after it. Any more, and they are all in `others`.
struct cell {
  record write;
  record read;
  std::unique_ptr<access_set> others;

  bool is_empty() const { return !write && !read && !others; }
  record last_write() const {
    const record& kept = others ? others->last_writer : write;
    return kept.only(kept.lanes);
  }
  cell copy() const { return {write, read, others ? std::make_unique<access_set>(*others) : nullptr}; }

  template <class Visit>
  void for_each_record(Visit visit) const {
    if (write) visit(write);
    if (read) visit(read);
    if (!others) return;
    for (const access_group& group : others->groups) {
      for (const access_group::entry& each : group.entries) visit(each.what);
    }
  }
};

/// Cells are made a block at a time, so that a lone byte does not pay for its page.
class cell_table {
 public:
  /// Both numbers are logarithms.
  cell_table(arena* memory, int count_shift, int block_shift)
      : block_shift_(std::min(block_shift, count_shift)),
        blocks_(std::size_t{1} << (count_shift - block_shift_), arena_allocator<cell*>(memory)) {}
  cell_table(const cell_table&) = delete;
  cell_table& operator=(const cell_table&) = delete;
  ~cell_table() {
    for (cell* block : blocks_) {
      if (block == nullptr) continue;
      std::destroy_n(block, block_size());
      allocator().deallocate(block, block_size());
    }
  }

  cell& operator[](u64 index) {
    cell*& block = blocks_[index >> block_shift_];
    if (block == nullptr) [[unlikely]]
      block = make_block();
    return block[index & (block_size() - 1)];
  }

  /// Calls `visit(cell, its index)` for those that are not empty.
  template <class Visit>
  void for_each_used(Visit visit) const {
    for (u64 i = 0; i < blocks_.size(); ++i) {
      for (u64 j = 0; blocks_[i] != nullptr && j < block_size(); ++j) {
        if (!blocks_[i][j].is_empty()) visit(blocks_[i][j], (i << block_shift_) + j);
      }
    }
  }

 private:
  std::size_t block_size() const { return std::size_t{1} << block_shift_; }
  arena_allocator<cell> allocator() const { return blocks_.get_allocator(); }

  [[gnu::noinline]] cell* make_block() const {
    cell* block = allocator().allocate(block_size());
    std::uninitialized_value_construct_n(block, block_size());
    return block;
  }

  int block_shift_;
  arena_vector<cell*> blocks_;
};

}  // namespace checker::analysis
