// Atomic and volatile accesses. They are taken a lane and an element at a time, since each can teach its thread of others' accesses.
#pragma once

#include "analysis/access/locations.hpp"
#include "analysis/rules/stale_read_rules.hpp"
#include "analysis/rules/volatile_rules.hpp"
#include "analysis/values/stale_values.hpp"

namespace checker::analysis {

class strong_accesses {
 public:
  strong_accesses(machine::world& where, history& past, findings& out, locations& places,
                  const stale_values& stale)
      : world_(where),
        past_(past),
        places_(places),
        stale_(stale),
        volatiles_(where, past, out, places.races()),
        stale_reads_(where, past, out, places.races()) {}

  /// `contents`, if not null, has where each lane's bytes are.
  void check(machine::warp& w, const warp_access& access, const machine::memory_access& made,
             machine::per_lane<std::byte*>* contents);

 private:
  /// One lane's access to one element.
  struct element {
    record what;
    const traits& how;
    machine::ordering ordering;
    u64 address;
    word_change change = {};
    /// What it overwrites, unless a lane before it has done that.
    std::optional<u64> replaced = {};
    /// See stale_values::draw.
    u64 choice = 0;
  };

  /// These return the older value that the access meets in place of memory's, if there is one.
  std::optional<u64> check_load(const machine::warp& w, const element& access);
  std::optional<u64> check_write(const machine::warp& w, const element& access);
  void observe(const machine::warp& w, const record& what, machine::ordering how, const signal* found,
               u64 address);
  void publish(const machine::warp& w, const element& access, const current_access& now, signal& flag);
  bool host_can_see(u64 address) const;

  machine::world& world_;
  history& past_;
  locations& places_;
  const stale_values& stale_;
  volatile_rules volatiles_;
  stale_read_rules stale_reads_;
};

}  // namespace checker::analysis
