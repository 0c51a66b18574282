// The pieces that a pool allocator has cut from larger allocations, such as PyTorch's tensors.
//
// A pool frees a piece on the host while kernels that use it are still queued, and may hand the same bytes out again
// at once. So work is judged by the pieces that were allocated when it was submitted, whenever it runs.
#pragma once

#include <deque>
#include <functional>
#include <map>
#include <memory>
#include <mutex>
#include <string>
#include <vector>

#include "machine/memory/memory.hpp"

namespace checker::machine {

/// What a pool should leave unused after each piece, so that an access past its end does not land in the next.
inline constexpr u64 pool_gap_bytes = 512;

struct pool_piece {
  static constexpr u64 never = ~u64{0};

  u64 address = 0;
  u64 size = 0;
  /// What the pool calls it: "a tensor".
  std::string name;
  /// The host's call stacks.
  std::vector<std::uintptr_t> allocated_from;
  std::vector<std::uintptr_t> freed_from;
  /// In the time of `pool_pieces::now`.
  u64 allocated_at = 0;
  u64 freed_at = never;
  /// Its bytes are left as they are, and not made unwritten.
  bool keeps_contents = false;
  std::once_flag first_use;

  u64 end() const { return address + size; }
  bool holds(u64 first, u64 count) const { return count <= size && first - address <= size - count; }
};

using piece_ptr = std::shared_ptr<pool_piece>;

/// Which pieces a launch may use.
struct pool_view {
  /// When it was submitted. For a graph's kernel, when the graph was.
  u64 time = 0;
  /// A kernel that waits for the host may also be given pieces while it runs.
  bool sees_later = false;
  /// For a graph's kernel, the pieces that its arguments pointed to when it was captured. They must still be allocated.
  std::vector<piece_ptr> captured = {};
};

/// An access to a pool's memory that no piece of the view holds.
struct stray_access {
  u64 address;
  u64 bytes;
  bool writes;
  /// The freed piece that it is in, or else the nearest allocated one. Null if there is none.
  const pool_piece* piece;
  bool is_freed;
};

/// Only the const members may be called while kernels run, and those by any thread.
class pool_pieces {
 public:
  /// It counts allocations and frees.
  u64 now() const { return now_; }

  /// A piece that it overlaps is freed.
  void add(piece_ptr fresh);
  /// For a piece that is allocated while a graph is captured. Each replay uses it anew, and its results are read
  /// afterwards, so it counts as allocated for good, though the pool frees it.
  void add_for_graph(piece_ptr fresh);
  /// Does nothing unless a piece starts there.
  void free(u64 address, std::vector<std::uintptr_t> from);
  /// Call it when no work is pending. Only the last frees are kept, to explain a finding.
  void forget_old_frees();

  /// The piece of the view that holds the address, or null.
  piece_ptr find(u64 address, const pool_view& view) const;
  stray_access explain(u64 address, u64 bytes, bool writes, const pool_view& view) const;

  /// Call it before each use. A piece is made unwritten only at its first use, because until then earlier work may
  /// still be using the same bytes under another piece's name.
  void prepare(pool_piece& piece, allocation& pool) const;
  std::function<void(u64 address, u64 bytes)> on_unwritten = [](u64, u64) {};

  /// "a tensor of 400 bytes, allocated at test.py:12". The machine cannot read call stacks, so the runtime sets it.
  std::function<std::string(const pool_piece&)> describe;

 private:
  using piece_map = std::map<u64, piece_ptr>;

  static piece_ptr holder_in(const piece_map& pieces, u64 address);
  const pool_piece* nearest(u64 address, const pool_view& view) const;

  u64 now_ = 0;
  piece_map allocated_;
  /// Those that overlap have been merged.
  piece_map of_graphs_;
  /// In the order of their frees.
  std::deque<piece_ptr> freed_;
};

}  // namespace checker::machine
