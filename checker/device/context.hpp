#pragma once

#include <cstdint>
#include <map>
#include <memory>

namespace checker::device {

struct operation;
struct stream;

/// A program's share of a device. Contexts of one device reach the same memory, but nothing orders their work.
struct context {
  int device = 0;
  std::uint64_t id = 0;
  /// The one that all of a process's libraries share. It starts afresh where another would end.
  bool is_primary = false;
  bool is_active = false;

  std::shared_ptr<stream> legacy_stream;
  /// By the thread's number.
  std::map<int, std::shared_ptr<stream>> thread_streams;

  /// The last copy to or from a peer that has no stream.
  std::shared_ptr<operation> before_all_streams;

  struct preferences {
    /// For each thread. A kernel with a larger frame raises it for good.
    std::size_t stack_bytes = 1 << 10;
    /// The rest are kept for the program to read back, and do not change how a kernel runs here.
    unsigned flags = 0;
    int cache = 0;
    std::map<int, std::size_t> limits;
  } settings;
};

}  // namespace checker::device
