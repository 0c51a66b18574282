// From the pointer that a program hands over to its PTX.
#pragma once

#include <string>
#include <vector>

#include "ptx/cubin_file.hpp"
#include "ptx/kept_ptx.hpp"

namespace checker::device {

struct device_code {
  /// PTX text.
  std::vector<std::string> modules;
  /// Of the machine code that a GPU would run. Empty if its driver would assemble the PTX.
  ptx::resource_table resources;
  /// What -maxrregcount asks of that driver, or 0.
  int register_limit = 0;
  /// See hidden_parameters.hpp.
  std::string host_object = {};
};

/// `code` is a compiler's wrapper, a fat binary, a cubin or PTX text. Throws `refusal` unless it has the PTX of
/// what a GPU of `arch` would run.
device_code read_code(const void* code, int arch, const ptx::kept_ptx& kept);

/// For code whose size is known. Throws `refusal` if its header claims more.
void expect_whole(const std::string& code, std::string_view name);

std::string how_to_embed_ptx(int arch);

}  // namespace checker::device
