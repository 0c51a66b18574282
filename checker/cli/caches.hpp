// A kernel from the user's own caches may have no PTX, and what is built or tuned under the checker must not reach a GPU.
// So the packages that compile kernels are given other caches.
#pragma once

#include <filesystem>

#include "report/settings.hpp"

namespace checker::cli {

/// The folder that lasts between runs. It is `scratch` if the user has no place for one, as in many containers.
std::filesystem::path open_cache_folder(const std::filesystem::path& scratch);

/// Sets this process's environment, which the program inherits.
void divert_caches(const report::settings& settings, const std::filesystem::path& schedule_folder);

}  // namespace checker::cli
