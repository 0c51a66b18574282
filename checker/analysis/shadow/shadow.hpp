// The accesses that each byte of memory remembers. A page's cells are as wide as all its accesses allow.
#pragma once

#include <algorithm>
#include <functional>
#include <memory>
#include <optional>
#include <unordered_map>

#include "analysis/shadow/cell_table.hpp"
#include "analysis/shadow/signals.hpp"

namespace checker::analysis {

/// Accesses of one instruction to one page, which are of the same size and do not overlap.
struct access_run {
  record what;
  u64 address;
  u32 bytes;
  /// From each lane's address to the next lane's. 0 if the lanes made one access together.
  u32 stride;
  /// The lanes that store what their bytes hold already. The audiences of `what` are theirs, and the others have only its `knows_older`.
  lane_mask keeps_value = 0;

  u64 end() const { return address + u64{stride} * (std::popcount(what.lanes) - 1) + bytes; }

  bool has_gaps() const { return stride > bytes; }
  bool has_bytes_of(const access_run& other) const {
    return address == other.address && bytes == other.bytes && stride == other.stride && end() == other.end();
  }
  /// For two of one block: each thread is where it was, and there alone.
  bool repeats(const access_run& earlier) const {
    return what.warp == earlier.what.warp && what.lanes == earlier.what.lanes && address == earlier.address &&
           bytes == earlier.bytes && stride == earlier.stride &&
           (stride != 0 || std::has_single_bit(what.lanes));
  }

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
  static constexpr int page_shift = 10;
  static constexpr u64 page_bytes = 1 << page_shift;

  /// For shared memory, which is small and used all over.
  shadow_memory() : block_shift_(page_shift), pages_(page_table::allocator_type(nullptr)) {}
  explicit shadow_memory(arena* memory) : pages_(page_table::allocator_type(memory)) {}

  /// It gives a cell a read that needs no check, but may be unordered with its others.
  using read_adder = std::function<void(cell&, const record&)>;
  /// For global memory, before each use. The addresses that follow are the caller's, and lie `to_physical` before the physical ones.
  void aim(u64 to_physical, const read_adder& add_read) {
    to_physical_ = to_physical;
    add_read_ = &add_read;
  }

  /// An `access_run` in less room.
  struct kept_run {
    record what;
    u32 offset : page_shift;
    u32 bytes : page_shift + 1;
    u32 stride : page_shift;
    u32 writes : 1;
    lane_mask keeps_value;

    record write_by(lane_mask lanes) const {
      record kept = what;
      kept.lanes = lanes;
      kept.knows_value = (keeps_value & lanes) != 0 ? what.knows_value : audience::nobody;
      if (kept.knows_value > kept.knows_older) kept.knows_older = kept.knows_value;
      return kept;
    }

    access_run in_page_of(u64 address) const {
      return {what, address / page_bytes * page_bytes + offset, bytes, stride};
    }
  };

  struct page {
    explicit page(arena* memory) : runs(arena_allocator<kept_run>(memory)) {}

    /// A page has these until its first access that needs a check, and cells from then on. Most never need any.
    arena_vector<kept_run> runs;
    std::unique_ptr<cell_table> cells;
    int cell_shift = page_shift + 1;
    /// By physical address.
    std::unique_ptr<std::map<u64, strong_location>> signals;
  };

  /// Calls `visit(cell, its address)` for cells that cover the range exactly. A write ends the signals in it.
  template <class Visit>
  [[gnu::always_inline]] void for_each_cell(u64 address, u64 bytes, bool ends_signals, Visit visit) {
    for (const u64 end = address + bytes; address < end;) {
      const u64 stop = std::min(end, (address / page_bytes + 1) * page_bytes);
      page& p = page_of(address);
      if (!p.runs.empty()) [[unlikely]]
        enter_runs(p);
      if (ends_signals && p.signals)
        p.signals->erase(p.signals->lower_bound(address + to_physical_),
                         p.signals->lower_bound(stop + to_physical_));
      for_each_cell_in(p, address, stop, visit);
      address = stop;
    }
  }

  /// Remembers accesses that need no check, since they follow each run with which they conflict. Otherwise returns false.
  /// `follows(run)` gives that run's audience, or nothing if they may not follow it. `stands_in(run)` says that an equal read makes them needless.
  template <class Follows, class StandsIn>
  bool add_if_ordered(const access_run& accesses, bool writes, Follows follows, StandsIn stands_in) {
    page& p = page_of(accesses.address);
    if (p.cells || p.signals) return false;
    const u64 end = accesses.end();
    bool follows_any = false, is_needless = false;
    audience of_all = audience::everyone, of_writes = audience::everyone;
    for (const kept_run& each : p.runs) {
      const access_run earlier = each.in_page_of(accesses.address);
      if (earlier.address >= end || accesses.address >= earlier.end()) continue;
      const std::optional<audience> known_to = follows(earlier);
      if (!known_to && (writes || each.writes)) return false;
      if (!known_to) {
        is_needless = is_needless || (accesses.has_bytes_of(earlier) && stands_in(earlier));
        continue;
      }
      of_all = std::min(of_all, *known_to);
      if (each.writes) of_writes = std::min(of_writes, *known_to);
      follows_any = follows_any || writes || !each.writes;
    }
    if (is_needless) return true;
    if (follows_any && !accesses.has_gaps()) {
      std::erase_if(p.runs, [&](const kept_run& each) {
        const access_run earlier = each.in_page_of(accesses.address);
        return earlier.address >= accesses.address && earlier.end() <= end &&
               (writes || (!each.writes && follows(earlier)));
      });
    }
    const bool is_wide =
        accesses.stride != 0 && std::popcount(accesses.what.lanes) >= least_lanes_of_wide_run;
    if (p.runs.size() >= (is_wide ? most_runs_with_wide : most_runs)) return false;
    if (p.runs.empty())
      p.runs.reserve(std::clamp<u64>(page_bytes / (end - accesses.address), 2, most_runs / 4));
    record kept = accesses.what;
    kept.knows_value = of_writes;
    kept.knows_older = of_all;
    p.runs.push_back({kept, static_cast<u32>(accesses.address % page_bytes), accesses.bytes, accesses.stride,
                      writes, accesses.keeps_value});
    return true;
  }

  template <class Visit>
  void for_each_used_cell(Visit visit) {
    for (auto& [number, p] : pages_) {
      enter_runs(p);
      const u64 start = number * page_bytes;
      const int shift = p.cell_shift;
      if (p.cells) p.cells->for_each_used([&](const cell& c, u64 i) { visit(c, start + (i << shift)); });
    }
  }

  /// Calls `visit(record, physical address, bytes)` for all that it remembers.
  template <class Visit>
  void for_each_record(Visit visit) const {
    for (const auto& [number, p] : pages_) {
      const u64 start = number * page_bytes;
      for (const kept_run& each : p.runs) {
        const access_run run = each.in_page_of(start);
        if (run.has_gaps()) {
          run.for_each([&](lane_mask lanes, u64 at) { visit(each.what.only(lanes), at, run.bytes); });
        } else {
          visit(each.what, run.address, run.end() - run.address);
        }
      }
      if (!p.cells) continue;
      const int shift = p.cell_shift;
      p.cells->for_each_used([&](const cell& c, u64 i) {
        c.for_each_record([&](const record& what) { visit(what, start + (i << shift), u64{1} << shift); });
      });
    }
  }

  /// Calls `visit(record, address)` for what a page keeps as runs. Returns false if it has cells instead.
  template <class Visit>
  bool for_each_in_runs(u64 address, u64 bytes, Visit visit) {
    const page& p = page_of(address);
    for (const kept_run& each : p.runs) {
      each.in_page_of(address).for_each([&](lane_mask lanes, u64 at) {
        if (at < address + bytes && address < at + each.bytes)
          visit(each.what.only(lanes), std::max(at, address));
      });
    }
    return !p.cells;
  }

  bool has_page(u64 address) const { return pages_.contains((address + to_physical_) / page_bytes); }

  /// Null if no strong write has come since the last weak one.
  strong_location* find_signal(u64 address) {
    const auto& signals = page_of(address).signals;
    if (!signals) return nullptr;
    const auto found = signals->find(address + to_physical_);
    return found != signals->end() ? &found->second : nullptr;
  }

  strong_location& signal_at(u64 address) {
    auto& signals = page_of(address).signals;
    if (!signals) signals = std::make_unique<std::map<u64, strong_location>>();
    return (*signals)[address + to_physical_];
  }

 private:
  using page_table = std::unordered_map<u64, page, std::hash<u64>, std::equal_to<>,
                                        arena_allocator<std::pair<const u64, page>>>;

  /// Enough for warps that write two bytes a lane, and for others that then read them.
  static constexpr std::size_t most_runs = 32;
  /// Many blocks read the same tiles of a matrix. To search this many runs still takes less time than a cell for each of a wide run's lanes.
  static constexpr std::size_t most_runs_with_wide = 384;
  static constexpr int least_lanes_of_wide_run = 8;

  template <class Visit>
  [[gnu::always_inline]] void for_each_cell_in(page& p, u64 address, u64 stop, Visit visit) {
    if (const int needed = std::countr_zero(address | stop | page_bytes); needed < p.cell_shift)
      split(p, needed);
    cell_table& cells = *p.cells;
    for (const u64 step = u64{1} << p.cell_shift; address < stop; address += step)
      visit(cells[address % page_bytes >> p.cell_shift], address);
  }

  [[gnu::noinline]] void enter_runs(page& p) {
    for (const kept_run& run : p.runs) {
      run.in_page_of(0).for_each([&](lane_mask lanes, u64 address) {
        for_each_cell_in(p, address, address + run.bytes, [&](cell& c, u64) {
          if (run.writes) {
            c = {run.write_by(lanes), {}, nullptr};
          } else {
            (*add_read_)(c, run.what.only(lanes));
          }
        });
      });
    }
    p.runs.clear();
  }

  page& page_of(u64 address) {
    if (const u64 number = (address + to_physical_) / page_bytes; number != last_number_) {
      last_number_ = number;
      last_page_ = &pages_.try_emplace(last_number_, pages_.get_allocator().source).first->second;
    }
    return *last_page_;
  }

  [[gnu::noinline]] void split(page& p, int cell_shift) {
    auto finer =
        std::make_unique<cell_table>(pages_.get_allocator().source, page_shift - cell_shift, block_shift_);
    const int more = p.cell_shift - cell_shift;
    if (p.cells) {
      p.cells->for_each_used([&](const cell& old, u64 i) {
        for (u64 j = i << more; j < (i + 1) << more; ++j) (*finer)[j] = old.copy();
      });
    }
    p.cells = std::move(finer);
    p.cell_shift = cell_shift;
  }

  int block_shift_ = 4;
  /// Null for shared memory, which has no runs.
  const read_adder* add_read_ = nullptr;
  u64 to_physical_ = 0;
  page_table pages_;
  u64 last_number_ = ~u64{0};
  page* last_page_ = nullptr;
};

}  // namespace checker::analysis
