// Asks ptxas what a kernel would take of a GPU, for a program that carries only its PTX.
#pragma once

#include <filesystem>

#include "machine/code/program.hpp"
#include "ptx/cubin_file.hpp"
#include "report/settings.hpp"

namespace checker::device {

struct assembly {
  ptx::resource_table functions;
  /// If not empty, why there are none.
  std::string problem;
};

class assembler {
 public:
  assembler() = default;
  explicit assembler(const report::settings& chosen)
      : ptxas_(chosen.ptxas),
        arch_(chosen.arch),
        folder_(std::filesystem::path(chosen.scratch_folder) / "cubins") {}

  /// It takes ptxas a fraction of a second or more, so its output is kept for the run's other processes and schedules.
  /// `register_limit` is that of -maxrregcount, or 0.
  assembly assemble(const machine::program& kernel, int register_limit) const;

 private:
  std::string ptxas_;
  int arch_ = 0;
  std::filesystem::path folder_;
};

}  // namespace checker::device
