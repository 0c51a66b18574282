// What malloc in a kernel takes its memory from.
#pragma once

#include <algorithm>
#include <map>

#include "machine/basics.hpp"

namespace checker::machine {

/// It only keeps the accounts: each result of malloc is an allocation of its own, so that its bounds are checked.
class device_heap {
 public:
  /// A kernel that calls malloc or free has been launched, after which the size is fixed.
  bool is_in_use = false;

  u64 size() const { return size_; }
  /// It is rounded as on an H100.
  void resize(u64 bytes) { size_ = round_up(std::clamp(bytes, u64{4} << 20, u64{1} << 40), 64 << 10); }

  /// An H100 keeps about a twelfth for its own records: the largest block of the default heap is 7,674,032 bytes.
  bool has_room_for(u64 bytes) const { return bytes < size_ && used_ + cost_of(bytes) <= size_ / 1000 * 915; }
  bool holds(u64 address) const { return blocks_.contains(address); }

  void add(u64 address, u64 bytes) { used_ += blocks_[address] = cost_of(bytes); }
  void remove(u64 address) { used_ -= blocks_.extract(address).mapped(); }

 private:
  static u64 cost_of(u64 bytes) { return round_up(bytes, 16); }

  u64 size_ = 8 << 20;
  u64 used_ = 0;
  /// The cost of each, by its address.
  std::map<u64, u64> blocks_;
};

}  // namespace checker::machine
