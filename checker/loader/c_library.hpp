#pragma once

#include <cstdint>
#include <string_view>
#include <utility>

#include "loader/elf_file.hpp"

namespace checker::loader {

/// The program's C library, which is not ours, when it has just been mapped.
class c_library {
 public:
  c_library(const char* path, std::uintptr_t load_address) : file_(path), load_address_(load_address) {}

  /// 0 if it has no such function.
  std::uintptr_t address_of(std::string_view name) const;

  /// Makes every call of a function, the library's own too, go to the one that `slot` points at. Returns false if it cannot.
  bool replace(std::string_view name, const void* slot) const;

  /// Makes all that look up the name find another function. The library's own stays as it is, and can still be called.
  void export_instead(std::string_view name, std::uintptr_t function) const;

  /// Its machine code as the file has it, and the address at which that is mapped.
  std::pair<std::string_view, std::uintptr_t> code() const {
    return {file_.section(".text"), load_address_ + file_.address_of_section(".text")};
  }

  /// For `set_programs_errno`.
  bool find_errno() const;

 private:
  elf_file file_;
  std::uintptr_t load_address_;
};

void set_programs_errno(int value);

}  // namespace checker::loader
