// For replacing a function in a file that has just been mapped, in this process's memory only.
#pragma once

#include <bit>
#include <cstdint>

#include <sys/mman.h>
#include <unistd.h>

namespace checker::loader {

/// movabs r11, slot; jmp [r11].
struct [[gnu::packed]] jump {
  char load[2] = {'\x49', '\xbb'};
  const void* slot = nullptr;
  char go[3] = {'\x41', '\xff', '\x23'};
};

/// Returns false if the system forbids it.
inline bool protect(std::uintptr_t first, std::uintptr_t end, int rights) {
  const std::uintptr_t page = first & -static_cast<std::uintptr_t>(getpagesize());
  return mprotect(std::bit_cast<void*>(page), end - page, rights) == 0;
}

}  // namespace checker::loader
