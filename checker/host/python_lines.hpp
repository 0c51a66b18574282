// The line of Python that a host thread is running.
//
// The thread may be in a signal's handler, with or without the interpreter's lock, so no Python can be run to ask.
// But the handlers of Python's faulthandler module are made for just that: they write the thread's frames to a file.
#pragma once

#include <cstdint>
#include <filesystem>
#include <optional>
#include <string>
#include <vector>

#include "report/finding.hpp"

namespace checker::host {

/// The program has had faulthandler write to `descriptor` on `signal`. Files whose names start with one of
/// `installed` are Python's own or a package's, and so no user's code.
void start_reading_python(int signal, int descriptor, std::vector<std::string> installed);
/// Before the interpreter ends.
void stop_reading_python();

/// A number that is no address, for the calling thread's innermost line of the user's own. Nothing outside Python.
std::optional<std::uintptr_t> capture_python_line();
/// Nothing for a real address.
std::optional<report::source_line> python_line_at(std::uintptr_t address);

/// Whether the file is the interpreter, or belongs to an installed package.
bool is_part_of_python(const std::filesystem::path& file);

}  // namespace checker::host
