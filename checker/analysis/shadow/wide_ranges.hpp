// The host's long copies, memsets and frees. Each is kept whole, so that it costs the same whatever its length. Addresses are physical.
#pragma once

#include <map>
#include <ranges>

#include "analysis/order/history.hpp"

namespace checker::analysis {

class wide_ranges {
 public:
  static constexpr u64 least_bytes = 64 << 10;

  void add(const task& owner, const record& what, u64 address, u64 bytes, bool writes) {
    const auto shift = static_cast<int>(std::bit_width(bytes));
    bucket& place = by_size_[shift][address >> shift];
    (writes ? place.writes : place.reads)[owner.timeline].push_back({&owner, what, address, address + bytes});
    last_owners_[owner.timeline] = &owner;
    ++count_;
  }

  /// Spares the task's accesses the search, if it is quick to see that all so far come before it.
  void introduce(task& fresh) const {
    const auto is_known = [&](const auto& each) { return each.second->is_known_to(fresh.start); };
    if (last_owners_.size() <= most_timelines_compared && std::ranges::all_of(last_owners_, is_known))
      fresh.wide_ranges_known = count_;
  }

  bool may_meet(const task& accessor) const { return accessor.wide_ranges_known != count_; }

  /// Calls `visit(record, the first common address)` for those that overlap an access, and that its task does not start
  /// after. For an access that only reads, it leaves out the ranges that were only read.
  template <class Visit>
  void for_each_unknown(const task& accessor, u64 address, u64 bytes, Visit visit, bool writes) const {
    const auto search = [&](const by_timeline& entries) {
      for (const auto& [timeline, in_order] : entries) {
        for (const entry& each : std::views::reverse(in_order)) {
          if (each.owner->is_known_to(accessor.start)) break;
          if (each.owner != &accessor && each.begin < address + bytes && address < each.end)
            visit(each.what, std::max(address, each.begin));
        }
      }
    };
    for (const auto& [shift, buckets] : by_size_) {
      const u64 last = (address + bytes - 1) >> shift;
      for (auto each = buckets.lower_bound(std::max<u64>(address >> shift, 1) - 1);
           each != buckets.end() && each->first <= last; ++each) {
        search(each->second.writes);
        if (writes) search(each->second.reads);
      }
    }
  }

  /// Calls `visit(record, address, bytes)`.
  template <class Visit>
  void for_each(Visit visit) const {
    for (const auto& buckets : by_size_ | std::views::values) {
      for (const bucket& place : buckets | std::views::values) {
        for (const by_timeline* entries : {&place.reads, &place.writes}) {
          for (const entry& each : *entries | std::views::values | std::views::join)
            visit(each.what, each.begin, each.end - each.begin);
        }
      }
    }
  }

  void forget() { *this = {}; }

 private:
  static constexpr std::size_t most_timelines_compared = 32;

  struct entry {
    const task* owner;
    record what;
    u64 begin;
    u64 end;
  };

  /// Each timeline's entries are in the order of their tasks.
  using by_timeline = std::map<u32, std::vector<entry>>;

  struct bucket {
    by_timeline reads;
    by_timeline writes;
  };

  /// A range of fewer than 2^shift bytes is in `by_size_[shift][begin >> shift]`, so it ends in that bucket or the next.
  std::map<int, std::map<u64, bucket>> by_size_;
  std::map<u32, const task*> last_owners_;
  u64 count_ = 0;
};

}  // namespace checker::analysis
