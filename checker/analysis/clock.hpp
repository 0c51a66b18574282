// A vector clock that shares its structure with those that it came from, so that a copy is free, and a join costs
// only as much as the two differ. It is a Patricia tree whose nodes never change.
#pragma once

#include <utility>

#include "machine/basics.hpp"

namespace checker::analysis {

using machine::lane_mask;
using machine::u32;
using machine::u64;
using machine::u8;

/// A map from keys to times. A key that is absent has time 0. Not for use by two threads at once.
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
  ~clock() {
    if (root_ != nullptr && --root_->owners == 0) destroy(root_);
  }

  u32 time_of(u64 key) const;

  /// Whether any key agrees with this one in all but its `free_bits` low bits.
  bool has_any(u64 key, int free_bits) const;

  /// Takes the later time for each key.
  void join(const clock& other) {
    if (other.root_ != nullptr && other.root_ != root_) *this = joined(root_, other.root_);
  }

  bool empty() const { return root_ == nullptr; }

  /// True only for copies of one clock, which is enough to save work.
  bool operator==(const clock&) const = default;

 private:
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

  static node* retain(node* which) {
    if (which != nullptr) ++which->owners;
    return which;
  }
  static clock holding(node* which);
  static void destroy(node* which);
  static clock branch(u64 key, u64 branch_bit, clock left, clock right);
  static clock joined(node* a, node* b);

  node* root_ = nullptr;
};

}  // namespace checker::analysis
