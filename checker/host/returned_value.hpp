#pragma once

#include "host/call_stack.hpp"

namespace checker::host {

/// Whether the program looks at the number that its innermost call of the checker is about to return. The machine
/// code after the call decides: the number is looked at once it is compared, stored or passed on, and it is dropped
/// if the registers that hold it are overwritten first.
bool reads_returned_value(const call_stack& stack);

}  // namespace checker::host
