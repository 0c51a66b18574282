// The shadow of global memory, in parts that different threads may use at once. It is kept by physical address.
#pragma once

#include <optional>

#include "analysis/shadow/arena.hpp"
#include "analysis/shadow/current_access.hpp"
#include "analysis/shadow/shadow.hpp"

namespace checker::analysis {

class global_shadow {
 public:
  struct alignas(64) part {
    arena memory;
    std::optional<shadow_memory> pages;
  };
  using parts = std::array<part, machine::part_count>;

  global_shadow(parts& kept, const machine::address_space& memory, shadow_memory::read_adder add_read)
      : parts_(kept), memory_(memory), add_read_(std::move(add_read)) {}

  static std::size_t part_of(u64 physical) { return machine::part_of(physical / shadow_memory::page_bytes); }

  /// Calls `visit(address, bytes)` for each page's share of a range.
  template <class Visit>
  static void for_each_page(u64 address, u64 bytes, Visit visit) {
    for (const u64 end = address + bytes; address < end;) {
      const u64 stop = std::min(end, machine::round_up(address + 1, shadow_memory::page_bytes));
      visit(address, stop - address);
      address = stop;
    }
  }

  /// Calls `visit(run)` for each page's share of a whole warp's accesses, of which each follows the one before.
  template <class Visit>
  static void for_each_run(const current_access& now, u64 address, u32 bytes, Visit visit) {
    for_each_page(address, u64{bytes} * machine::warp_size, [&](u64 start, u64 count) {
      const int shift = std::countr_zero(bytes);
      const auto lanes = static_cast<lane_mask>(machine::low_bits(static_cast<int>(count >> shift))
                                                << ((start - address) >> shift));
      visit(access_run{now.what.only(lanes), start, bytes, bytes, now.keeps_value});
    });
  }

  /// It holds the address's page, and not those next to it. It is good until the next call for another page.
  shadow_memory& at(u64 address) {
    const u64 physical = memory_.physical_of(address);
    part& found = parts_[part_of(physical)];
    shadow_memory& pages = found.pages ? *found.pages : found.pages.emplace(&found.memory);
    pages.aim(physical - address, add_read_);
    return pages;
  }

  bool has_page(u64 address) { return at(address).has_page(address); }

  void forget(machine::worker_pool& workers) {
    std::vector<part*> used;
    for (part& each : parts_) {
      if (each.pages) used.push_back(&each);
    }
    machine::worker_pool::estimate unknown;
    workers.for_each(used.size(), unknown, [&](std::size_t i) {
      used[i]->pages.reset();
      used[i]->memory.reset();
    });
  }

 private:
  parts& parts_;
  const machine::address_space& memory_;
  shadow_memory::read_adder add_read_;
};

}  // namespace checker::analysis
