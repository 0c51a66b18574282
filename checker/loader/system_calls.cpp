#include "loader/system_calls.hpp"

#include <bit>
#include <cerrno>

#include <pthread.h>

#include "host/signal_mask.hpp"
#include "loader/messages.hpp"
#include "loader/runtime_link.hpp"
#include "loader/system_call_sites.hpp"

namespace checker::loader {
namespace {

using host::signal_mask;

int (*set_cancel_type)(int, int*);

long make_cancellable(long number, const host::system_arguments& given) {
  int usual = 0;
  set_cancel_type(PTHREAD_CANCEL_ASYNCHRONOUS, &usual);
  const long result = host::bare_system_call_with(number, given);
  set_cancel_type(usual, nullptr);
  return result;
}

long make_with_hook(host::system_call call) {
  const host::system_hooks* hooks = runtime_hooks;
  const auto hook = hooks != nullptr ? hooks->on_system_call.load() : nullptr;
  if (hook == nullptr) return call.make();
  // Around a call that may block, the C library lets its thread be cancelled at any instruction. The runtime takes
  // locks, so only the call itself may be like that.
  int usual = 0;
  set_cancel_type(PTHREAD_CANCEL_DEFERRED, &usual);
  if (usual == PTHREAD_CANCEL_ASYNCHRONOUS) call.maker = make_cancellable;
  const long result = hook(call);
  set_cancel_type(usual, nullptr);
  return result;
}

long pass_to_runtime(const host::system_call& call) {
  before_system_call(call);
  const long result = make_with_hook(call);
  after_system_call(call, result);
  return result;
}

/// Makes the call with a copy of what that argument points to, once `change` has been applied to the copy.
template <class Pointee, class Change>
long pass_with_copy(host::system_call call, std::size_t argument, Change change) {
  if (call.arguments[argument] == 0) return pass_to_runtime(call);
  Pointee copy = *std::bit_cast<const Pointee*>(call.arguments[argument]);
  change(copy);
  call.arguments[argument] = std::bit_cast<long>(&copy);
  return pass_to_runtime(call);
}

void unblock_our_signals(signal_mask& mask) { mask &= ~host::signals_of_closed_pages; }

/// How a function's arguments differ from those of its system call.
enum class form { same, has_no_address, has_one_offset };

template <long Number, form Form>
long transfer(long descriptor, long data, long size, long d, long e, long f) {
  if (Form == form::has_no_address) e = f = 0;
  // The system's flags follow an upper half of the offset, which it ignores.
  if (Form == form::has_one_offset) f = e;
  const long result = pass_to_runtime({Number, {descriptor, data, size, d, e, f}, make_cancellable});
  if (result < 0) set_programs_errno(static_cast<int>(-result));
  return result < 0 ? -1 : result;
}

int sleep_on_clock(long clock, long flags, long wanted, long left) {
  return static_cast<int>(
      -pass_to_runtime({SYS_clock_nanosleep, {clock, flags, wanted, left}, make_cancellable}));
}

template <auto Function>
void replace(const c_library& library, std::string_view name) {
  static constexpr auto slot = Function;
  library.replace(name, static_cast<const void*>(&slot));
}

template <form Form, long Receive, long Send>
void replace_pair(const c_library& library, std::string_view receive, std::string_view send) {
  replace<transfer<Receive, Form>>(library, receive);
  replace<transfer<Send, Form>>(library, send);
}

int mask_signals(long how, const signal_mask* wanted, long before) {
  // The C library keeps these two for its threads, and lets nobody block them either.
  constexpr signal_mask reserved = signal_mask{3} << 31;
  const signal_mask mask = wanted != nullptr ? *wanted & ~reserved : 0;
  const long address = wanted != nullptr ? std::bit_cast<long>(&mask) : 0;
  return static_cast<int>(-make_system_call({SYS_rt_sigprocmask, {how, address, before, sizeof mask}}));
}

}  // namespace

long make_system_call(const host::system_call& call) {
  struct mask_of_pselect {
    const signal_mask* mask;
    std::size_t bytes;
  };
  signal_mask kept = 0;
  switch (call.number) {
    case SYS_rt_sigprocmask:
      // The C library passes a wrong first argument to test whether an address can be read.
      if (static_cast<int>(call.arguments[0]) != SIG_BLOCK &&
          static_cast<int>(call.arguments[0]) != SIG_SETMASK)
        return pass_to_runtime(call);
      return pass_with_copy<signal_mask>(call, 1, unblock_our_signals);
    case SYS_rt_sigsuspend: return pass_with_copy<signal_mask>(call, 0, unblock_our_signals);
    case SYS_ppoll: return pass_with_copy<signal_mask>(call, 3, unblock_our_signals);
    case SYS_epoll_pwait: return pass_with_copy<signal_mask>(call, 4, unblock_our_signals);
    case SYS_pselect6:
      return pass_with_copy<mask_of_pselect>(call, 5, [&](mask_of_pselect& given) {
        if (given.mask == nullptr) return;
        unblock_our_signals(kept = *given.mask);
        given.mask = &kept;
      });
    case SYS_rt_sigaction:
      return pass_with_copy<host::signal_action>(
          call, 1, [](host::signal_action& given) { unblock_our_signals(given.mask); });
    default: return pass_to_runtime(call);
  }
}

void watch_system_calls(const c_library& library) {
  set_cancel_type = std::bit_cast<int (*)(int, int*)>(library.address_of("pthread_setcanceltype"));
  if (set_cancel_type == nullptr || !library.find_errno()) return;
  // A mask outlasts an exec.
  host::change_signal_mask(SIG_UNBLOCK, host::signals_of_closed_pages);
  divert_system_call_sites(library, make_system_call);

  // These matter most, so they are replaced whole, whatever their code looks like.
  replace_pair<form::same, SYS_read, SYS_write>(library, "read", "write");
  replace_pair<form::same, SYS_pread64, SYS_pwrite64>(library, "pread64", "pwrite64");
  replace_pair<form::same, SYS_recvfrom, SYS_sendto>(library, "recvfrom", "sendto");
  replace_pair<form::has_no_address, SYS_recvfrom, SYS_sendto>(library, "recv", "send");
  replace_pair<form::same, SYS_readv, SYS_writev>(library, "readv", "writev");
  replace_pair<form::same, SYS_preadv, SYS_pwritev>(library, "preadv64", "pwritev64");
  replace_pair<form::has_one_offset, SYS_preadv2, SYS_pwritev2>(library, "preadv64v2", "pwritev64v2");
  replace_pair<form::same, SYS_recvmsg, SYS_sendmsg>(library, "recvmsg", "sendmsg");
  replace<transfer<SYS_getrandom, form::same>>(library, "getrandom");
  replace<sleep_on_clock>(library, "clock_nanosleep");
  replace<mask_signals>(library, "pthread_sigmask");
}

}  // namespace checker::loader
