// Where a host thread is in the program's own code.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "report/finding.hpp"

namespace checker::host {

/// An address inside each instruction or call, the innermost first.
using call_stack = std::vector<std::uintptr_t>;

/// The caller's. In a signal's handler it goes on through the interrupted code.
call_stack capture_stack();

/// The innermost line that is the program's own, then each call from there down. Empty without debug information.
/// It starts binutils' addr2line, so it is for findings only.
std::vector<report::source_line> lines_of(const call_stack& stack);

/// "app+0x1a2b", for want of a line.
std::string offset_of(const call_stack& stack);

}  // namespace checker::host
