#include "host/signal_handlers.hpp"

#include <algorithm>
#include <bit>
#include <cerrno>

#include <sys/mman.h>
#include <unistd.h>

#include "host/page_guard.hpp"
#include "host/signal_mask.hpp"

/// Calls `function(argument)` on the stack that ends at `top`.
extern "C" void warpwise_call_on_stack(void* argument, void (*function)(void*), void* top);
asm(R"(
  .pushsection .text
  .type warpwise_call_on_stack, @function
warpwise_call_on_stack:
  .cfi_startproc
  push %rbp
  .cfi_def_cfa_offset 16
  .cfi_offset %rbp, -16
  mov %rsp, %rbp
  .cfi_def_cfa_register %rbp
  mov %rdx, %rsp
  call *%rsi
  leave
  .cfi_def_cfa %rsp, 8
  ret
  .cfi_endproc
  .popsection
)");

namespace checker::host {
namespace {

constexpr std::size_t large_stack_bytes = 8 << 20;

struct taken_signal {
  int number;
  signal_action programs = {};
  signal_action ours = {};
};

constinit std::array<taken_signal, 3> taken_signals{{{SIGSEGV}, {SIGTRAP}, {SIGABRT}}};
constinit const trap_listener* told_of_traps = nullptr;
/// 0 while our handlers are not installed.
constinit std::atomic<pid_t> process_with_handlers = 0;
constinit std::atomic<void*> spare_stack = nullptr;

taken_signal* find_taken(long number) {
  auto* const found = std::ranges::find(taken_signals, static_cast<int>(number), &taken_signal::number);
  return found != taken_signals.end() ? found : nullptr;
}

void exchange_action(int signal, const signal_action* wanted, signal_action* before) {
  bare_system_call(SYS_rt_sigaction, signal, wanted, before, sizeof(signal_mask));
}

/// A handler for a stack that has overflowed needs the alternate stack, so ours uses that if the program's does.
void follow_programs_stack(taken_signal& taken) {
  taken.ours.flags = (taken.ours.flags & ~SA_ONSTACK) | (taken.programs.flags & SA_ONSTACK);
  exchange_action(taken.number, &taken.ours, nullptr);
}

/// `body` may run kernels, for which a program's alternate signal stack is far too small.
template <class Body>
void on_large_stack(const ucontext_t& thread, Body body) {
  const byte_span alternate{std::bit_cast<std::uint64_t>(thread.uc_stack.ss_sp), thread.uc_stack.ss_size};
  if (!alternate.contains(std::bit_cast<std::uint64_t>(__builtin_frame_address(0)))) return body();
  void* stack = spare_stack.exchange(nullptr);
  if (stack == nullptr)
    stack = mmap(nullptr, large_stack_bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_STACK,
                 -1, 0);
  if (stack == MAP_FAILED) return body();

  // The alternate stack is switched off meanwhile. The kernel would take it to be free, and put the next signal's frame
  // on top of ours.
  const signal_mask mask = block_all_signals();
  auto elsewhere = [&] {
    const stack_t none{nullptr, SS_DISABLE, 0};
    stack_t programs{};
    bare_system_call(SYS_sigaltstack, &none, &programs);
    change_signal_mask(SIG_SETMASK, mask);
    body();
    block_all_signals();
    bare_system_call(SYS_sigaltstack, &programs);
  };
  warpwise_call_on_stack(
      &elsewhere, [](void* closure) { (*static_cast<decltype(elsewhere)*>(closure))(); },
      static_cast<char*>(stack) + large_stack_bytes);
  change_signal_mask(SIG_SETMASK, mask);
  if (void* other = spare_stack.exchange(stack)) bare_system_call(SYS_munmap, other, large_stack_bytes);
}

/// Returns false for a fault that is the program's own.
bool handle_fault(const siginfo_t& cause, ucontext_t& thread) {
  trap access(std::bit_cast<std::uint64_t>(cause.si_addr), thread);
  if (cause.si_code != SEGV_ACCERR || access.fetches_code()) return false;
  page_guard& guard = page_guard::instance();
  const fault_target target = guard.target_of(access.address, access.writes());
  if (target == fault_target::nothing) return guard.may_retry();

  if (told_of_traps->is_in_checker() ||
      (target != fault_target::twinned && told_of_traps->are_workers_busy())) {
    guard.lend(access.address);
  } else if (target != fault_target::neighbour ||
             (access.is_string_move() &&
              (guard.watches(access.source()) || guard.watches(access.destination())))) {
    on_large_stack(thread, [&] { told_of_traps->on_access(access); });
  } else {
    access.let_through();
  }
  return true;
}

bool is_function(const signal_action& action) {
  return action.handler != SIG_DFL && action.handler != SIG_IGN;
}

/// Does what the kernel would have done.
void pass_to_program(taken_signal& taken, siginfo_t& cause, ucontext_t& thread) {
  const signal_action action = taken.programs;
  const bool is_from_instruction = cause.si_code > 0;
  if (action.handler == SIG_IGN && !is_from_instruction) return;
  on_large_stack(thread, told_of_traps->before_crash);
  if (!is_function(action)) {
    const signal_action fatal{};
    exchange_action(taken.number, &fatal, nullptr);
    // A fault comes again by itself, and then leaves a core dump of the right place.
    if (taken.number != SIGSEGV || !is_from_instruction) std::raise(taken.number);
    return;
  }
  if ((action.flags & SA_RESETHAND) != 0) taken.programs.handler = SIG_DFL;
  const signal_mask own = (action.flags & SA_NODEFER) != 0 ? 0 : mask_of(taken.number);
  change_signal_mask(SIG_BLOCK, (action.mask | own) & ~signals_of_closed_pages);
  // The kernel too passes all three arguments, whichever kind of handler it is.
  // By way of a function with no parameters, which is the one type that compilers let stand for any.
  const auto any_function = reinterpret_cast<void (*)()>(action.handler);
  reinterpret_cast<void (*)(int, siginfo_t*, void*)>(any_function)(taken.number, &cause, &thread);
}

void on_signal(int number, siginfo_t* cause, void* context) {
  ucontext_t& thread = *static_cast<ucontext_t*>(context);
  if (number == SIGTRAP && cause->si_code == TRAP_TRACE) return trap::end_step(thread);
  const int saved = errno;
  const bool is_ours = number == SIGSEGV && handle_fault(*cause, thread);
  errno = saved;
  if (!is_ours) pass_to_program(*find_taken(number), *cause, thread);
}

}  // namespace

void install_signal_handlers(const trap_listener& listener) {
  if (process_with_handlers != 0) return;
  told_of_traps = &listener;
  for (taken_signal& each : taken_signals) {
    exchange_action(each.number, nullptr, &each.programs);
    struct sigaction ours{};
    ours.sa_sigaction = on_signal;
    ours.sa_flags = SA_SIGINFO | SA_NODEFER | SA_RESTART;
    // Through the C library, which adds the code that returns from a handler.
    sigaction(each.number, &ours, nullptr);
    exchange_action(each.number, nullptr, &each.ours);
    follow_programs_stack(each);
  }
  process_with_handlers = getpid();
}

void remove_signal_handlers() {
  if (process_with_handlers.exchange(0) == 0) return;
  for (const taken_signal& each : taken_signals) exchange_action(each.number, &each.programs, nullptr);
}

std::optional<long> change_programs_action(const system_call& call) {
  taken_signal* taken = find_taken(call.arguments[0]);
  if (taken == nullptr || process_with_handlers == 0) return std::nullopt;
  const signal_action before = taken->programs;
  // The child of a vfork resets its handlers, but it shares our memory and its closed pages until it execs.
  const auto* wanted = std::bit_cast<const signal_action*>(call.arguments[1]);
  if (wanted != nullptr && getpid() == process_with_handlers) {
    taken->programs = *wanted;
    follow_programs_stack(*taken);
  }
  if (auto* const answer = std::bit_cast<signal_action*>(call.arguments[2])) *answer = before;
  return 0;
}

}  // namespace checker::host
