#include "report/experiment.hpp"

#include <algorithm>
#include <sstream>

#include <fmt/format.h>

namespace checker::report {

std::string to_text(const experiment& plan) {
  if (plan.method == experiment::methods::late_write)
    return fmt::format("write:{}.{}:{}.{}", plan.first.launch, plan.first.pc, plan.second.launch,
                       plan.second.pc);
  return fmt::format("thread:{}.{}:{}:{}.{:x}", plan.first.launch, plan.first.pc, fmt::join(plan.block, "."),
                     plan.warp, plan.lanes);
}

std::optional<experiment> experiment_from_text(const std::string& text) {
  std::string spaced = text, method;
  std::ranges::replace_if(spaced, [](char each) { return each == ':' || each == '.'; }, ' ');
  std::istringstream parts(spaced);
  experiment plan;
  parts >> method >> plan.first.launch >> plan.first.pc;
  if (method == "write") {
    parts >> plan.second.launch >> plan.second.pc;
  } else {
    plan.method = experiment::methods::late_thread;
    parts >> plan.block[0] >> plan.block[1] >> plan.block[2] >> plan.warp >> std::hex >> plan.lanes;
  }
  return to_text(plan) == text ? std::optional(plan) : std::nullopt;
}

}  // namespace checker::report
