#include "host/trap.hpp"

#include <array>
#include <bit>
#include <cstring>
#include <string_view>

#include <pthread.h>
#include <sys/uio.h>
#include <unistd.h>

#include "host/bare_system_call.hpp"
#include "host/machine_code.hpp"
#include "host/page_guard.hpp"

namespace checker::host {
namespace {

constexpr greg_t step_flag = 1 << 8;
constexpr greg_t direction_flag = 1 << 10;
constexpr greg_t fault_was_write = 1 << 1;
constexpr greg_t fault_was_fetch = 1 << 4;
constexpr std::uint8_t repeat_prefix = 0xf3, move_bytes = 0xa4, store_bytes = 0xaa;
/// A function that calls no other keeps its variables this far below the stack pointer.
constexpr greg_t red_zone_bytes = 128;

}  // namespace

const std::uint8_t* trap::code() const {
  return std::bit_cast<const std::uint8_t*>(thread_.uc_mcontext.gregs[REG_RIP]);
}

bool trap::writes() const { return (thread_.uc_mcontext.gregs[REG_ERR] & fault_was_write) != 0; }
bool trap::fetches_code() const { return (thread_.uc_mcontext.gregs[REG_ERR] & fault_was_fetch) != 0; }
std::uint64_t trap::least_bytes() const { return least_width_at(thread_.uc_mcontext.gregs[REG_RIP]); }

std::uint64_t trap::state_of_thread() const {
  const mcontext_t& machine = thread_.uc_mcontext;
  struct {
    std::array<greg_t, REG_RIP> registers;
    decltype(machine.fpregs->_xmm) vectors;
    std::array<char, 1024> stack;
  } state{};
  std::memcpy(state.registers.data(), machine.gregs, sizeof state.registers);
  std::memcpy(state.vectors, machine.fpregs->_xmm, sizeof state.vectors);
  // Unlike memcpy, this stops where the stack ends.
  const iovec to{state.stack.data(), state.stack.size()};
  const iovec from{std::bit_cast<void*>(machine.gregs[REG_RSP] - red_zone_bytes), state.stack.size()};
  bare_system_call(SYS_process_vm_readv, getpid(), &to, 1, &from, 1);
  return std::hash<std::string_view>()({reinterpret_cast<const char*>(&state), sizeof state});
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

void trap::let_through() {
  page_guard& guard = page_guard::instance();
  if (!is_string_move()) {
    if (guard.hold(pthread_self(), page_of(address))) thread_.uc_mcontext.gregs[REG_EFL] |= step_flag;
    return;
  }
  const auto holder = std::bit_cast<std::uint64_t>(this);
  for (const byte_span each : {source(), destination()}) guard.hold(holder, each);
  move_string();
  guard.release(holder);
}

void trap::end_step(ucontext_t& thread) {
  page_guard::instance().release(pthread_self());
  thread.uc_mcontext.gregs[REG_EFL] &= ~step_flag;
}

}  // namespace checker::host
