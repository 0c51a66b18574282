#pragma once

#include <filesystem>
#include <optional>
#include <string>
#include <vector>

namespace checker::cli {

/// The file that a shell would run for this name.
std::optional<std::filesystem::path> find_program(const std::string& name);

/// Runs a command to its end, and passes on the signals that would end us. Returns its status, or 128 plus the
/// signal that killed it. Throws `refusal` if it cannot be started.
int run_process(std::vector<std::string> command);

/// Whether such a signal has come.
bool was_interrupted();

}  // namespace checker::cli
