#pragma once

#include <string>

#include "report/outcome.hpp"

namespace checker::report {

std::string findings_to_text(const outcome& result);
std::string refusals_to_text(const outcome& result);

/// The notes, the findings, the failed calls, what was not checked, the refusals, and a last line that sums up.
std::string to_text(const outcome& result);

/// "thread 3 of block 0 writes it"
std::string actor_text(const site& at, const finding& what, const settings& chosen);

/// The options that give the same run again.
std::string replay_options(const settings& chosen, std::uint64_t seed);

}  // namespace checker::report
