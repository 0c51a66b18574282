// Machine code cannot be run here, but a compiler that makes it at run time has had the PTX.
#pragma once

#include <filesystem>
#include <string>
#include <string_view>
#include <vector>

#include "device/cubin_file.hpp"

namespace checker::device {

/// The PTX of cubins, by their content. It is kept in files, as one process may load what another has compiled.
class cubin_sources {
 public:
  explicit cubin_sources(std::filesystem::path folder) : folder_(std::move(folder)) {}

  /// A linked cubin has several modules.
  void remember(const void* cubin, const std::vector<std::string>& modules) const;

  /// What was remembered; or else the text that `ptxas -lineinfo` leaves in a cubin, which lacks the source lines.
  /// Empty if there is neither.
  std::vector<std::string> find(const void* cubin) const;

  /// A cubin with no machine code, which stands for these modules.
  std::string stand_in_for(const std::vector<std::string>& modules) const;

 private:
  std::filesystem::path file_of(const void* cubin) const;

  std::filesystem::path folder_;
};

}  // namespace checker::device
