// A block's plain accesses to its shared memory since its last barrier, as a list and as a bit for each byte.
//
// Each byte is in one of three states. It is free, it is logged, or it is in the cells of the shadow. A free byte has no access that a
// later one could race with. A logged byte has either one write or any number of reads, so those cannot race with each other. Its cells are empty.
#pragma once

#include <vector>

#include "analysis/access/warp_access.hpp"

namespace checker::analysis {

class interval_log {
 public:
  explicit interval_log(std::size_t shared_bytes)
      : line_count_((shared_bytes + line_bytes - 1) / line_bytes) {}

  /// Logs one instruction's accesses, if that keeps the rule for logged bytes. Otherwise the caller gives all their bytes to the cells.
  bool add(const warp_access& access);

  /// Calls `enter(record, the lanes that keep their value, offset, bytes)` for every logged access if the range has one. The range is in cells afterwards, and if `is_pinned` it stays there.
  template <class Enter>
  void give_to_cells(u32 offset, u32 bytes, bool is_pinned, Enter enter) {
    const auto is_unlogged = [](const line& each, u64 bits) {
      return ((each.read | each.written) & bits) == 0;
    };
    if (!all_lines(offset, bytes, is_unlogged)) empty_into_cells(enter);
    all_lines(offset, bytes, [&](line& each, u64 bits) {
      (is_pinned ? each.pinned : each.in_cells) |= bits;
      return true;
    });
  }

  /// All threads now know of all plain accesses. `try_to_forget(offset, bytes)` empties the range's cells, or returns false.
  template <class Forget>
  void end_interval(Forget try_to_forget) {
    entries_.clear();
    scattered_.clear();
    std::erase_if(used_lines_, [&](u32 number) {
      line& each = lines_[number];
      each.read = each.written = 0;
      each.in_cells &= ~each.pinned;
      for (u64 left = each.in_cells; left != 0;) {
        const int first = std::countr_zero(left), count = std::countr_one(left >> first);
        const u64 run = machine::low_bits(count) << first;
        if (try_to_forget(number * line_bytes + first, count)) each.in_cells &= ~run;
        left &= ~run;
      }
      each.is_used = each.in_cells != 0;
      return !each.is_used;
    });
  }

 private:
  static constexpr u32 line_bytes = 64;
  /// It bounds the memory of a kernel that seldom syncs. Past it, accesses go to the cells.
  static constexpr std::size_t most_entries = 8192;

  /// A bit for each byte. A pinned byte is in the cells too.
  struct line {
    u64 read = 0;
    u64 written = 0;
    u64 in_cells = 0;
    u64 pinned = 0;
    bool is_used = false;
  };

  enum class spread : u8 { same, consecutive, scattered };

  struct entry {
    record what;
    lane_mask keeps_value;
    /// The first lane's offset, or if they are scattered, where `scattered_` has each lane's.
    u32 place;
    u8 bytes;
    spread how;
  };

  /// Calls `visit(line, the range's bits in it)` until it returns false.
  template <class Visit>
  bool all_lines(u32 offset, u32 bytes, Visit visit) {
    if (lines_.empty()) lines_.resize(line_count_);
    for (const u32 end = offset + bytes; offset < end;) {
      const u32 number = offset / line_bytes, stop = std::min(end, (number + 1) * line_bytes);
      line& each = lines_[number];
      if (!std::exchange(each.is_used, true)) used_lines_.push_back(number);
      if (!visit(each, ~u64{0} >> (line_bytes - (stop - offset)) << offset % line_bytes)) return false;
      offset = stop;
    }
    return true;
  }

  bool mark(u32 offset, u32 bytes, bool writes);

  template <class Enter>
  void empty_into_cells(Enter enter) {
    for (const auto& [what, keeps_value, place, bytes, how] : entries_) {
      if (how == spread::same) {
        enter(what, keeps_value, place, bytes);
        continue;
      }
      u32 rank = 0;
      for (lane_mask left = what.lanes; left != 0; left &= left - 1, ++rank)
        enter(what.only(left & -left), keeps_value,
              how == spread::scattered ? scattered_[place + rank] : place + rank * bytes, bytes);
    }
    entries_.clear();
    scattered_.clear();
    for (const u32 number : used_lines_) {
      line& each = lines_[number];
      each.in_cells |= std::exchange(each.read, 0) | std::exchange(each.written, 0);
    }
  }

  std::size_t line_count_;
  /// Empty until the first access.
  std::vector<line> lines_;
  /// Those whose `is_used` is set. All others have only free and pinned bytes.
  std::vector<u32> used_lines_;
  std::vector<entry> entries_;
  std::vector<u32> scattered_;
};

}  // namespace checker::analysis
