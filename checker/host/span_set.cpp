#include "host/span_set.hpp"

#include <algorithm>

namespace checker::host {

byte_span intersection(byte_span a, byte_span b) {
  return between(std::max(a.address, b.address), std::min(a.end(), b.end()));
}

byte_span pages_around(byte_span bytes) {
  return bytes.empty() ? bytes : between(page_of(bytes.address).address, page_of(bytes.end() - 1).end());
}

byte_span pages_within(byte_span bytes) {
  return between(page_of(bytes.address + page_bytes - 1).address, page_of(bytes.end()).address);
}

void span_set::add(byte_span added) {
  if (added.empty()) return;
  remove(added);
  bytes_ += added.bytes;
  std::uint64_t end = added.end();
  if (const auto next = ends_.extract(end)) end = next.mapped();
  const auto after = ends_.upper_bound(added.address);
  if (after != ends_.begin() && std::prev(after)->second == added.address) {
    std::prev(after)->second = end;
  } else {
    ends_.emplace_hint(after, added.address, end);
  }
}

void span_set::remove(byte_span removed) {
  for (byte_span part = first_in(removed); !part.empty(); part = first_in(removed)) {
    const auto whole = std::prev(ends_.upper_bound(part.address));
    if (part.end() < whole->second) ends_.emplace(part.end(), whole->second);
    whole->second = part.address;
    if (whole->first == part.address) ends_.erase(whole);
    bytes_ -= part.bytes;
  }
}

byte_span span_set::first_in(byte_span range) const {
  auto found = ends_.upper_bound(range.address);
  if (found != ends_.begin() && std::prev(found)->second > range.address) --found;
  return found != ends_.end() ? intersection(range, between(found->first, found->second)) : byte_span{};
}

byte_span span_set::hull() const {
  return ends_.empty() ? byte_span{} : between(ends_.begin()->first, ends_.rbegin()->second);
}

}  // namespace checker::host
