// Machine code cannot be run here, but the compiler that made it has had the PTX.
#pragma once

#include <filesystem>
#include <string>
#include <string_view>
#include <vector>

namespace checker::ptx {

/// The PTX modules behind each piece of compiled code, by that code's bytes. They are kept in files, as one process
/// may load what another has compiled.
class kept_ptx {
 public:
  enum class lifetime { this_run, later_runs };

  kept_ptx(const std::filesystem::path& scratch_folder, const std::filesystem::path& cache_folder)
      : for_this_run_(scratch_folder / "ptx"), for_later_runs_(cache_folder / "ptx") {}

  /// A linked cubin has several modules. Each is kept with its source lines: see source_quotes.hpp.
  void keep(std::string_view code, const std::vector<std::string>& modules, lifetime until) const;

  /// Empty if nothing was kept.
  std::vector<std::string> find(std::string_view code) const;

  /// A cubin with no machine code, which stands for these modules.
  std::string stand_in_for(const std::vector<std::string>& modules) const;

 private:
  std::filesystem::path for_this_run_;
  std::filesystem::path for_later_runs_;
};

}  // namespace checker::ptx
