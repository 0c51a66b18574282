#include "device/submitted_work.hpp"

namespace checker::device {

report::site site_of_call(std::string name, std::string action, const submitted_work& sent,
                          const host::call_stack& at) {
  report::site result;
  result.device = sent.device;
  result.stream = sent.stream;
  result.instruction = std::move(name);
  result.action = std::move(action);
  result.lines = host::lines_of(at);
  return result;
}

report::site site_of_host(std::string action, const host::call_stack& at) {
  report::site result = site_of_call(report::host_thread, std::move(action), {}, at);
  if (result.lines.empty()) result.action += ", at " + host::offset_of(at);
  return result;
}

}  // namespace checker::device
