// What the other threads of this process, and those of other processes, are doing, as Linux tells it.
#pragma once

#include <cstddef>
#include <set>
#include <vector>

#include <sys/types.h>

namespace checker::host {

/// The largest number if it cannot be told.
std::size_t threads_in_process();

/// It computes, waits for a core, or waits for a disk.
bool is_running(pid_t thread);

/// Those of a process's threads of which that is true.
std::set<pid_t> running_threads_of(pid_t process, const std::set<pid_t>& excepted);
std::vector<pid_t> descendants_of(pid_t process);

/// Whether any thread but these is running or asleep for a set time, and so will go on without help.
bool is_any_thread_on_its_way(const std::set<pid_t>& excepted);

}  // namespace checker::host
