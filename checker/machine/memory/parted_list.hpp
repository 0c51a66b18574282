// What clusters did to global memory is applied in parts, so that workers that take different parts never meet.
#pragma once

#include <bitset>
#include <vector>

#include "machine/basics.hpp"

namespace checker::machine {

inline constexpr int part_bits = 7;
inline constexpr std::size_t part_count = 1 << part_bits;
using part_set = std::bitset<part_count>;

/// The part for the nth page or line of memory. It is hashed, so that no stride lands in a few parts.
constexpr std::size_t part_of(u64 n) { return n * 0x9e3779b97f4a7c15 >> (64 - part_bits); }

/// A list whose items can be visited one part at a time, in the order in which they came.
template <class Item>
class parted_list {
 public:
  u32 size() const { return static_cast<u32>(links_.size()); }
  const part_set& parts() const { return parts_; }
  Item& back() { return links_.back().item; }

  void add(std::size_t part, const Item& item) {
    (parts_[part] ? links_[last_[part]].next : first_[part]) = size();
    last_[part] = size();
    parts_[part] = true;
    links_.push_back({item, none});
  }

  /// Calls `visit(item, its place in the whole list)`.
  template <class Visit>
  void for_each_in(std::size_t part, Visit visit) const {
    for (u32 i = parts_[part] ? first_[part] : none; i != none; i = links_[i].next) visit(links_[i].item, i);
  }

  void clear() {
    links_.clear();
    parts_.reset();
  }

 private:
  static constexpr u32 none = ~u32{0};

  struct link {
    Item item;
    u32 next;
  };

  std::vector<link> links_;
  part_set parts_;
  std::array<u32, part_count> first_{};
  std::array<u32, part_count> last_{};
};

}  // namespace checker::machine
