// The accesses that each byte of memory remembers. A page's cells are as wide as all its accesses allow.
#pragma once

#include <algorithm>
#include <memory>
#include <memory_resource>
#include <unordered_map>

#include "analysis/signals.hpp"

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

struct crowd {
  std::vector<access_group> groups;
  u32 next_sequence = 0;
  u32 last_write = 0;
  /// The last write that was no read-modify-write.
  u32 last_store = 0;
};

/// Usually one write and one read after it. Any more, and they are all in `others`.
struct cell {
  record write;
  record read;
  std::unique_ptr<crowd> others;

  bool is_empty() const { return !write && !read && !others; }
  cell copy() const { return {write, read, others ? std::make_unique<crowd>(*others) : nullptr}; }
};

/// Accesses of one instruction to one page, which are of the same size and do not overlap.
struct access_run {
  record what;
  u64 address;
  u32 bytes;
  /// From each lane's address to the next lane's. 0 if the lanes made one access together.
  u32 stride;

  u64 end() const { return address + u64{stride} * (std::popcount(what.lanes) - 1) + bytes; }

  /// Calls `visit(lanes, address)` for each access.
  template <class Visit>
  [[gnu::always_inline]] void for_each(Visit visit) const {
    u64 at = address;
    for (lane_mask rest = what.lanes; rest != 0; at += stride) {
      const lane_mask lanes = stride == 0 ? rest : rest & -rest;
      visit(lanes, at);
      rest &= ~lanes;
    }
  }
};

class shadow_memory {
 public:
  static constexpr u64 page_bytes = 1024;

  explicit shadow_memory(std::pmr::memory_resource* memory = std::pmr::new_delete_resource())
      : pages_(memory) {}

  struct first_run {
    access_run accesses;
    bool writes;
  };

  struct page {
    explicit page(std::pmr::memory_resource* memory) : cells(1, memory), first_runs(memory) {}

    bool has_unused_cells() const { return cells.size() == 1 && cells[0].is_empty(); }

    int cell_shift = std::countr_zero(page_bytes);
    std::pmr::vector<cell> cells;
    /// Not yet entered in the cells. Most pages are touched only once, and then never need any.
    std::pmr::vector<first_run> first_runs;
    /// By address.
    std::unique_ptr<std::map<u64, signal>> signals;
  };

  /// Calls `visit(cell, its address)` for cells that cover the range exactly. A write ends the signals in it.
  template <class Visit>
  [[gnu::always_inline]] void for_each_cell(u64 address, u64 bytes, bool ends_signals, Visit visit) {
    for (const u64 end = address + bytes; address < end;) {
      const u64 stop = std::min(end, (address / page_bytes + 1) * page_bytes);
      page& p = page_of(address);
      if (!p.first_runs.empty()) [[unlikely]]
        enter_first_runs(p);
      if (ends_signals && p.signals)
        p.signals->erase(p.signals->lower_bound(address), p.signals->lower_bound(stop));
      for_each_cell_in(p, address, stop, visit);
      address = stop;
    }
  }

  /// Remembers accesses that meet no others, and so need no check. Returns false if they may need one.
  bool add_if_first(const access_run& accesses, bool writes) {
    page& p = page_of(accesses.address);
    if (!p.has_unused_cells() || p.signals || p.first_runs.size() == most_first_runs) return false;
    const auto overlaps = [&, end = accesses.end()](const first_run& each) {
      return each.accesses.address < end && accesses.address < each.accesses.end();
    };
    if (std::ranges::any_of(p.first_runs, overlaps)) return false;
    if (p.first_runs.empty()) p.first_runs.reserve(2);
    p.first_runs.push_back({accesses, writes});
    return true;
  }

  template <class Visit>
  void for_each_used_cell(Visit visit) {
    for (auto& [number, p] : pages_) {
      enter_first_runs(p);
      for (u64 i = 0; i < p.cells.size(); ++i) {
        if (!p.cells[i].is_empty()) visit(p.cells[i], number * page_bytes + (i << p.cell_shift));
      }
    }
  }

  bool has_page(u64 address) const { return pages_.contains(address / page_bytes); }

  /// Null if no strong write has come since the last weak one.
  signal* find_signal(u64 address) {
    const auto& signals = page_of(address).signals;
    if (!signals) return nullptr;
    const auto found = signals->find(address);
    return found != signals->end() ? &found->second : nullptr;
  }

  signal& signal_at(u64 address) {
    auto& signals = page_of(address).signals;
    if (!signals) signals = std::make_unique<std::map<u64, signal>>();
    return (*signals)[address];
  }

 private:
  /// Enough for warps that read two bytes a lane.
  static constexpr std::size_t most_first_runs = 16;

  template <class Visit>
  [[gnu::always_inline]] static void for_each_cell_in(page& p, u64 address, u64 stop, Visit visit) {
    if (const int needed = std::countr_zero(address | stop); needed < p.cell_shift) split(p, needed);
    for (const u64 step = u64{1} << p.cell_shift; address < stop; address += step)
      visit(p.cells[address % page_bytes >> p.cell_shift], address);
  }

  [[gnu::noinline]] static void enter_first_runs(page& p) {
    for (const first_run& run : p.first_runs) {
      run.accesses.for_each([&](lane_mask lanes, u64 address) {
        for_each_cell_in(p, address, address + run.accesses.bytes, [&](cell& c, u64) {
          (run.writes ? c.write : c.read) = run.accesses.what.only(lanes);
        });
      });
    }
    p.first_runs.clear();
  }

  page& page_of(u64 address) {
    if (address / page_bytes != last_number_) {
      last_number_ = address / page_bytes;
      last_page_ = &pages_.try_emplace(last_number_, pages_.get_allocator().resource()).first->second;
    }
    return *last_page_;
  }

  static void split(page& p, int cell_shift) {
    std::pmr::vector<cell> finer(page_bytes >> cell_shift, p.cells.get_allocator());
    const bool is_fresh = p.has_unused_cells();
    for (std::size_t i = 0; !is_fresh && i < finer.size(); ++i) {
      if (const cell& old = p.cells[i >> (p.cell_shift - cell_shift)]; !old.is_empty()) finer[i] = old.copy();
    }
    p.cells = std::move(finer);
    p.cell_shift = cell_shift;
  }

  std::pmr::unordered_map<u64, page> pages_;
  u64 last_number_ = ~u64{0};
  page* last_page_ = nullptr;
};

}  // namespace checker::analysis
