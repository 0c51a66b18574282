#include "loader/system_call_sites.hpp"

#include <algorithm>
#include <bit>
#include <cstring>

#include "loader/jump.hpp"

/// Takes a system call in the kernel's registers. rcx holds the address of a `syscall` instruction, to which it jumps
/// if the call is left alone, and past which it jumps otherwise. r11 holds the place in the C library that the call came
/// from, for whoever unwinds the stack. Like the instruction, it changes no other register, and not the red zone.
extern "C" void warpwise_enter_system_call();
asm(R"(
  .pushsection .text
  .type warpwise_enter_system_call, @function
warpwise_enter_system_call:
  .cfi_startproc
  .cfi_def_cfa %rsp, 0
  .cfi_register %rip, %r11
  lea -128(%rsp), %rsp
  .cfi_adjust_cfa_offset 128
  push %r11
  .cfi_adjust_cfa_offset 8
  .cfi_offset %rip, -136
  push %rbp
  .cfi_adjust_cfa_offset 8
  .cfi_offset %rbp, -144
  mov %rsp, %rbp
  .cfi_def_cfa_register %rbp
  pushf; push %rcx; push %r9; push %r8; push %r10; push %rdx; push %rsi; push %rdi; push %rax
  mov %rsp, %rdi
  sub $256, %rsp
  and $-16, %rsp
  .irp i, 0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15
  movaps %xmm\i, 16 * \i(%rsp)
  .endr
  call warpwise_serve_system_call
  .irp i, 0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15
  movaps 16 * \i(%rsp), %xmm\i
  .endr
  lea -72(%rbp), %rsp
  pop %rax; pop %rdi; pop %rsi; pop %rdx; pop %r10; pop %r8; pop %r9; pop %rcx; popf
  pop %rbp
  .cfi_def_cfa %rsp, 136
  .cfi_restore %rbp
  pop %r11
  .cfi_def_cfa_offset 128
  .cfi_register %rip, %r11
  lea 128(%rsp), %rsp
  .cfi_def_cfa_offset 0
  jmp *%rcx
  .cfi_endproc
  .popsection
)");

namespace checker::loader {
namespace {

using namespace std::string_view_literals;

constexpr std::string_view instruction = "\x0f\x05";
/// The two sizes of the comparison with -4096 or -4095 that tells an error from a result.
constexpr std::array comparisons{"\x48\x3d\x00\xf0\xff\xff"sv, "\x48\x3d\x01\xf0\xff\xff"sv,
                                 "\x3d\x00\xf0\xff\xff"sv};
constexpr char move_to_eax = '\xb8', near_jump = '\xe9';
/// Of both of those.
constexpr std::size_t five_bytes = 5;
constexpr std::size_t room_for_detours = 64 << 10;
constexpr std::size_t longest_detour = 48;
/// No function of the C library that makes a system call is longer.
constexpr std::size_t longest_function = 4096;

long (*handler_of_calls)(const host::system_call&);

/// As `warpwise_enter_system_call` pushes them.
struct saved_registers {
  long number_or_result;
  host::system_arguments arguments;
  std::uintptr_t next_instruction;
};

/// These return on another stack, or twice, or never.
bool must_stay_in_place(long number) {
  return number == SYS_clone || number == SYS_clone3 || number == SYS_fork || number == SYS_vfork ||
         number == SYS_rt_sigreturn || number == SYS_exit || number == SYS_arch_prctl;
}

/// The number of the system call, if the instruction before it is `mov $number, %eax`. Otherwise -1.
long number_before(std::string_view code, std::size_t at) {
  if (at < 2 * five_bytes || code[at - five_bytes] != move_to_eax) return -1;
  // The same five bytes also end a move to r8d, whose prefix reads as "A", a load from r8, and a store to the stack.
  const std::string_view before = elf_file::part(code, 0, at - five_bytes);
  for (const std::string_view other : {"A"sv, "\x8b"sv, "\x8d"sv, "\xc7\x45"sv, "\xc7\x44\x24"sv}) {
    if (before.ends_with(other)) return -1;
  }
  std::uint32_t number = 0;
  std::memcpy(&number, &code[at - sizeof number], sizeof number);
  return number < 1024 ? static_cast<long>(number) : -1;
}

/// Whether any bytes within `reach` look like the last ones of a jump to the target, and so hold its distance.
template <class Distance>
bool has_distance_to(std::string_view code, std::size_t target, std::size_t reach,
                     bool (*is_jump)(std::uint8_t)) {
  const std::size_t end = std::min(target + reach, code.size() - sizeof(Distance));
  for (std::size_t at = target - std::min(target - 1, reach); at < end; ++at) {
    Distance distance = 0;
    std::memcpy(&distance, &code[at], sizeof distance);
    if (at + sizeof distance + distance == target && is_jump(code[at - 1])) [[unlikely]]
      return true;
  }
  return false;
}

bool may_be_target_of_jump(std::string_view code, std::size_t target) {
  const auto is_short_jump = [](std::uint8_t opcode) { return opcode == 0xeb || opcode >> 4 == 7; };
  const auto is_near_jump = [](std::uint8_t opcode) { return opcode == 0xe9 || opcode >> 4 == 8; };
  return has_distance_to<std::int8_t>(code, target, INT8_MAX + 1, is_short_jump) ||
         has_distance_to<std::int32_t>(code, target, longest_function, is_near_jump);
}

/// Like `find`, but for the rarer of the two bytes, since this runs at the start of every process.
std::size_t find_instruction(std::string_view code, std::size_t from) {
  std::size_t second = code.find(instruction[1], from + 1);
  while (second != std::string_view::npos && code[second - 1] != instruction[0])
    second = code.find(instruction[1], second + 1);
  return second != std::string_view::npos ? second - 1 : second;
}

/// Writes machine code.
class emitter {
 public:
  explicit emitter(char* start) : next_(start) {}

  char* next() const { return next_; }
  void put(std::string_view bytes) { next_ = std::ranges::copy(bytes, next_).out; }

  void jump_to(const char* target) { put_relative({&near_jump, 1}, target); }
  void load_rcx(const char* address) { put_relative("\x48\x8d\x0d", address); }
  void load_r11(const char* address) { put_relative("\x4c\x8d\x1d", address); }
  void jump_through(const char* slot) { put_relative("\xff\x25", slot); }
  static constexpr std::size_t bytes_of_load = 7, bytes_of_jump_through = 6;

 private:
  void put_relative(std::string_view opcode, const char* target) {
    put(opcode);
    const auto distance = static_cast<std::int32_t>(
        std::bit_cast<std::uintptr_t>(target) - std::bit_cast<std::uintptr_t>(next_ + sizeof(std::int32_t)));
    put({reinterpret_cast<const char*>(&distance), sizeof distance});
  }

  char* next_;
};

/// `site` is the instruction in memory, and `code[at]` is the same in the file, which does not change.
void divert(std::string_view code, std::size_t at, char* site, emitter& detours, const char* slot) {
  const char* const detour = detours.next();
  if (const long number = number_before(code, at); number >= 0) {
    if (must_stay_in_place(number)) return;
    detours.put({&code[at - five_bytes], five_bytes});
    detours.load_r11(site + instruction.size());
    detours.load_rcx(site);
    detours.jump_through(slot);
    return emitter(site - five_bytes).jump_to(detour);
  }

  // Otherwise the jump takes the place of the instruction and of the comparison after it.
  const std::string_view rest = elf_file::part(code, at + instruction.size());
  const auto* comparison =
      std::ranges::find_if(comparisons, [&](auto each) { return rest.starts_with(each); });
  if (comparison == comparisons.end() || may_be_target_of_jump(code, at + instruction.size())) return;
  detours.load_r11(site + instruction.size());
  detours.load_rcx(detours.next() + emitter::bytes_of_load + emitter::bytes_of_jump_through);
  detours.jump_through(slot);
  detours.put(instruction);
  detours.put(*comparison);
  detours.jump_to(site + instruction.size() + comparison->size());
  emitter(site).jump_to(detour);
}

}  // namespace

extern "C" [[gnu::used]] void warpwise_serve_system_call(saved_registers& saved) {
  if (must_stay_in_place(saved.number_or_result)) return;
  saved.number_or_result = handler_of_calls({saved.number_or_result, saved.arguments});
  saved.next_instruction += instruction.size();
}

void divert_system_call_sites(const c_library& library, long (*handler)(const host::system_call&)) {
  handler_of_calls = handler;
  const auto [code, start] = library.code();
  const std::uintptr_t end = start + code.size();
  void* const room =
      mmap(nullptr, room_for_detours, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  const auto first = std::bit_cast<std::uintptr_t>(room);
  const bool is_in_reach = std::max(end, first + room_for_detours) - std::min(start, first) < INT32_MAX;
  constexpr int all_rights = PROT_READ | PROT_WRITE | PROT_EXEC;
  if (room == MAP_FAILED || code.empty() || !is_in_reach ||
      !protect(first, first + room_for_detours, all_rights) || !protect(start, end, all_rights))
    return;

  char* const slot = static_cast<char*>(room);
  emitter detours(slot);
  const auto entry = std::bit_cast<std::array<char, sizeof(void*)>>(&warpwise_enter_system_call);
  detours.put({entry.data(), entry.size()});
  for (std::size_t at = find_instruction(code, 0);
       at != std::string_view::npos && detours.next() + longest_detour <= slot + room_for_detours;
       at = find_instruction(code, at + 1))
    divert(code, at, std::bit_cast<char*>(start + at), detours, slot);
  protect(start, end, PROT_READ | PROT_EXEC);
  protect(first, first + room_for_detours, PROT_READ | PROT_EXEC);
}

}  // namespace checker::loader
