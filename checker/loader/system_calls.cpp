#include "loader/system_calls.hpp"

#include <bit>
#include <cerrno>
#include <climits>
#include <csignal>

#include <pthread.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "host/system_hooks.hpp"

namespace checker::loader {
namespace {

constexpr long least_nanoseconds_of_sleep = 10'000'000;

std::atomic<const host::system_hooks*> hooks = nullptr;
int (*set_cancel_type)(int, int*);

const host::system_listener* listener() {
  const host::system_hooks* found = hooks;
  return found != nullptr ? found->load() : nullptr;
}

/// A call at which a thread can be cancelled. It returns an error as a negative number.
long call_system(long number, long a, long b, long c, long d, long e, long f) {
  int usual = 0;
  set_cancel_type(PTHREAD_CANCEL_ASYNCHRONOUS, &usual);
  const long result = syscall(number, a, b, c, d, e, f);
  set_cancel_type(usual, nullptr);
  return result < 0 ? -errno : result;
}

/// What the arguments after the descriptor are.
enum class form { buffer, buffer_with_no_address, vector, message };

template <long Number, form Form, bool WritesMemory>
long transfer(long descriptor, long data, long size, long d, long e, long f) {
  const host::system_listener* told = data != 0 ? listener() : nullptr;
  const iovec whole{std::bit_cast<void*>(data), static_cast<std::size_t>(size)};
  std::span<const iovec> buffers(&whole, 1);
  if (Form == form::buffer_with_no_address) e = f = 0;
  if (Form == form::vector) {
    buffers = {std::bit_cast<const iovec*>(data), static_cast<unsigned>(size)};
    // The system's flags follow an upper half of the offset, which it ignores.
    f = e;
  }
  if (Form == form::message && told != nullptr)
    buffers = {std::bit_cast<const msghdr*>(data)->msg_iov, std::bit_cast<const msghdr*>(data)->msg_iovlen};
  const bool is_watched = told != nullptr && buffers.size() <= IOV_MAX && told->before_transfer(buffers);
  const long result = call_system(Number, descriptor, data, size, d, e, f);
  if (is_watched) told->after_transfer(buffers, result > 0 ? result : 0, WritesMemory);
  if (result < 0) set_programs_errno(static_cast<int>(-result));
  return result < 0 ? -1 : result;
}

int sleep_on_clock(clockid_t clock, int flags, const timespec* wanted, timespec* left) {
  const long result = call_system(SYS_clock_nanosleep, clock, flags, std::bit_cast<long>(wanted),
                                  std::bit_cast<long>(left), 0, 0);
  const host::system_listener* told = listener();
  if (told != nullptr && result == 0 &&
      (wanted->tv_sec != 0 || wanted->tv_nsec >= least_nanoseconds_of_sleep))
    told->after_sleep();
  return static_cast<int>(-result);
}

int mask_signals(int how, const std::uint64_t* wanted, std::uint64_t* before) {
  // The C library keeps the last two for its threads, and lets nobody block them either.
  constexpr std::uint64_t never_blocked = 1 << (SIGSEGV - 1) | 1 << (SIGTRAP - 1) | std::uint64_t{3} << 31;
  const std::uint64_t mask = wanted == nullptr ? 0 : how == SIG_UNBLOCK ? *wanted : *wanted & ~never_blocked;
  const long result =
      syscall(SYS_rt_sigprocmask, how, wanted != nullptr ? &mask : nullptr, before, sizeof mask);
  return result < 0 ? errno : 0;
}

template <auto Function>
void replace(const c_library& library, std::string_view name) {
  static constexpr auto slot = Function;
  library.replace(name, static_cast<const void*>(&slot));
}

template <form Form, long Receive, long Send>
void replace_pair(const c_library& library, std::string_view receive, std::string_view send) {
  replace<transfer<Receive, Form, true>>(library, receive);
  replace<transfer<Send, Form, false>>(library, send);
}

}  // namespace

void watch_system_calls(const c_library& library) {
  set_cancel_type = std::bit_cast<int (*)(int, int*)>(library.address_of("pthread_setcanceltype"));
  if (set_cancel_type == nullptr || !library.find_errno()) return;
  replace_pair<form::buffer, SYS_read, SYS_write>(library, "read", "write");
  replace_pair<form::buffer, SYS_pread64, SYS_pwrite64>(library, "pread64", "pwrite64");
  replace_pair<form::buffer, SYS_recvfrom, SYS_sendto>(library, "recvfrom", "sendto");
  replace_pair<form::buffer_with_no_address, SYS_recvfrom, SYS_sendto>(library, "recv", "send");
  replace_pair<form::vector, SYS_readv, SYS_writev>(library, "readv", "writev");
  replace_pair<form::vector, SYS_preadv, SYS_pwritev>(library, "preadv64", "pwritev64");
  replace_pair<form::vector, SYS_preadv2, SYS_pwritev2>(library, "preadv64v2", "pwritev64v2");
  replace_pair<form::message, SYS_recvmsg, SYS_sendmsg>(library, "recvmsg", "sendmsg");
  replace<sleep_on_clock>(library, "clock_nanosleep");
  replace<mask_signals>(library, "pthread_sigmask");
}

void find_system_hooks(const char* runtime, std::uintptr_t load_address) {
  if (const std::uint64_t offset = elf_file(runtime).exported(host::system_hooks_name); offset != 0)
    hooks = std::bit_cast<const host::system_hooks*>(load_address + offset);
}

}  // namespace checker::loader
