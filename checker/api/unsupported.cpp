// Every other name of both interfaces, so that a call of one is refused by name.
#include <fmt/core.h>

#include "api/entry.hpp"
#include "ptx/errors.hpp"

namespace {

int refuse(const char* name) {
  return checker::api::run_call(name, [&](checker::api::process&) {
    throw checker::refusal(
        fmt::format("the program calls {}, which is not simulated. Run that part on a GPU, or leave it out "
                    "of the checked run",
                    name));
  });
}

}  // namespace

// Weak, so that a real definition wins.
#define NAME(name, ...)                                                                   \
  extern "C" [[gnu::visibility("default"), gnu::weak]] int unwritten_##name() asm(#name); \
  int unwritten_##name() { return refuse(#name); }

// The build makes these from the files named entry_points.txt.
#include "driver_names.inc"
#include "runtime_names.inc"
