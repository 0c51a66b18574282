#include "host/absence.hpp"

#include <fstream>
#include <string>

#include <fmt/core.h>
#include <pthread.h>
#include <unistd.h>

namespace checker::host {

void absence::note_caller() {
  thread_ = gettid();
  pthread_getcpuclockid(pthread_self(), &clock_);
}

std::chrono::nanoseconds absence::time_computed() const {
  timespec spent{};
  if (clock_gettime(clock_, &spent) != 0) return std::chrono::nanoseconds(-1);
  return std::chrono::seconds(spent.tv_sec) + std::chrono::nanoseconds(spent.tv_nsec);
}

void absence::start() { computed_at_start_ = time_computed(); }

bool absence::is_away() const {
  if (time_computed() - computed_at_start_ >= least) return true;
  // "id (name) state ..."
  std::string line;
  std::getline(std::ifstream(fmt::format("/proc/self/task/{}/stat", thread_)), line);
  const std::size_t name_end = line.rfind(") ");
  return name_end == std::string::npos || line.find_first_of("RD", name_end) != name_end + 2;
}

}  // namespace checker::host
