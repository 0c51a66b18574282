// From the pointer that a program hands over to its PTX.
#pragma once

#include <string>
#include <vector>

#include "device/cubins.hpp"

namespace checker::device {

/// `code` is a compiler's wrapper, a fat binary, a cubin or PTX text. Throws `refusal` if it has no PTX for `arch`.
std::vector<std::string> ptx_of(const void* code, int arch, const cubin_sources& cubins);

/// For code whose size is known. Throws `refusal` if its header claims more.
void expect_whole(const std::string& code, std::string_view name);

std::string how_to_embed_ptx(int arch);

}  // namespace checker::device
