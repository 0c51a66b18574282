// NVIDIA's closed libraries carry machine code, and use parts of the driver that are not documented.
#pragma once

#include <optional>
#include <string>

namespace checker::api {

/// If the calling thread is inside such a library, a refusal that names the program's own call of it.
/// The cause that we met deep inside would mean nothing to the user.
std::optional<std::string> refusal_of_closed_library();

}  // namespace checker::api
