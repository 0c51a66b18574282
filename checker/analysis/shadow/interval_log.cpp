#include "analysis/shadow/interval_log.hpp"

namespace checker::analysis {

bool interval_log::mark(u32 offset, u32 bytes, bool writes) {
  return all_lines(offset, bytes, [&](line& each, u64 bits) {
    if (((each.written | each.in_cells | each.pinned | (writes ? each.read : 0)) & bits) != 0) return false;
    (writes ? each.written : each.read) |= bits;
    return true;
  });
}

// A failure may leave some bytes marked with no entry. They are the caller's own, so `give_to_cells` then clears the marks.
bool interval_log::add(const warp_access& access) {
  const record& what = access.what;
  const machine::per_lane<u64>& addresses = access.addresses;
  const bool writes = access.how.writes;
  const u32 bytes = access.bytes;
  if (entries_.size() == most_entries || bytes > line_bytes) return false;
  if (const machine::byte_range range = access.range; range.bytes != 0) {
    const bool is_same = range.bytes == bytes;
    const u32 offset = machine::shared_offset_of(range.address);
    if ((is_same && writes) || !mark(offset, static_cast<u32>(range.bytes), writes)) return false;
    entries_.push_back({what, access.keeps_value, offset, static_cast<u8>(bytes),
                        is_same ? spread::same : spread::consecutive});
    return true;
  }
  const std::size_t first = scattered_.size();
  for (lane_mask left = what.lanes; left != 0; left &= left - 1) {
    const u64 address = addresses[machine::first_lane(left)];
    // A generic address may be in another space for some lanes.
    if (!machine::window::contains(machine::window::shared, address) ||
        !mark(machine::shared_offset_of(address), bytes, writes)) {
      scattered_.resize(first);
      return false;
    }
    scattered_.push_back(machine::shared_offset_of(address));
  }
  entries_.push_back(
      {what, access.keeps_value, static_cast<u32>(first), static_cast<u8>(bytes), spread::scattered});
  return true;
}

}  // namespace checker::analysis
