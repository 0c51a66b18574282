// Where an access enters the analysis. It is described, an exemption may put it off, and it then goes on to `locations`, if it is strong by way
// of `strong_accesses`. No later step calls an earlier one.
#pragma once

#include "analysis/access/strong_accesses.hpp"
#include "analysis/exemptions/unchecked_loads.hpp"

namespace checker::analysis {

class access_path {
 public:
  access_path(machine::world& where, history& past, findings& out, locations& places,
              const stale_values& stale, bool volatile_is_plain)
      : past_(past),
        places_(places),
        strong_(where, past, out, places, stale),
        volatile_is_plain_(volatile_is_plain) {}

  void on_access(machine::warp& w, lane_mask lanes, const machine::memory_access& what,
                 const machine::per_lane<u64>& addresses, machine::per_lane<std::byte*>* contents);

  /// Any range, by lanes that all name the same one. `as` stands in for their own actor and time.
  void on_range(const machine::warp& w, lane_mask lanes, const traits& how, u64 address, u64 bytes,
                const record* as = nullptr);

  /// The same for an access that knows what is given, and not what its lanes do.
  void on_range_knowing(const machine::warp& w, const record& what, const traits& how, const view& known,
                        u64 address, u64 bytes);

 private:
  u32 site_of(const machine::warp& w, int lane, const machine::instruction& at,
              const machine::memory_access& what);

  history& past_;
  locations& places_;
  strong_accesses strong_;
  bool volatile_is_plain_;
};

}  // namespace checker::analysis
