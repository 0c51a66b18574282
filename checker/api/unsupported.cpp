// Every other name of the runtime and the driver, so that a call of one is refused by name; and every other name of NVML.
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
#undef NAME

// Real GPUs give NVML_ERROR_NOT_SUPPORTED for much of NVML, so programs cope with that answer.
#define NAME(name)                                                                        \
  extern "C" [[gnu::visibility("default"), gnu::weak]] int unwritten_##name() asm(#name); \
  int unwritten_##name() { return 3; }

#include "nvml_names.inc"
