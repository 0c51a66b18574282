#include "loader/elf_file.hpp"

#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

namespace checker::loader {

elf_file::elf_file(const char* path) {
  const int descriptor = open(path, O_RDONLY | O_CLOEXEC);
  if (descriptor < 0) return;
  const auto size = static_cast<std::size_t>(lseek(descriptor, 0, SEEK_END));
  const void* mapping = mmap(nullptr, size, PROT_READ, MAP_PRIVATE, descriptor, 0);
  close(descriptor);
  if (mapping == MAP_FAILED) return;
  whole_ = {static_cast<const char*>(mapping), size};
  if (size < sizeof(Elf64_Ehdr)) return;

  const Elf64_Ehdr& header = records_in<Elf64_Ehdr>(whole_)[0];
  segments_ = records_in<Elf64_Phdr>(part(whole_, header.e_phoff, header.e_phnum * sizeof(Elf64_Phdr)));
  sections_ = records_in<Elf64_Shdr>(part(whole_, header.e_shoff, header.e_shnum * sizeof(Elf64_Shdr)));
  if (header.e_shstrndx < sections_.size())
    section_names_ =
        part(whole_, sections_[header.e_shstrndx].sh_offset, sections_[header.e_shstrndx].sh_size);
}

elf_file::~elf_file() {
  if (!whole_.empty()) munmap(const_cast<char*>(whole_.data()), whole_.size());
}

const Elf64_Shdr* elf_file::find_section(std::string_view name) const {
  for (const Elf64_Shdr& each : sections_) {
    if (text_at(section_names_, each.sh_name) == name) return &each;
  }
  return nullptr;
}

std::string_view elf_file::section(std::string_view name) const {
  const Elf64_Shdr* found = find_section(name);
  return found != nullptr ? part(whole_, found->sh_offset, found->sh_size) : std::string_view();
}

std::uint64_t elf_file::address_of_section(std::string_view name) const {
  const Elf64_Shdr* found = find_section(name);
  return found != nullptr ? found->sh_addr : 0;
}

const Elf64_Sym* elf_file::find_entry(std::string_view name, std::size_t skipped) const {
  const std::string_view names = section(".dynstr");
  for (const Elf64_Sym& each : records_in<Elf64_Sym>(section(".dynsym")).subspan(skipped)) {
    const std::string_view start = part(names, each.st_name, name.size() + 1);
    if (start.ends_with('\0') && start.starts_with(name) && start.size() > name.size()) return &each;
  }
  return nullptr;
}

std::uint64_t elf_file::address_of_entry(std::string_view name, std::uint64_t after) const {
  const std::size_t skipped =
      after != 0 ? (after - address_of_section(".dynsym")) / sizeof(Elf64_Sym) + 1 : 0;
  const auto* found = reinterpret_cast<const char*>(find_entry(name, skipped));
  return found != nullptr ? address_of_section(".dynsym") + (found - section(".dynsym").data()) : 0;
}

std::uint64_t elf_file::exported(std::string_view name) const {
  const Elf64_Sym* found = find_entry(name);
  return found != nullptr ? found->st_value : 0;
}

std::string_view elf_file::bytes_at(std::uint64_t address) const {
  for (const Elf64_Phdr& each : segments_) {
    if (each.p_type == PT_LOAD && address - each.p_vaddr < each.p_filesz)
      return part(part(whole_, each.p_offset, each.p_filesz), address - each.p_vaddr);
  }
  return {};
}

std::uint64_t elf_file::address_of_segment(std::uint32_t type) const {
  for (const Elf64_Phdr& each : segments_) {
    if (each.p_type == type) return each.p_vaddr;
  }
  return 0;
}

}  // namespace checker::loader
