// One block's tensor memory, and which of its columns are allocated. Misuse throws `fault`.
//
// Blocks that share an SM also share its 512 columns. Here each block has them all, so a block never waits for another's.
#pragma once

#include <map>
#include <string>
#include <vector>

#include "machine/memory/addressing.hpp"
#include "machine/tensor/tensor_events.hpp"

namespace checker::machine {

struct tensor_address {
  explicit tensor_address(u64 bits) : lane(bits >> 16 & 0xffff), column(bits & 0xffff) {}
  int lane;
  int column;
};

class tensor_memory {
 public:
  struct request {
    warp* by;
    bool frees;
    bool is_for_pair;
    u32 columns;
    /// The tensor address to free, or the generic address at which to leave the new one.
    u64 address;
  };

  explicit tensor_memory(block& owner);

  u32* words() { return words_.data(); }

  /// For a whole warp that waits at `tcgen05.alloc` or `dealloc`. It goes on once there is room, and its pair has asked too.
  void ask(const request& what);
  /// `operand` names what lies there, such as "the accumulator".
  void expect_allocated(const warp& w, int lane, const tensor_region& region, std::string_view operand) const;
  /// When the block's last thread exits.
  void on_exit(const warp& w, int lane) const;

  /// What a waiting warp lacks, for a report.
  std::string describe_wait(const warp& w) const;

 private:
  struct held_columns {
    int count;
    report::site allocated_at;
  };

  bool is_allocated(int column, int count) const;
  std::optional<int> find_room(int count) const;
  std::string describe_allocations() const;
  void expect_allocation_at(const request& what) const;
  /// Returns false if no request can be granted yet.
  bool grant_one();
  void grant(std::size_t place, int column);
  void release(int column, int count);

  block& block_;
  std::vector<u32> words_;
  /// By first column.
  std::map<int, held_columns> held_;
  std::vector<request> waiting_;
};

tensor_memory& tensor_memory_of(block& b);

/// The blocks that an instruction works on, the even one first. Throws `fault` if a pair lacks its other block.
std::vector<block*> blocks_of_group(warp& w, int lane, bool is_pair);

[[noreturn]] void misuse_tensor_memory(const warp& w, int lane, std::string summary, std::string remedy);

}  // namespace checker::machine
