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

std::string_view elf_file::section(std::string_view name) const {
  for (const Elf64_Shdr& each : sections_) {
    if (text_at(section_names_, each.sh_name) == name) return part(whole_, each.sh_offset, each.sh_size);
  }
  return {};
}

std::uint64_t elf_file::exported(std::string_view name) const {
  const std::string_view names = section(".dynstr");
  for (const Elf64_Sym& each : records_in<Elf64_Sym>(section(".dynsym"))) {
    if (text_at(names, each.st_name) == name) return each.st_value;
  }
  return 0;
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
