// The accesses to global memory of a cluster that runs ahead, kept to be checked after the batch.
#pragma once

#include "analysis/block_state.hpp"
#include "analysis/shadow/global_shadow.hpp"
#include "analysis/shadow/races.hpp"

namespace checker::analysis {

class journal {
 public:
  void begin(const cluster_state& of, const machine::address_space& memory);

  /// Whose the accesses that follow are, and what they know.
  void set_thread_state(const current_access& now);
  /// The range is in one page.
  void add(const current_access& now, u64 address, u32 bytes) {
    if (!extends_last(now.what, address, bytes)) add_run(now, address, bytes);
  }
  /// The same for each lane of a whole warp, where each lane's bytes follow those of the lane before.
  void add_consecutive(const current_access& now, u64 address, u32 bytes);

  const machine::part_set& parts() const { return runs_.parts(); }

  /// Calls `visit(accesses, its place in the journal, the access as its lanes saw it)`.
  template <class Visit>
  void for_each_in(std::size_t part, const history& past, Visit visit) const {
    runs_.for_each_in(part, [&](const run& each, u32 place) {
      const thread_state& from = thread_states_[each.thread_state];
      visit(each.accesses, place,
            current_access{each.accesses.what, past.traits_of(each.accesses.what), *from.who, from.known,
                           &from.own, cluster_->block_of(*from.who), memory_space::global,
                           each.accesses.keeps_value});
    });
  }

 private:
  struct run {
    access_run accesses;
    u32 thread_state;
  };

  struct thread_state {
    const actor* who;
    view known;
    own_knowledge own;
  };

  void append(const access_run& accesses);
  void add_run(const current_access& now, u64 address, u32 bytes);

  bool extends_last(const record& what, u64 address, u32 bytes) {
    if (!may_extend_ || !std::has_single_bit(what.lanes)) return false;
    access_run& last = runs_.back().accesses;
    const u64 stride = address - last_address_;
    if (what.lanes <= last.what.lanes || bytes != last.bytes || address <= last_address_ ||
        (address ^ last_address_) >= shadow_memory::page_bytes || (last.stride != 0 && stride != last.stride))
      return false;
    last.what.lanes |= what.lanes;
    last.stride = static_cast<u32>(stride);
    last_address_ = address;
    return true;
  }

  const cluster_state* cluster_ = nullptr;
  const machine::address_space* memory_ = nullptr;
  std::vector<thread_state> thread_states_;
  machine::parted_list<run> runs_;
  /// The last run is of the same instruction, and has a lane for each of its accesses.
  bool may_extend_ = false;
  u64 last_address_ = 0;
};

}  // namespace checker::analysis
