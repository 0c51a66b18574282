// The control flow and the data flow of one decoded function. Every question about what becomes of a value is put to this.
#pragma once

#include <functional>
#include <optional>
#include <set>
#include <span>

#include "machine/code/program.hpp"

namespace checker::machine {

/// What a value does at an instruction that reads it.
enum class value_fate { passes_on, ends, is_rejected };

/// A forward slice. It ignores the order of the instructions, so it holds all that a value may reach, and perhaps more.
struct forward_slice {
  /// The registers that may hold the value, or one computed from it.
  std::set<u32> names;
  /// The instructions that pass it on, and those at which it ends.
  std::set<u32> steps;
  std::set<u32> ends;
  /// False if the search gave up, as in a long unrolled sum. Then nothing is known of where else the value goes.
  bool is_whole = true;
};

/// Instructions are numbered from the function's start.
class flow_graph {
 public:
  explicit flow_graph(std::span<const instruction> function);

  const std::span<const instruction> code;

  struct loop {
    u32 first;
    u32 last;
  };
  /// One for each branch backwards.
  std::vector<loop> loops;

  /// A basic block is entered only at its start, and branches only at its end. The first has the number 0.
  u32 block_of(u32 at) const { return blocks_[at]; }
  std::size_t block_count() const { return predecessors_.size(); }
  std::span<const u32> predecessors_of(u32 block) const { return predecessors_[block]; }

  /// Follows the results of the sources. It gives nothing if they reach an instruction that is rejected.
  std::optional<forward_slice> follow(std::span<const u32> sources,
                                      const std::function<value_fate(u32 reader)>& fate_at,
                                      std::size_t most_names = usual_limit) const;
  /// The same where no instruction is rejected.
  forward_slice follow_all(std::span<const u32> sources, const std::function<bool(u32 reader)>& passes_on,
                           std::size_t most_names = usual_limit) const;

 private:
  /// It bounds the time for a long unrolled sum.
  static constexpr std::size_t usual_limit = 512;

  void find_blocks();

  /// Each name with an instruction that reads it, sorted.
  std::vector<std::pair<u32, u32>> reads_;
  /// For each instruction, and for the function's end.
  std::vector<u32> blocks_;
  std::vector<std::vector<u32>> predecessors_;
};

}  // namespace checker::machine
