// The host's long copies, memsets and frees. Each is kept whole, so that it costs the same whatever its length.
#pragma once

#include <ranges>

#include "analysis/history.hpp"

namespace checker::analysis {

class wide_ranges {
 public:
  static constexpr u64 least_bytes = 64 << 10;

  void add(const task& owner, const record& what, u64 address, u64 bytes) {
    by_timeline_.resize(std::max<std::size_t>(by_timeline_.size(), owner.timeline + 1));
    by_timeline_[owner.timeline].push_back({&owner, what, address, address + bytes});
    ++count_;
  }

  /// Spares the task's accesses the search, if all so far come before it.
  void introduce(task& fresh) const {
    const auto is_known = [&](const std::vector<entry>& each) {
      return each.empty() || each.back().owner->is_known_to(fresh.start);
    };
    if (std::ranges::all_of(by_timeline_, is_known)) fresh.wide_ranges_known = count_;
  }

  bool may_meet(const task& accessor) const { return accessor.wide_ranges_known != count_; }

  /// Calls `visit(record, the first common address)` for those that overlap the range, and that the task does not start after.
  template <class Visit>
  void for_each_unknown(const task& accessor, u64 address, u64 bytes, Visit visit) const {
    for (const std::vector<entry>& timeline : by_timeline_) {
      for (const entry& each : std::views::reverse(timeline)) {
        if (each.owner->is_known_to(accessor.start)) break;
        if (each.owner != &accessor && each.begin < address + bytes && address < each.end)
          visit(each.what, std::max(address, each.begin));
      }
    }
  }

  void forget() { *this = {}; }

 private:
  struct entry {
    const task* owner;
    record what;
    u64 begin;
    u64 end;
  };

  /// In the order of their tasks.
  std::vector<std::vector<entry>> by_timeline_;
  u64 count_ = 0;
};

}  // namespace checker::analysis
