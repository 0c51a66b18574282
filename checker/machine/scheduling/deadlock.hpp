#pragma once

#include <map>
#include <string>

#include "machine/grid.hpp"

namespace checker::machine {

/// Gathers who waits where, with one site for all threads at the same instruction.
class deadlock_report {
 public:
  void add_launch(const launch& l, u64 resident_blocks, u64 unstarted_blocks);
  void add_warp(const warp& w);
  report::finding finish(bool gave_up);
  report::finding finish_as_endless();

 private:
  report::finding finding_;
  std::map<std::tuple<const launch*, const instruction*, std::string>, std::size_t> site_at_;
  bool some_never_started_ = false;
  bool some_lack_registers_ = false;
  bool some_lack_columns_ = false;
};

}  // namespace checker::machine
