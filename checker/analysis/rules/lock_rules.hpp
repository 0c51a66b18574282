// A lock orders its holders as they came in this run, but another run may have them the other way round. So an order that is owed
// only to a lock counts between accesses that both hold it, and for all else only once a holder has read what an earlier one wrote, or
// has written what it read.
//
// A lock is a word that a thread changes by a cas or an exch on whose result it decides, and later gives its old value again.
#pragma once

#include "analysis/block_state.hpp"
#include "analysis/findings.hpp"
#include "analysis/shadow/races.hpp"

namespace checker::analysis {

/// What one lane's strong write does to its word, as far as is known.
struct word_change {
  u64 before = 0;
  std::optional<u64> after;
  bool is_exchange = false;
};

class lock_rules {
 public:
  lock_rules(machine::world& where, const history& past, findings& out, const race_detector& races)
      : world_(where), past_(past), out_(out), races_(races) {}

  /// Before the lane learns from the place.
  static void on_read(const machine::warp& w, const record& what, machine::ordering how, const signal& place,
                      u64 address);
  /// Returns whether it gives a lock back.
  bool on_write(const machine::warp& w, const current_access& now, machine::ordering how,
                const word_change& change, u64 address);
  static void on_fence(const machine::warp& w, machine::ordering how);
  static void on_barrier(const machine::warp& w);

  /// For a block that has been handed a lock, before the cell takes in the access.
  void check(block_state& b, const cell& c, const current_access& now, u64 address);

 private:
  bool is_certain(const block_state& b, const record& earlier) const;
  /// Returns whether this access depends on the earlier one.
  bool compare(block_state& b, const record& earlier, const current_access& now, u64 address);
  void expect_release(const machine::warp& w, const record& unlock, machine::ordering how,
                      const lock_state::holding& held);
  std::string place_of(const block_state& b, u64 address) const;

  machine::world& world_;
  const history& past_;
  findings& out_;
  const race_detector& races_;
};

}  // namespace checker::analysis
