// The stores to global memory of a cluster that runs ahead. It sees them at once, and the others after the commit.
#pragma once

#include <cstddef>
#include <memory>
#include <optional>
#include <vector>

#include "machine/memory/parted_list.hpp"

namespace checker::machine {

/// All pointers are the host's view of global memory.
class store_buffer {
 public:
  /// These change each lane's pointer to where its aligned access is to go.
  void redirect_loads(lane_mask lanes, per_lane<std::byte*>& bytes);
  void redirect_stores(lane_mask lanes, int size, per_lane<std::byte*>& bytes);

  /// For ranges of any size.
  void read(std::byte* to, const std::byte* global, u64 size);
  void write(std::byte* global, const std::byte* from, u64 size);

  /// The last value that it holds for a byte, if that has been written. Any thread may ask once the cluster has stopped.
  std::optional<std::byte> written_to(const std::byte* global) const;

  /// It is time for a commit, which bounds this buffer and what an observer keeps of the accesses.
  bool is_full() const { return lines_.size() >= most_lines || accesses_ >= most_accesses; }

  const part_set& parts() const { return lines_.parts(); }
  void commit(std::size_t part) const;
  void clear();

 private:
  static constexpr u64 line_bytes = 256;
  static constexpr u32 most_lines = 1024;
  static constexpr u64 most_accesses = 1 << 16;

  /// A copy of aligned bytes, which never reach into another page of the host's.
  struct line {
    std::array<std::byte, line_bytes> bytes;
    /// A bit for each byte. Only these go back, since their neighbours may be another cluster's.
    std::array<u64, line_bytes / 64> written;
    std::byte* home;
  };

  static u64 offset_in_line(const std::byte* global) { return std::bit_cast<u64>(global) % line_bytes; }
  std::size_t slot_for(const std::byte* home) const;
  line* find(const std::byte* home) const;
  line& find_or_add(std::byte* home);

  parted_list<line*> lines_;
  /// Open addressing, and at most half full.
  std::vector<line*> table_ = std::vector<line*>(256);
  /// Its first `lines_.size()` are in use.
  std::vector<std::unique_ptr<line>> storage_;
  /// Most loads are of other arrays than the stores.
  u64 lowest_home_ = ~u64{0};
  u64 highest_home_ = 0;
  u64 accesses_ = 0;
};

}  // namespace checker::machine
