#include "cli/cores.hpp"

#include <algorithm>
#include <fstream>
#include <thread>

#include <sched.h>

namespace checker::cli {
namespace {

/// Rounded up. 0 if there is no limit, which version 2 of cgroups writes as "max" and version 1 as -1.
long cores_in_quota() {
  long quota = 0;
  long period = 0;
  if (!(std::ifstream("/sys/fs/cgroup/cpu.max") >> quota >> period)) {
    std::ifstream("/sys/fs/cgroup/cpu/cpu.cfs_quota_us") >> quota;
    std::ifstream("/sys/fs/cgroup/cpu/cpu.cfs_period_us") >> period;
  }
  return quota > 0 && period > 0 ? (quota + period - 1) / period : 0;
}

}  // namespace

int usable_cores() {
  cpu_set_t allowed;
  long cores = sched_getaffinity(0, sizeof allowed, &allowed) == 0
                   ? CPU_COUNT(&allowed)
                   : long{std::thread::hardware_concurrency()};
  if (const long quota = cores_in_quota(); quota != 0) cores = std::min(cores, quota);
  return static_cast<int>(std::max(cores, 1L));
}

}  // namespace checker::cli
