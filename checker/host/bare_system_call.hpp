#pragma once

#include <array>
#include <cstdint>
#include <type_traits>

#include <sys/syscall.h>

namespace checker::host {

using system_arguments = std::array<long, 6>;

/// Goes past the C library, so the loader does not see it and `errno` stays. An error is a negative number.
inline long bare_system_call_with(long number, const system_arguments& given) {
  long result = number;
  asm volatile("mov %4, %%r10; mov %5, %%r8; mov %6, %%r9; syscall"
               : "+a"(result)
               : "D"(given[0]), "S"(given[1]), "d"(given[2]), "r"(given[3]), "r"(given[4]), "r"(given[5])
               : "rcx", "r8", "r9", "r10", "r11", "memory");
  return result;
}

template <class... Arguments>
long bare_system_call(long number, Arguments... given) {
  [[maybe_unused]] const auto as_word = []<class Value>(Value value) {
    if constexpr (std::is_pointer_v<Value>) {
      return reinterpret_cast<long>(value);
    } else {
      return static_cast<long>(value);
    }
  };
  return bare_system_call_with(number, {as_word(given)...});
}

}  // namespace checker::host
