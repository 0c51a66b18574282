#pragma once

#include "report/finding.hpp"

namespace checker::report {

/// Gives each of its lines its text, without the blanks around it. A line that has none yet is read from its file now,
/// since a generated file may be gone when the run ends.
finding with_source_text(finding what);

}  // namespace checker::report
