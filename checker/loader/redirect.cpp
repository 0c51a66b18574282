#include "loader/redirect.hpp"

#include <algorithm>
#include <atomic>
#include <bit>
#include <cstring>
#include <new>

#include "loader/jump.hpp"
#include "loader/runtime_link.hpp"
#include "loader/static_runtime.hpp"

#if defined(__x86_64__)

namespace checker::loader {
namespace {

/// Where a redirected function leads. Our runtime cannot be loaded while the dynamic linker is mapping a file,
/// so at first that is `bind_on_first_call`.
struct slot {
  std::atomic<void*> target;
  const char* name;
};

struct library_slot {
  slot through;
  /// For a function that is shorter than a jump, and may have another right behind it. Its symbol is made to lead here.
  jump spare_entry = {};
};

std::array<slot, std::size(runtime_names)> runtime_slots;

/// These touch neither a handle nor a device, so the library's own code can answer.
bool needs_no_device(std::string_view name) {
  return std::ranges::any_of(std::array{"GetStatus", "GetErrorString", "GetProperty", "Version", "Logger"},
                             [&](const char* part) { return name.find(part) != std::string_view::npos; });
}

void* ask_runtime(const char* finder, const char* name) {
  return reinterpret_cast<void* (*)(const char*)>(runtime_function(finder))(name);
}

void write_jump(std::uintptr_t address, const slot& through) {
  const jump code{.slot = &through.target};
  std::memcpy(std::bit_cast<void*>(address), &code, sizeof code);
}

}  // namespace

extern "C" [[gnu::used]] void* bind_slot(slot* unbound) {
  // A library's call is looked up each time, so that each test that makes a refused one fails.
  const std::string_view name = unbound->name;
  if (name.starts_with(blas_prefix)) return ask_runtime("warpwise_blas_function", unbound->name);
  if (name.starts_with(nccl_prefix)) return ask_runtime("warpwise_nccl_function", unbound->name);
  return unbound->target = runtime_function(unbound->name);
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
    // NOLINTNEXTLINE(bugprone-suspicious-stringview-data-usage): each is a whole literal.
    runtime_slots[i].name = runtime_names[i].data();
    if (runtime_slots[i].target == nullptr)
      runtime_slots[i].target = reinterpret_cast<void*>(bind_on_first_call);
    write_jump(load_address + found[i], runtime_slots[i]);
  }
  allow(PROT_READ | PROT_EXEC);
}

void redirect_library(const char* path, std::uintptr_t load_address, std::string_view prefix) {
  const elf_file file(path);
  const auto symbols = elf_file::records_in<Elf64_Sym>(file.section(".dynsym"));
  const auto* names = std::bit_cast<const char*>(load_address + file.address_of_section(".dynstr"));
  const std::uintptr_t code = load_address + file.address_of_section(".text");
  const std::uintptr_t table = load_address + file.address_of_section(".dynsym");
  // They must last as long as the library, which is hardly ever unloaded.
  const std::size_t bytes = symbols.size() * sizeof(library_slot);
  auto* slots = static_cast<library_slot*>(
      mmap(nullptr, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0));
  const auto allow = [&](int rights) {
    const auto first_slot = std::bit_cast<std::uintptr_t>(slots);
    if (slots == MAP_FAILED || !protect(code, code + file.section(".text").size(), rights) ||
        !protect(table, table + symbols.size() * sizeof(Elf64_Sym), rights) ||
        !protect(first_slot, first_slot + bytes, rights))
      refuse(path, "this system does not let its functions be replaced");
  };

  allow(PROT_READ | PROT_WRITE);
  for (std::size_t i = 0; i < symbols.size(); ++i) {
    const std::string_view name = names + symbols[i].st_name;
    if (symbols[i].st_shndx == SHN_UNDEF || ELF64_ST_TYPE(symbols[i].st_info) != STT_FUNC ||
        !name.starts_with(prefix) || needs_no_device(name))
      continue;
    auto* const own = new (slots + i)
        library_slot{{reinterpret_cast<void*>(bind_on_first_call), names + symbols[i].st_name}};
    std::uintptr_t entry = load_address + symbols[i].st_value;
    if (symbols[i].st_size < sizeof(jump)) {
      entry = std::bit_cast<std::uintptr_t>(&own->spare_entry);
      std::bit_cast<Elf64_Sym*>(table)[i].st_value = entry - load_address;
    }
    write_jump(entry, own->through);
  }
  allow(PROT_READ | PROT_EXEC);
}

}  // namespace checker::loader

#else

// The static runtime then asks our driver for its undocumented tables, and is refused.
void checker::loader::redirect_static_runtime(const char*, std::uintptr_t) {}
void checker::loader::redirect_library(const char*, std::uintptr_t, std::string_view) {}

#endif
