#include "ptx/cubin_file.hpp"

#include <algorithm>
#include <cstring>

#include <elf.h>

#include "ptx/errors.hpp"

namespace checker::ptx {
namespace {

constexpr std::uint64_t largest_cubin = std::uint64_t{4} << 30;

/// From this version on, the source's target is in a note, and no longer in the header's flags.
constexpr int abi_with_notes = 8;
constexpr std::size_t source_target_in_note = 26;

/// A record of a section whose name starts with ".nv.info".
struct attribute {
  static constexpr std::uint8_t frame_bytes = 0x11, registers = 0x2f, trades_registers = 0x54;
  /// In this format `value` is the size of what follows.
  static constexpr std::uint8_t sized = 4;

  std::uint8_t format;
  std::uint8_t name;
  std::uint16_t value;
};

std::string_view part_of(std::string_view all, std::uint64_t offset,
                         std::uint64_t size = std::string_view::npos) {
  return all.substr(std::min(offset, all.size()), size);
}

/// Bytes past the end are zero.
template <class Record>
Record read_at(std::string_view bytes, std::uint64_t offset) {
  Record record{};
  part_of(bytes, offset).copy(reinterpret_cast<char*>(&record), sizeof record);
  return record;
}

std::string_view text_at(std::string_view table, std::uint64_t offset) {
  const std::string_view rest = part_of(table, offset);
  return rest.substr(0, rest.find('\0'));
}

/// Their contents, by name.
std::map<std::string_view, std::string_view> sections_of(std::string_view cubin) {
  const auto header = read_at<Elf64_Ehdr>(cubin, 0);
  const auto section = [&](int i) {
    return read_at<Elf64_Shdr>(cubin, header.e_shoff + i * sizeof(Elf64_Shdr));
  };
  const auto contents = [&](int i) { return part_of(cubin, section(i).sh_offset, section(i).sh_size); };
  std::map<std::string_view, std::string_view> sections;
  for (int i = 0; i < header.e_shnum; ++i)
    sections.emplace(text_at(contents(header.e_shstrndx), section(i).sh_name), contents(i));
  return sections;
}

/// Calls `visit(name, payload)` for each.
template <class Visit>
void for_each_attribute(std::string_view section, Visit visit) {
  for (std::size_t at = 0; at < section.size();) {
    const auto next = read_at<attribute>(section, at);
    const std::size_t size = next.format == attribute::sized ? next.value : 0;
    visit(next.name, part_of(section, at + sizeof next, size));
    at += sizeof next + size;
  }
}

}  // namespace

bool is_cubin(const void* code) { return std::strncmp(static_cast<const char*>(code), ELFMAG, SELFMAG) == 0; }

std::string_view bytes_of_cubin(const void* cubin) {
  const auto* start = static_cast<const char*>(cubin);
  const auto header = read_at<Elf64_Ehdr>({start, sizeof(Elf64_Ehdr)}, 0);
  if (header.e_shoff > largest_cubin || header.e_phoff > largest_cubin)
    throw refusal("its cubin is damaged; build it again");
  return {start, std::max({sizeof header, header.e_shoff + header.e_shnum * sizeof(Elf64_Shdr),
                           header.e_phoff + header.e_phnum * sizeof(Elf64_Phdr)})};
}

std::string_view section_named(std::string_view cubin, std::string_view wanted) {
  return sections_of(cubin)[wanted];
}

int machine_target_of(std::string_view cubin) {
  const auto header = read_at<Elf64_Ehdr>(cubin, 0);
  return static_cast<int>(header.e_flags >> (header.e_ident[EI_ABIVERSION] < abi_with_notes ? 0 : 8) & 0xff);
}

int source_target_of(std::string_view cubin) {
  const auto header = read_at<Elf64_Ehdr>(cubin, 0);
  if (header.e_ident[EI_ABIVERSION] < abi_with_notes) return static_cast<int>(header.e_flags >> 16 & 0xff);
  return read_at<std::uint16_t>(section_named(cubin, ".note.nv.cuinfo"), source_target_in_note);
}

resource_table resources_in(std::string_view cubin) {
  auto sections = sections_of(cubin);
  resource_table table;
  for_each_attribute(sections[".nv.info"], [&](std::uint8_t name, std::string_view payload) {
    if (name != attribute::registers && name != attribute::frame_bytes) return;
    const auto symbol =
        read_at<Elf64_Sym>(sections[".symtab"], read_at<std::uint32_t>(payload, 0) * sizeof(Elf64_Sym));
    resources& own = table[std::string(text_at(sections[".strtab"], symbol.st_name))];
    const auto value = read_at<std::uint32_t>(payload, 4);
    if (name == attribute::registers) own.registers = static_cast<int>(std::min(value, 255U));
    if (name == attribute::frame_bytes) own.frame_bytes = value;
  });
  for (auto& [function, own] : table) {
    const auto details = sections.find(".nv.info." + function);
    if (details == sections.end()) continue;
    for_each_attribute(details->second, [&own = own](std::uint8_t name, std::string_view) {
      own.trades_registers = own.trades_registers || name == attribute::trades_registers;
    });
  }
  return table;
}

}  // namespace checker::ptx
