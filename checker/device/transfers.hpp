// Copies and memsets.
#pragma once

#include <string>
#include <vector>

#include "device/platform.hpp"

namespace checker::device {

/// Runs of `width` bytes, in nested loops of these counts, the innermost first.
struct box {
  std::size_t width;
  std::vector<std::size_t> counts = {};
};

/// One end of a transfer, with a pitch for each of the box's loops.
struct pitched {
  const void* start;
  std::vector<std::size_t> pitches = {};
  /// The caller has said that it is no ordinary host memory.
  bool is_for_device = false;
  /// Those of the host's words that look like unwritten memory stand for it.
  bool has_unwritten = false;
};

/// Where run i of the box starts.
std::uint64_t offset_of_run(std::uint64_t i, const std::vector<std::size_t>& pitches, const box& size);

/// Calls `visit(offset)` for each run.
template <class Visit>
void for_each_run(const pitched& where, const box& size, Visit visit) {
  std::uint64_t runs = 1;
  for (const std::size_t each : size.counts) runs *= each;
  for (std::uint64_t i = 0; i < runs; ++i) visit(offset_of_run(i, where.pitches, size));
}

enum class host_waits {
  where_it_must,
  unless_on_device,
  /// Like the first, but no wait orders anything: the host stands in for a kernel.
  unobserved,
};

/// `name` is what findings call it.
void copy(platform& p, stream& on, std::string name, const pitched& to, const pitched& from, const box& size,
          host_waits waits);

/// It comes after the earlier work of all the contexts, and before their later work. The host does not wait.
void copy_between_contexts(platform& p, stream& on, std::string name, const pitched& to, const pitched& from,
                           std::size_t bytes, std::initializer_list<context*> owners);

/// Repeats the low `bytes` of the value.
struct fill_pattern {
  std::uint32_t value;
  std::size_t bytes = 1;
};

void fill(platform& p, stream& on, std::string name, const pitched& to, fill_pattern pattern, const box& size,
          host_waits waits);

}  // namespace checker::device
