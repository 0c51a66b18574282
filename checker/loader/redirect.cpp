#include "loader/redirect.hpp"

#include <algorithm>
#include <atomic>
#include <bit>
#include <cstring>

#include "loader/jump.hpp"
#include "loader/runtime_link.hpp"
#include "loader/static_runtime.hpp"

#if defined(__x86_64__)

namespace checker::loader {
namespace {

/// Where each of `runtime_names` leads. Our runtime cannot be loaded while the dynamic linker is mapping a file,
/// so at first that is `bind_on_first_call`.
std::array<std::atomic<void*>, std::size(runtime_names)> slots;

}  // namespace

extern "C" [[gnu::used]] void* bind_slot(std::atomic<void*>* slot) {
  // NOLINTNEXTLINE(bugprone-suspicious-stringview-data-usage): each is a whole literal.
  return *slot = runtime_function(runtime_names[slot - slots.data()].data());
}

/// Takes its slot in r11, and keeps the arguments, none of which is in a vector register.
extern "C" [[gnu::naked]] void bind_on_first_call() {
  asm(R"(
    push %rdi; push %rsi; push %rdx; push %rcx; push %r8; push %r9; push %rbp
    mov %r11, %rdi
    call bind_slot
    pop %rbp; pop %r9; pop %r8; pop %rcx; pop %rdx; pop %rsi; pop %rdi
    jmp *%rax
  )");
}

void redirect_static_runtime(const char* path, std::uintptr_t load_address) {
  const entry_addresses found = find_static_runtime(elf_file(path));
  const std::uint64_t last = std::ranges::max(found);
  if (last == 0) return;
  const std::uint64_t first = std::ranges::min(found, {}, [](std::uint64_t each) { return each - 1; });
  const auto allow = [&](int rights) {
    if (!protect(load_address + first, load_address + last + sizeof(jump), rights))
      refuse(path,
             "this system does not let its static CUDA runtime be replaced. Build it with -cudart shared");
  };

  allow(PROT_READ | PROT_WRITE);
  for (std::size_t i = 0; i < found.size(); ++i) {
    if (found[i] == 0) continue;
    if (slots[i] == nullptr) slots[i] = reinterpret_cast<void*>(bind_on_first_call);
    const jump code{.slot = &slots[i]};
    std::memcpy(std::bit_cast<void*>(load_address + found[i]), &code, sizeof code);
  }
  allow(PROT_READ | PROT_EXEC);
}

}  // namespace checker::loader

#else

// The static runtime then asks our driver for its undocumented tables, and is refused.
void checker::loader::redirect_static_runtime(const char*, std::uintptr_t) {}

#endif
