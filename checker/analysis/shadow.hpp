// The accesses that each byte of memory remembers. A page's cells are as wide as all its accesses allow.
#pragma once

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

class shadow_memory {
 public:
  static constexpr u64 page_bytes = 1024;

  explicit shadow_memory(std::pmr::memory_resource* memory = std::pmr::new_delete_resource())
      : pages_(memory) {}

  struct page {
    explicit page(std::pmr::memory_resource* memory) : cells(1, memory) {}

    int cell_shift = std::countr_zero(page_bytes);
    std::pmr::vector<cell> cells;
    /// By address.
    std::unique_ptr<std::map<u64, signal>> signals;
  };

  /// Calls `visit(cell, its address)` for cells that cover the range exactly. A write ends the signals in it.
  template <class Visit>
  [[gnu::always_inline]] void for_each_cell(u64 address, u64 bytes, bool ends_signals, Visit visit) {
    for (const u64 end = address + bytes; address < end;) {
      const u64 stop = std::min(end, (address / page_bytes + 1) * page_bytes);
      page& p = page_of(address);
      if (const int needed = std::countr_zero(address | stop); needed < p.cell_shift) split(p, needed);
      if (ends_signals && p.signals)
        p.signals->erase(p.signals->lower_bound(address), p.signals->lower_bound(stop));
      for (const u64 step = u64{1} << p.cell_shift; address < stop; address += step)
        visit(p.cells[address % page_bytes >> p.cell_shift], address);
    }
  }

  template <class Visit>
  void for_each_used_cell(Visit visit) const {
    for (const auto& [number, p] : pages_) {
      for (u64 i = 0; i < p.cells.size(); ++i) {
        if (!p.cells[i].is_empty()) visit(p.cells[i], number * page_bytes + (i << p.cell_shift));
      }
    }
  }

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
  page& page_of(u64 address) {
    if (address / page_bytes != last_number_) {
      last_number_ = address / page_bytes;
      last_page_ = &pages_.try_emplace(last_number_, pages_.get_allocator().resource()).first->second;
    }
    return *last_page_;
  }

  static void split(page& p, int cell_shift) {
    std::pmr::vector<cell> finer(page_bytes >> cell_shift, p.cells.get_allocator());
    const bool is_fresh = p.cells.size() == 1 && p.cells[0].is_empty();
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
