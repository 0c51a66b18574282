#pragma once

#include <thread>

#include "report/run_folder.hpp"

namespace checker::cli {

/// While it lives, keeps a line on the terminal that shows how far a long run has come.
class progress_line {
 public:
  progress_line(const report::run_folder& folder, int schedule, int schedules);

 private:
  std::jthread thread_;
};

}  // namespace checker::cli
