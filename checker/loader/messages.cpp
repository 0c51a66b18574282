#include "loader/messages.hpp"

#include <bit>
#include <cstring>

#include <fcntl.h>
#include <linux/futex.h>
#include <sys/stat.h>

#include "loader/runtime_link.hpp"

namespace checker::loader {
namespace {

using host::message_step;

auto message_listener() {
  const host::system_hooks* hooks = runtime_hooks;
  return hooks != nullptr ? hooks->on_message.load() : nullptr;
}

bool is_channel(long descriptor) {
  struct stat file{};
  return host::bare_system_call(SYS_fstat, descriptor, &file) == 0 &&
         (S_ISFIFO(file.st_mode) || S_ISSOCK(file.st_mode));
}

/// Calls that may do either.
bool is_meeting(const host::system_call& call) {
  const auto command = static_cast<int>(call.arguments[1]);
  return call.number == SYS_flock || (call.number == SYS_futex && (command & FUTEX_PRIVATE_FLAG) == 0) ||
         (call.number == SYS_fcntl && (command == F_SETLK || command == F_SETLKW));
}

bool sends(const host::system_call& call) {
  switch (call.number) {
    case SYS_write:
    case SYS_writev:
    case SYS_close: return is_channel(call.arguments[0]);
    case SYS_sendto:
    case SYS_sendmsg:
    case SYS_connect:
    case SYS_shutdown: return true;
    default: return is_meeting(call);
  }
}

/// The end of a pipe is a message too.
bool has_received(const host::system_call& call, long result) {
  switch (call.number) {
    case SYS_read:
    case SYS_readv: return result >= 0 && is_channel(call.arguments[0]);
    case SYS_recvfrom:
    case SYS_recvmsg:
    case SYS_accept:
    case SYS_accept4:
    case SYS_waitid: return result >= 0;
    case SYS_wait4: return result > 0;
    default: return is_meeting(call);
  }
}

/// Python's locks between threads are semaphores too. In glibc, the word after the count says whether processes share it.
bool is_between_processes(const void* semaphore) {
  int is_shared = 0;
  std::memcpy(&is_shared, static_cast<const std::byte*>(semaphore) + sizeof(std::uint64_t), sizeof is_shared);
  return is_shared != 0;
}

template <int Which, message_step Step>
struct semaphore_call {
  static inline int (*real)(void*, long, long);

  static int call(void* semaphore, long second, long third) {
    const auto tell = message_listener();
    const bool is_message = tell != nullptr && is_between_processes(semaphore);
    if (is_message && Step == message_step::sending) tell(Step);
    const int result = real(semaphore, second, third);
    if (is_message && Step == message_step::received && result == 0) tell(Step);
    return result;
  }

  static void wrap(const c_library& library, std::string_view name) {
    real = std::bit_cast<decltype(real)>(library.address_of(name));
    library.export_instead(name, std::bit_cast<std::uintptr_t>(&call));
  }
};

}  // namespace

void before_system_call(const host::system_call& call) {
  if (const auto tell = message_listener(); tell != nullptr && sends(call)) tell(message_step::sending);
}

void after_system_call(const host::system_call& call, long result) {
  if (const auto tell = message_listener(); tell != nullptr && has_received(call, result))
    tell(message_step::received);
}

void follow_semaphores(const c_library& library) {
  semaphore_call<0, message_step::sending>::wrap(library, "sem_post");
  semaphore_call<1, message_step::received>::wrap(library, "sem_wait");
  semaphore_call<2, message_step::received>::wrap(library, "sem_trywait");
  semaphore_call<3, message_step::received>::wrap(library, "sem_timedwait");
  semaphore_call<4, message_step::received>::wrap(library, "sem_clockwait");
}

}  // namespace checker::loader
