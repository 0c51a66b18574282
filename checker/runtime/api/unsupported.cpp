// Every other name of the runtime, so that a call of one is refused by name.
#include <fmt/core.h>

#include "runtime/state.hpp"

namespace {

[[noreturn]] void refuse(const char* name) {
  checker::runtime::state::instance().driver.refuse(
      fmt::format("the program calls {}, which is not simulated. Run that part on a GPU, or leave it out of "
                  "the checked run",
                  name));
}

}  // namespace

// Weak, so that a real definition wins.
#define UNSUPPORTED(name) \
  RUNTIME_ENTRY [[gnu::weak]] void name() { refuse(#name); }

// The build makes this from entry_points.txt.
#include "entry_points.inc"
