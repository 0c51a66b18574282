#pragma once

#include "loader/c_library.hpp"

namespace checker::loader {

/// Makes a child that is started with a fresh environment get the checker's two variables all the same. It replaces
/// `execve` in the C library that has just been mapped, which system, popen and posix_spawn use too.
void follow_children(const c_library& library);

}  // namespace checker::loader
