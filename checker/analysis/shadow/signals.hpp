// What strong writes leave at a location for the strong reads that see them.
#pragma once

#include <map>
#include <optional>

#include "analysis/order/threads.hpp"

namespace checker::analysis {

/// The last store to a location, and the read-modify-writes since.
class signal {
 public:
  /// A strong write by one lane.
  void write(warp_threads& w, u64 address, const record& what, machine::ordering how, bool modifies,
             const history& past);

  /// A strong read by one lane.
  void read(warp_threads& w, int lane, machine::ordering how) const;

  /// Whether a reader in that task can learn of any other here.
  bool is_foreign_to(const task& reader) const {
    return has_many_sources_ || (source_ != nullptr && source_ != &reader);
  }
  const view& released_to_system() const { return to_system_; }
  clock released_to_any() const;

  /// To explain a race: the last write, and the widest scope that it released to.
  record last_write;
  std::optional<memory_scope> last_release;

  /// For volatile_rules: what a store wrote, who has looked at the last write as a flag, and who has read data since the last store.
  std::optional<u64> last_value;
  std::vector<record> observers;
  bool has_more_observers = false;
  std::vector<record> data_reads;
  /// A thread has given it back as a lock.
  bool is_lock = false;

 private:
  view& released_to(memory_scope scope, const actor& who);

  /// What is released to the threads of one block, cluster or device.
  std::map<std::pair<memory_scope, u32>, view> released_;
  view to_system_;
  std::size_t size_after_pruning_ = 0;
  /// The one task that all releases came from, if there is one.
  const task* source_ = nullptr;
  bool has_many_sources_ = false;
};

/// A value that a strong write has replaced, and that a thread may still read if it knows of no later one.
struct older_value {
  u64 bits;
  signal at_the_time;
  /// The `start_number` of the last launch that had started when it was replaced.
  u64 replaced_during;
  /// The write of the next value, and the reads that have seen that.
  std::vector<record> witnesses;
};

/// A location that has had a strong access since its last weak write.
struct strong_location : signal {
  /// These are for values/stale_values.hpp. The oldest value comes first.
  std::vector<older_value> older;
  /// The last write that went through there. If the shadow has another, the older values no longer hold.
  record last_noted;
};

}  // namespace checker::analysis
