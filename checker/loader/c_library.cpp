#include "loader/c_library.hpp"

#include <bit>
#include <cstring>

#include "loader/jump.hpp"

namespace checker::loader {
namespace {

int* (*programs_errno)();

}  // namespace

std::uintptr_t c_library::address_of(std::string_view name) const {
  const std::uint64_t offset = file_.exported(name);
  return offset != 0 ? load_address_ + offset : 0;
}

bool c_library::replace(std::string_view name, const void* slot) const {
  const jump code{.slot = slot};
  const std::uintptr_t start = address_of(name);
  // Never without the right to run, which a system might not give back.
  if (start == 0 || !protect(start, start + sizeof code, PROT_READ | PROT_WRITE | PROT_EXEC)) return false;
  std::memcpy(std::bit_cast<void*>(start), &code, sizeof code);
  return protect(start, start + sizeof code, PROT_READ | PROT_EXEC);
}

void c_library::export_instead(std::string_view name, std::uintptr_t function) const {
  for (std::uint64_t offset = 0; (offset = file_.address_of_entry(name, offset)) != 0;) {
    const std::uintptr_t start = load_address_ + offset, end = start + sizeof(Elf64_Sym);
    // Some linkers put the table on the same pages as code.
    if (!protect(start, end, PROT_READ | PROT_WRITE | PROT_EXEC)) return;
    std::bit_cast<Elf64_Sym*>(start)->st_value = function - load_address_;
    protect(start, end, PROT_READ | PROT_EXEC);
  }
}

bool c_library::find_errno() const {
  programs_errno = std::bit_cast<int* (*)()>(address_of("__errno_location"));
  return programs_errno != nullptr;
}

void set_programs_errno(int value) { *programs_errno() = value; }

}  // namespace checker::loader
