#pragma once

#include "loader/c_library.hpp"

namespace checker::loader {

/// Tells the runtime of the memory that the program gives back, whenever the runtime asks for that.
void follow_frees(const c_library& library);

}  // namespace checker::loader
