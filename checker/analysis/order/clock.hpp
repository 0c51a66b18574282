// A vector clock that shares its structure with those that it came from, so that a copy is free, and a join costs
// only as much as the two differ. It is a Patricia tree whose nodes never change.
#pragma once

#include <atomic>
#include <utility>

#include "machine/basics.hpp"
#include "machine/scheduling/worker_pool.hpp"

namespace checker::analysis {

using machine::lane_mask;
using machine::u32;
using machine::u64;
using machine::u8;

/// A map from keys to times. A key that is absent has time 0. Workers may share nodes, but not a clock that changes.
class clock {
 public:
  clock() = default;
  clock(u64 key, u32 time);
  clock(const clock& other) : root_(retain(other.root_)) {}
  clock(clock&& other) noexcept : root_(std::exchange(other.root_, nullptr)) {}
  clock& operator=(clock other) noexcept {
    std::swap(root_, other.root_);
    return *this;
  }
  ~clock() { release(root_); }

  u32 time_of(u64 key) const;

  /// Whether any key agrees with this one in all but its `free_bits` low bits.
  bool has_any(u64 key, int free_bits) const { return find(key, free_bits) != nullptr; }
  /// Only those keys.
  clock part(u64 key, int free_bits) const { return holding(find(key, free_bits)); }

  /// Takes the later time for each key.
  void join(const clock& other) {
    if (other.root_ != nullptr && other.root_ != root_) *this = joined(root_, other.root_);
  }

  bool empty() const { return root_ == nullptr; }

  /// An equal clock with its own top nodes, so that threads do not fight over the counts of one that they all copy.
  clock private_copy() const { return copied(root_, private_levels); }

  /// By value, since which nodes two clocks share depends on where the allocator put them.
  bool operator==(const clock& other) const { return root_ == other.root_ || are_equal(root_, other.root_); }

 private:
  static constexpr int private_levels = 4;

  struct node {
    /// A leaf's key, or the bits above `branch_bit` that all keys below share.
    u64 prefix;
    /// 0 in a leaf.
    u64 branch_bit;
    u32 time;
    u32 owners;
    node* children[2];

    bool spans(u64 key) const {
      return branch_bit == 0 ? key == prefix : (key & ~(branch_bit | (branch_bit - 1))) == prefix;
    }
    int side_of(u64 key) const { return (key & branch_bit) != 0 ? 1 : 0; }
  };

  static u32 add_owners(node& which, u32 count) {
    if (machine::worker_pool::any_is_busy()) [[unlikely]]
      return std::atomic_ref(which.owners) += count;
    return which.owners += count;
  }
  static node* retain(node* which) {
    if (which != nullptr) add_owners(*which, 1);
    return which;
  }
  static void release(node* which) {
    if (which != nullptr && add_owners(*which, ~u32{0}) == 0) destroy(which);
  }
  node* find(u64 key, int free_bits) const;
  static bool are_equal(const node* a, const node* b);
  static clock copied(node* which, int levels);
  static clock holding(node* which);
  static void destroy(node* which);
  static clock branch(u64 key, u64 branch_bit, clock left, clock right);
  static clock joined(node* a, node* b);
  /// `steps` counts the nodes that these two visit.
  static clock recalled_or_merged(node* a, node* b, u32& steps);
  static clock merged(node* a, node* b, u32& steps);

  node* root_ = nullptr;
};

}  // namespace checker::analysis
