#pragma once

namespace checker::cli {

/// The cores that this process may run on, or fewer if its container has a smaller share of CPU time.
int usable_cores();

}  // namespace checker::cli
