// What the processes that share memory, events or communicators keep between them, in the common heap.
//
// Each of them still has its own engine, and runs only its own work. They take turns at that under one lock, and their analyses keep one set of records.
#pragma once

#include <chrono>
#include <deque>
#include <map>
#include <set>

#include <pthread.h>
#include <sys/types.h>

#include "analysis/records.hpp"
#include "device/collectives/team.hpp"
#include "device/processes/shared_store.hpp"

namespace checker::device {

/// It reads the same in every process.
using wall_clock = std::chrono::steady_clock;

struct member {
  static constexpr machine::u64 never = ~machine::u64{0};

  /// In the order of joining, from 1.
  machine::u32 number = 0;
  pid_t process = 0;
  std::string name;
  /// It decides the order of turns, so it should not depend on timing: its rank, or else its first device.
  int place = 0;

  /// It has run its exit handlers. A member that is not alive without that has died.
  bool has_left = false;
  bool is_alive = true;
  wall_clock::time_point ended_at;
  /// The allocations that it has exported by CUDA IPC, and has not freed.
  std::set<shared_store*> exports;

  /// See turns.hpp.
  bool has_work = false;
  int waiters = 0;
  wall_clock::time_point last_poll, spins_until;
  pid_t helper_thread = 0;
  std::atomic<machine::u32> waiters_bell = 0, helpers_bell = 0;

  /// See hang_watch.hpp. The first two are values of `common_state::changes`.
  machine::u64 stuck_at = never, described_at = never;
  report::finding waits;
  std::string last_call;

  /// See host_messages.hpp.
  std::atomic<machine::u64> messages_sent = 0;
  std::deque<std::pair<machine::u64, analysis::clock>> knowledge;
};

struct common_state {
  static constexpr std::size_t most_members = 1024;

  /// It tells this state from an earlier one, all of whose processes have ended.
  machine::u64 generation = 0;
  pthread_mutex_t lock{};
  std::atomic<bool> is_lock_wanted = false;
  /// Null between turns.
  member* in_turn = nullptr;
  /// A process has died in its turn, so nothing here can be trusted.
  bool is_broken = false;

  /// Any thread may read the first `member_count` at any time.
  std::array<member*, most_members> members{};
  std::atomic<std::size_t> member_count = 0;
  /// In the order of their turns.
  std::vector<member*> living;

  /// It grows whenever the work of one process may have helped another's.
  machine::u64 changes = 0;
  wall_clock::time_point changed_at, busy_at, next_look_for_busy, next_look_for_dead;
  /// How often the run has been ended, and the last exit status. A test runner goes on each time.
  machine::u64 endings = 0;
  int ending_status = 0;

  struct turn_state {
    std::size_t next = 0;
    machine::u64 steps_left = 0;
    machine::random_stream random{0};
    std::size_t idle_turns = 0;
    wall_clock::time_point polled_until;

    /// It counts the calls and the waits after which a host may have more to submit.
    machine::u64 stirrings = 0;
    bool is_settled = false;
    std::optional<wall_clock::time_point> unsettled_since;
    wall_clock::time_point next_look, first_use = wall_clock::now();
    wall_clock::duration spent{};
  } turns;

  /// What the handles of this generation point to.
  std::set<const void*> exported;
  /// By NCCL's unique id.
  std::map<std::string, team> teams;
  analysis::records records;
};

}  // namespace checker::device
