#pragma once

#include <cstdint>
#include <map>
#include <memory_resource>

namespace checker::host {

inline constexpr std::uint64_t page_bytes = 4096;

struct byte_span {
  std::uint64_t address = 0;
  std::uint64_t bytes = 0;

  std::uint64_t end() const { return address + bytes; }
  bool empty() const { return bytes == 0; }
  bool contains(std::uint64_t other) const { return other - address < bytes; }
};

/// Empty if `end` does not come after `first`.
constexpr byte_span between(std::uint64_t first, std::uint64_t end) {
  return {first, end > first ? end - first : 0};
}

inline constexpr byte_span all_memory{0, std::uint64_t{1} << 63};

/// The aligned block of that size which holds the address.
constexpr byte_span block_of(std::uint64_t address, std::uint64_t bytes) {
  return {address / bytes * bytes, bytes};
}
constexpr byte_span page_of(std::uint64_t address) { return block_of(address, page_bytes); }

byte_span intersection(byte_span a, byte_span b);
/// The pages that hold any of the bytes, and the pages that hold nothing else.
byte_span pages_around(byte_span bytes);
byte_span pages_within(byte_span bytes);

/// A set of addresses, kept as spans that do not touch.
class span_set {
 public:
  explicit span_set(std::pmr::memory_resource* memory) : ends_(memory) {}

  void add(byte_span added);
  void remove(byte_span removed);

  /// The set's first run of addresses inside `range`. It is empty if there is none.
  byte_span first_in(byte_span range) const;
  bool overlaps(byte_span range) const { return !first_in(range).empty(); }
  bool contains(std::uint64_t address) const { return overlaps({address, 1}); }

  /// From its first address to its last.
  byte_span hull() const;
  std::size_t spans() const { return ends_.size(); }
  std::uint64_t bytes() const { return bytes_; }

 private:
  /// By where each span begins.
  std::pmr::map<std::uint64_t, std::uint64_t> ends_;
  std::uint64_t bytes_ = 0;
};

}  // namespace checker::host
