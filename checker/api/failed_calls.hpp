// What the report says of calls that return an error.
#pragma once

#include "api/process.hpp"

namespace checker::api {

/// Lists it once. Whether the program expected the error is its own affair.
void note_failed_call(process& p, std::string_view name, const device::failure& failure);

/// A kernel that is not launched is not checked. So this is a finding, unless the program looks at the error that
/// its call returns, or later asks for the thread's last error. A launch with <<<>>> returns nothing.
void note_failed_launch(process& p, const std::string& kernel, const device::failure& failure,
                        bool returns_error);

/// The program has asked for the calling thread's last error.
void note_errors_read();

}  // namespace checker::api
