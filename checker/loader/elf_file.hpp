#pragma once

#include <cstdint>
#include <span>
#include <string_view>

#include <elf.h>

namespace checker::loader {

/// A program's or a library's file. Whatever is missing or out of bounds reads as empty.
class elf_file {
 public:
  explicit elf_file(const char* path);
  elf_file(const elf_file&) = delete;
  elf_file& operator=(const elf_file&) = delete;
  ~elf_file();

  std::string_view section(std::string_view name) const;

  /// Before relocation. 0 if it has no such section.
  std::uint64_t address_of_section(std::string_view name) const;

  /// The address, before relocation, of a name's first entry after `after` in the table of exported names; or 0. Each version has an entry.
  std::uint64_t address_of_entry(std::string_view name, std::uint64_t after = 0) const;

  /// The address, before relocation, of a name that it exports; or 0.
  std::uint64_t exported(std::string_view name) const;

  /// From an address before relocation to the end of its segment.
  std::string_view bytes_at(std::uint64_t address) const;

  /// 0 if it has no such segment.
  std::uint64_t address_of_segment(std::uint32_t type) const;

  template <class Record>
  static std::span<const Record> records_in(std::string_view bytes) {
    return {reinterpret_cast<const Record*>(bytes.data()), bytes.size() / sizeof(Record)};
  }

  static std::string_view part(std::string_view bytes, std::uint64_t offset, std::uint64_t size = -1) {
    return offset < bytes.size()
               ? std::string_view(bytes.data() + offset, std::min(size, bytes.size() - offset))
               : std::string_view();
  }

  /// Up to the first zero.
  static std::string_view text_at(std::string_view bytes, std::uint64_t offset = 0) {
    const std::string_view rest = part(bytes, offset);
    return part(rest, 0, rest.find('\0'));
  }

 private:
  const Elf64_Shdr* find_section(std::string_view name) const;
  const Elf64_Sym* find_entry(std::string_view name, std::size_t skipped = 0) const;

  std::string_view whole_;
  std::span<const Elf64_Phdr> segments_;
  std::span<const Elf64_Shdr> sections_;
  std::string_view section_names_;
};

}  // namespace checker::loader
