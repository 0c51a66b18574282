// To the memory model every volatile access is atomic, so it never races. But what is kept in volatile memory as data, and not as a
// flag, still needs an order to be the right data.
#pragma once

#include "analysis/block_state.hpp"
#include "analysis/findings.hpp"
#include "analysis/shadow/races.hpp"

namespace checker::analysis {

class volatile_rules {
 public:
  volatile_rules(machine::world& where, const history& past, findings& out, const race_detector& races)
      : world_(where), past_(past), out_(out), races_(races) {}

  /// Before a strong load.
  /// `seen` is what the location was like when it had the value that the load gets.
  void on_load(signal& place, signal& seen, const current_access& now, u64 address);
  /// Before a strong write. `value` is known for a store.
  void on_write(const signal& place, const current_access& now, std::optional<u64> value, u64 address);

 private:
  bool is_unordered(const record& earlier, const current_access& now) const;
  /// Whether this thread comes after a look at a flag that saw the last write.
  bool follows_observer(const signal& place, const current_access& now) const;
  static bool is_behind_flag(const record& write, const current_access& now);
  void report(const record& earlier, const current_access& now, u64 address);

  machine::world& world_;
  const history& past_;
  findings& out_;
  const race_detector& races_;
};

}  // namespace checker::analysis
