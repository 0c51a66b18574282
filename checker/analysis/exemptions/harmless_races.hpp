// The races that this run's values show to be harmless. They are reported as notes.
//
// A store that writes what its bytes hold already can harm nobody, unless another order would have put it before the write of that value. It
// would then meet the accesses that came earlier still. The shadow has dropped those, so the last write of each cell carries two audiences:
//
// - `knows_older`: these threads know of every access that came before the value changed. Their stores of the same value are harmless.
// - `knows_value`: these threads know of some write of the present value. Their reads give that value in any order.
//
// Each verdict may assume that the cell has had no harmful race so far, since that would have been reported.
//
// The other harmless race is the plain load that gives a loop of compare-and-swap its first guess. A wrong guess only costs one more round.
#pragma once

#include "analysis/shadow/current_access.hpp"
#include "machine/memory/memory.hpp"
#include "machine/memory/store_buffer.hpp"

namespace checker::analysis {

enum class excuse : u8 { none, same_value, guess };

/// What the clusters of a batch have stored, up to the one whose access is being checked, which is the last.
struct batch_stores {
  machine::address_space& memory;
  std::span<const machine::store_buffer* const> buffers;
  /// The size of each lane's access.
  u32 access_bytes;
};

class harmless_races {
 public:
  explicit harmless_races(const history& past) : past_(past) {}

  /// Whether the access is a plain store of the value that `last_write`, which may be empty, has left at the address.
  bool keeps_value(const current_access& now, const record& last_write, u64 address) const {
    return (now.batch != nullptr && last_write && last_write.actor != now.what.actor
                ? keeps_value_in_batch(now, last_write, address)
                : (now.keeps_value & now.what.lanes) != 0) &&
           !past_.traits_of(last_write).strong;
  }

  /// The threads that are sure to know of an earlier access, which may be empty, as seen from this one.
  audience audience_of(const record& earlier, const current_access& now) const {
    return earlier ? audience_of_record(earlier, now) : audience::everyone;
  }

  /// What a cell keeps of a write that changes its value. `displaced` is the audience of all that the cell drops for it.
  static record after_change(const current_access& now, audience displaced) {
    record kept = now.what;
    kept.knows_older = displaced;
    return kept;
  }
  /// The same for a store that keeps the value.
  record after_no_change(const current_access& now, const record& last_write) const;

  /// For a read: whether the last write shows that it gets the present value in any order.
  bool knows_value(const current_access& now, const record& last_write) const;

  /// For two unordered accesses. `is_same_value` says that the later one keeps the value, or as a read is sure to get it.
  excuse excuse_for(const record& earlier, const current_access& now, const record& last_write,
                    bool is_same_value) const;

 private:
  bool keeps_value_in_batch(const current_access& now, const record& last_write, u64 address) const;
  audience audience_of_record(const record& earlier, const current_access& now) const;
  bool is_among(audience some, const record& seen_from, const current_access& now) const;

  const history& past_;
};

}  // namespace checker::analysis
