// Where a host thread is in the program's own code.
#pragma once

#include <cstdint>
#include <filesystem>
#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "report/finding.hpp"

namespace checker::host {

/// An address inside each instruction or call, the innermost first. In Python a last entry stands for its line.
using call_stack = std::vector<std::uintptr_t>;

struct place_in_file {
  std::filesystem::path file;
  std::uintptr_t offset;
};

/// Nothing for the checker's own code and the C library's, which no user would look for a mistake in.
std::optional<place_in_file> place_of(std::uintptr_t address);

/// The caller's. In a signal's handler it goes on through the interrupted code.
call_stack capture_stack();

/// A call stack that means the same in any process.
struct portable_stack {
  explicit portable_stack(const call_stack& stack);

  std::vector<place_in_file> frames;
  std::optional<report::source_line> python_line;
};

using line_test = std::function<bool(const report::source_line&)>;

/// The innermost line that is the program's own and is not passed over, then each call from there down. Empty without debug information.
/// It starts binutils' addr2line, so it is for findings only.
std::vector<report::source_line> lines_of(const call_stack& stack, const line_test& is_passed_over = {});
std::vector<report::source_line> lines_of(const portable_stack& stack, const line_test& is_passed_over = {});

/// "app+0x1a2b", for want of a line.
std::string offset_of(const call_stack& stack);

}  // namespace checker::host
