// Our own PTX for a few kernels that PyTorch ships only as machine code, and without which its symmetric memory cannot be used.
#pragma once

#include <optional>
#include <string>
#include <string_view>

namespace checker::device {

struct stand_in_kernel {
  /// For the list of what was not checked.
  std::string title;
  std::string ptx;
};

std::optional<stand_in_kernel> stand_in_for(std::string_view mangled_name, int arch);

}  // namespace checker::device
