#pragma once

#include <new>
#include <string>
#include <system_error>

namespace checker::report {

inline constexpr const char* how_to_need_less_memory =
    "Check smaller inputs, or fewer kernels with --kernel; docs/checker-limits.md says what a run needs";

/// What to tell a user of an exception.
inline std::string message_of(const std::exception& problem) {
  const auto* system = dynamic_cast<const std::system_error*>(&problem);
  // A thread that cannot get its stack says to try again.
  const bool lacks_memory =
      dynamic_cast<const std::bad_alloc*>(&problem) != nullptr ||
      (system != nullptr && (system->code() == std::errc::not_enough_memory ||
                             system->code() == std::errc::resource_unavailable_try_again));
  return lacks_memory ? std::string("the checker has run out of memory. ") + how_to_need_less_memory
                      : problem.what();
}

}  // namespace checker::report
