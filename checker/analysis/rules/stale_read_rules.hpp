// Atomic accesses never race, but an atomic read may still miss an atomic write. That matters where a flag or a ticket is taken to mean that the
// write has been made, as when the last block of a launch reads a sum that all blocks have added to.
#pragma once

#include "analysis/block_state.hpp"
#include "analysis/findings.hpp"
#include "analysis/shadow/races.hpp"

namespace checker::analysis {

class stale_read_rules {
 public:
  stale_read_rules(machine::world& where, const history& past, findings& out, const race_detector& races)
      : world_(where), past_(past), out_(out), races_(races) {}

  /// For a strong read whose value is data, before the shadow remembers it.
  void check(shadow_memory& memory, const current_access& now, u64 address);

 private:
  /// Whether it is a strong read whose value steers the program. A relaxed load that only gives data does not.
  bool is_looked_at(const record& read) const {
    const traits& how = past_.traits_of(read);
    return how.observes && how.use != machine::value_use::data && !how.gives_data;
  }
  record find_missed_write(const cell& c, const current_access& now) const;
  /// A thread that has watched this very place knows from its value what has come.
  bool follows_a_look(const cell& c, const current_access& now) const;
  bool announces(const flag_read& flag, const record& write, const current_access& now) const;

  machine::world& world_;
  const history& past_;
  findings& out_;
  const race_detector& races_;
};

}  // namespace checker::analysis
