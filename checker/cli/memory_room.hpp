#pragma once

#include <cstdint>
#include <filesystem>

namespace checker::cli {

/// Sees a shortage of memory coming, since the system would end the program without a word.
class memory_room {
 public:
  /// `root` holds `proc` and `sys`.
  explicit memory_room(std::filesystem::path root = "/");

  /// Little is left, and most of what there was at first has gone.
  bool has_run_out() const;
  std::uint64_t bytes_at_start() const { return at_start_; }

 private:
  /// The least of the machine's, and of each control group's that this process is in.
  std::uint64_t bytes_left() const;

  std::filesystem::path root_;
  std::uint64_t at_start_;
};

}  // namespace checker::cli
