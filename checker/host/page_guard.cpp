#include "host/page_guard.hpp"

#include <algorithm>
#include <array>
#include <bit>
#include <cerrno>
#include <csignal>
#include <fstream>
#include <utility>

#include <sys/mman.h>

#include "host/access_width.hpp"

namespace checker::host {
namespace {

constexpr greg_t step_flag = 1 << 8;
constexpr greg_t direction_flag = 1 << 10;
constexpr greg_t fault_was_write = 1 << 1;
constexpr std::uint8_t repeat_prefix = 0xf3, move_bytes = 0xa4, store_bytes = 0xaa;

/// Never destroyed: the program may touch its memory while it exits.
const trap_handlers* handlers = nullptr;

thread_local constinit bool is_stepping = false;

/// A gather may touch a page with each element.
struct step_pages {
  std::array<std::uint64_t, 32> pages;
  std::size_t count;
};
thread_local constinit step_pages opened_for_step{};

bool allow(byte_span pages, int rights) {
  return mprotect(std::bit_cast<void*>(pages.address), pages.bytes, rights) == 0;
}

byte_span page_of(std::uint64_t address) { return {address / page_bytes * page_bytes, page_bytes}; }

bool handle(int signal, const siginfo_t& cause, ucontext_t& thread) {
  if (signal == SIGSEGV) {
    trap access(std::bit_cast<std::uint64_t>(cause.si_addr), thread);
    return cause.si_code == SEGV_ACCERR && handlers->on_trap(access);
  }
  if (signal != SIGTRAP || !std::exchange(is_stepping, false)) return false;
  thread.uc_mcontext.gregs[REG_EFL] &= ~step_flag;
  handlers->after_step();
  return true;
}

/// Stands before the program's own handler of a signal, and passes on what is not ours.
template <int Signal>
class interceptor {
 public:
  /// Again and again, since the program may set a handler at any time.
  static void install() {
    struct sigaction ours{};
    ours.sa_sigaction = on_signal;
    ours.sa_flags = SA_SIGINFO | SA_NODEFER | SA_RESTART;
    struct sigaction found{};
    sigaction(Signal, &ours, &found);
    if (found.sa_sigaction != on_signal) programs = found;
  }

 private:
  static void on_signal(int, siginfo_t* cause, void* thread) {
    const int saved = errno;
    if (!handle(Signal, *cause, *static_cast<ucontext_t*>(thread))) give_back(*cause);
    errno = saved;
  }

  static void give_back(const siginfo_t& cause) {
    handlers->before_crash();
    // Only once, since that handler may pass the signal on to the one that it found, which can be this one.
    const struct sigaction next = std::exchange(programs, {});
    sigaction(Signal, &next, nullptr);
    const bool comes_again = Signal == SIGSEGV && cause.si_code > 0;
    if (!comes_again) std::raise(Signal);
  }

  static inline struct sigaction programs{};
};

}  // namespace

bool is_shared_mapping(byte_span bytes) {
  // "first-end rights ...", where the rights end in s or p.
  std::ifstream maps("/proc/self/maps");
  std::uint64_t first = 0, end = 0;
  char dash = 0;
  for (std::string rights, rest;
       maps >> std::hex >> first >> dash >> end >> rights && std::getline(maps, rest);) {
    if (first < bytes.address + bytes.bytes && bytes.address < end && rights.ends_with('s')) return true;
  }
  return false;
}

const std::uint8_t* trap::code() const {
  return std::bit_cast<const std::uint8_t*>(thread_.uc_mcontext.gregs[REG_RIP]);
}

bool trap::writes() const { return (thread_.uc_mcontext.gregs[REG_ERR] & fault_was_write) != 0; }
std::uint64_t trap::least_bytes() const { return least_width_of(code()); }

void trap::step() {
  is_stepping = true;
  thread_.uc_mcontext.gregs[REG_EFL] |= step_flag;
}

bool trap::is_string_move() const {
  return code()[0] == repeat_prefix && (code()[1] == move_bytes || code()[1] == store_bytes) &&
         (thread_.uc_mcontext.gregs[REG_EFL] & direction_flag) == 0;
}

byte_span trap::source() const {
  return {static_cast<std::uint64_t>(thread_.uc_mcontext.gregs[REG_RSI]),
          code()[1] == move_bytes ? destination().bytes : 0};
}

byte_span trap::destination() const {
  const greg_t* registers = thread_.uc_mcontext.gregs;
  return {static_cast<std::uint64_t>(registers[REG_RDI]), static_cast<std::uint64_t>(registers[REG_RCX])};
}

void trap::move_string() {
  greg_t* registers = thread_.uc_mcontext.gregs;
  if (code()[1] == move_bytes) {
    asm volatile("rep movsb"
                 : "+D"(registers[REG_RDI]), "+S"(registers[REG_RSI]), "+c"(registers[REG_RCX])
                 :
                 : "memory");
  } else {
    asm volatile("rep stosb"
                 : "+D"(registers[REG_RDI]), "+c"(registers[REG_RCX])
                 : "a"(registers[REG_RAX])
                 : "memory");
  }
}

page_guard::page_guard(trap_handlers given) { handlers = new trap_handlers(std::move(given)); }

void page_guard::close(const std::vector<byte_span>& pages) {
  open();
  if (pages.empty()) return;
  interceptor<SIGSEGV>::install();
  interceptor<SIGTRAP>::install();
  interceptor<SIGABRT>::install();
  for (const byte_span& each : pages) {
    if (!closed_.empty() && closed_.back().address + closed_.back().bytes == each.address) {
      closed_.back().bytes += each.bytes;
    } else {
      closed_.push_back(each);
    }
  }
  for (const byte_span& each : closed_) allow(each, PROT_NONE);
  is_closed_ = true;
  ++changes_;
}

void page_guard::open() {
  if (closed_.empty()) return;
  for (const byte_span& each : closed_) allow(each, PROT_READ | PROT_WRITE);
  closed_.clear();
  is_closed_ = false;
  ++changes_;
}

bool page_guard::covers(std::uint64_t address) const {
  const auto after = std::ranges::upper_bound(closed_, address, {}, &byte_span::address);
  return after != closed_.begin() && address - std::prev(after)->address < std::prev(after)->bytes;
}

void page_guard::open_page(std::uint64_t address, bool for_writes) {
  // Huge pages cannot be split, and a process has only so many mappings.
  if (!allow(page_of(address), for_writes ? PROT_READ | PROT_WRITE : PROT_READ)) open();
}

void page_guard::open_for_step(std::uint64_t address) {
  open_page(address, true);
  if (opened_for_step.count < opened_for_step.pages.size())
    opened_for_step.pages[opened_for_step.count++] = address;
}

void page_guard::end_step() {
  while (opened_for_step.count != 0) {
    const std::uint64_t address = opened_for_step.pages[--opened_for_step.count];
    if (covers(address)) allow(page_of(address), PROT_NONE);
  }
}

}  // namespace checker::host
