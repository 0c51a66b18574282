#include "device/processes/membership.hpp"

#include <cstring>

#include <fcntl.h>
#include <fmt/core.h>
#include <unistd.h>

#include "host/common_heap.hpp"
#include "ptx/errors.hpp"
#include "report/run_files.hpp"

namespace checker::device {
namespace {

/// Whoever holds this byte of the file may join.
constexpr off_t byte_for_joining = 0;

[[noreturn]] void refuse_to_share(std::string_view why) {
  throw refusal(
      fmt::format("the program shares memory or a communicator, which cannot be simulated here: {}", why));
}

bool lock_byte(int file, off_t byte, short type) {
  flock range{.l_type = type, .l_whence = SEEK_SET, .l_start = byte, .l_len = 1, .l_pid = 0};
  while (fcntl(file, F_SETLKW, &range) != 0) {
    if (errno != EINTR) return false;
  }
  return true;
}

common_state* create_common_state(const report::settings& chosen) {
  auto* const fresh = new common_state;
  fresh->generation = wall_clock::now().time_since_epoch().count();
  fresh->turns.random = machine::random_stream(chosen.seed);
  pthread_mutexattr_t kind;
  pthread_mutexattr_init(&kind);
  pthread_mutexattr_setpshared(&kind, PTHREAD_PROCESS_SHARED);
  pthread_mutexattr_setrobust(&kind, PTHREAD_MUTEX_ROBUST);
  pthread_mutex_init(&fresh->lock, &kind);
  return fresh;
}

}  // namespace

membership::membership(const report::run_folder& folder, const report::settings& chosen)
    : folder_(folder), file_(open((folder.path() / report::common_memory_file).c_str(), O_RDWR | O_CLOEXEC)) {
#if !defined(WARPWISE_HAS_STATIC_CXX_LIBRARY)
  // A shared C++ library would not allocate from the common heap.
  refuse_to_share("the checker was built without a static libstdc++. Install that, and build it again");
#endif
  if (file_ < 0 || !lock_byte(file_, byte_for_joining, F_WRLCK))
    refuse_to_share(
        fmt::format("the checker's own file cannot be opened through /proc: {}", std::strerror(errno)));
  try {
    enter_heap(chosen);
    add_own_member();
  } catch (const refusal&) {
    close(file_);
    throw;
  }
  lock_byte(file_, byte_for_joining, F_UNLCK);
}

void membership::enter_heap(const report::settings& chosen) {
  using host::common_heap;
  // If all earlier members have ended, nothing of theirs is needed.
  const bool is_first = !is_locked_by_another(1, 0);
  if ((is_first && (ftruncate(file_, 0) != 0 || ftruncate(file_, common_heap::bytes) != 0)) ||
      !common_heap::enter(file_))
    refuse_to_share(fmt::format("1 TiB of addresses cannot be mapped: {}. Lift any ulimit on them",
                                std::strerror(errno)));
  if (is_first) common_heap::root() = create_common_state(chosen);
  common_ = static_cast<common_state*>(common_heap::root());
}

void membership::add_own_member() {
  const std::size_t count = common_->member_count;
  if (count == common_state::most_members)
    refuse_to_share(fmt::format(
        "{} processes have done so while one of them lived. Check fewer tests in one run", count));
  own_ = new member;
  own_->number = static_cast<machine::u32>(count + 1);
  own_->process = getpid();
  lock_byte(file_, own_->number, F_WRLCK);
  lock();
  common_->members[count] = common_->living.emplace_back(own_);
  ++common_->member_count;
}

void membership::lock() {
  int result = pthread_mutex_trylock(&common_->lock);
  if (result == EBUSY) {
    common_->is_lock_wanted = true;
    result = pthread_mutex_lock(&common_->lock);
  }
  if (result == EOWNERDEAD) {
    pthread_mutex_consistent(&common_->lock);
    if (const member* killed = std::exchange(common_->in_turn, nullptr)) {
      common_->is_broken = true;
      folder_.note_gap(fmt::format("the rest of the run, since {} ended while its work was being simulated",
                                   killed->name));
    }
  }
  if (!common_->is_broken) return;
  unlock();
  _exit(report::exit_refused);
}

void membership::set_identity(std::string name, int place) {
  own_->name = std::move(name);
  own_->place = place;
  std::ranges::sort(common_->living, {},
                    [](const member* each) { return std::pair(each->place, each->number); });
}

bool membership::is_locked_by_another(off_t first, off_t bytes) const {
  flock range{.l_type = F_WRLCK, .l_whence = SEEK_SET, .l_start = first, .l_len = bytes, .l_pid = 0};
  return fcntl(file_, F_GETLK, &range) != 0 || range.l_type != F_UNLCK;
}

std::vector<member*> membership::take_the_dead() {
  constexpr std::chrono::milliseconds time_between_looks{2};
  const wall_clock::time_point now = wall_clock::now();
  std::vector<member*> dead;
  if (now < common_->next_look_for_dead) return dead;
  common_->next_look_for_dead = now + time_between_looks;
  for (member* each : common_->living) {
    if (each == own_ || is_locked_by_another(each->number, 1)) continue;
    each->is_alive = false;
    each->ended_at = now;
    dead.push_back(each);
  }
  std::erase_if(common_->living, [](const member* each) { return !each->is_alive; });
  return dead;
}

void membership::leave_to_parent() const { host::common_heap::leave(file_); }

}  // namespace checker::device
