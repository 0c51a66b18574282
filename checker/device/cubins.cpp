#include "device/cubins.hpp"

#include <algorithm>
#include <cstring>
#include <fstream>

#include <elf.h>
#include <fmt/format.h>
#include <unistd.h>

#include "ptx/errors.hpp"

namespace checker::device {
namespace {

constexpr char module_separator = '\0';
constexpr std::uint64_t largest_cubin = std::uint64_t{4} << 30;

template <class Record>
Record read_at(const void* cubin, std::uint64_t offset) {
  Record record;
  std::memcpy(&record, static_cast<const char*>(cubin) + offset, sizeof record);
  return record;
}

/// The interfaces pass no size, so the headers have to be believed.
std::string_view bytes_of(const void* cubin) {
  const auto header = read_at<Elf64_Ehdr>(cubin, 0);
  if (header.e_shoff > largest_cubin || header.e_phoff > largest_cubin)
    throw refusal("its cubin is damaged; build it again");
  return {static_cast<const char*>(cubin),
          std::max({sizeof header, header.e_shoff + header.e_shnum * sizeof(Elf64_Shdr),
                    header.e_phoff + header.e_phnum * sizeof(Elf64_Phdr)})};
}

std::string_view section_named(const void* cubin, std::string_view wanted) {
  const std::string_view whole = bytes_of(cubin);
  const auto header = read_at<Elf64_Ehdr>(cubin, 0);
  const auto section = [&](int i) {
    return read_at<Elf64_Shdr>(cubin, header.e_shoff + i * sizeof(Elf64_Shdr));
  };
  const auto part = [](std::string_view all, std::uint64_t offset, std::uint64_t size) {
    return all.substr(std::min(offset, all.size()), size);
  };
  if (header.e_shstrndx >= header.e_shnum) return {};
  const Elf64_Shdr names = section(header.e_shstrndx);
  for (int i = 0; i < header.e_shnum; ++i) {
    const std::string_view rest = part(part(whole, names.sh_offset, names.sh_size), section(i).sh_name, -1);
    if (rest.substr(0, rest.find('\0')) == wanted)
      return part(whole, section(i).sh_offset, section(i).sh_size);
  }
  return {};
}

std::string hash_of(std::string_view bytes) {
  return fmt::format("{:016x}-{}", std::hash<std::string_view>()(bytes), bytes.size());
}

std::string joined(const std::vector<std::string>& modules) {
  std::string text;
  for (const std::string& each : modules) text.append(each).push_back(module_separator);
  return text;
}

}  // namespace

bool is_cubin(const void* code) { return std::strncmp(static_cast<const char*>(code), ELFMAG, SELFMAG) == 0; }

std::size_t cubin_size(const void* cubin) { return bytes_of(cubin).size(); }

std::filesystem::path cubin_sources::file_of(const void* cubin) const {
  return folder_ / hash_of(bytes_of(cubin));
}

void cubin_sources::remember(const void* cubin, const std::vector<std::string>& modules) const {
  std::filesystem::create_directories(folder_);
  const std::filesystem::path unfinished = folder_ / fmt::format("thread-{}", gettid());
  if (!(std::ofstream(unfinished, std::ios::binary) << joined(modules) << std::flush))
    throw refusal("cannot write " + unfinished.string());
  std::filesystem::rename(unfinished, file_of(cubin));
}

std::vector<std::string> cubin_sources::find(const void* cubin) const {
  std::vector<std::string> modules;
  std::ifstream file(file_of(cubin), std::ios::binary);
  for (std::string text; std::getline(file, text, module_separator);) modules.push_back(std::move(text));
  if (!modules.empty()) return modules;

  std::string lines(section_named(cubin, ".nv_debug_ptx_txt"));
  std::ranges::replace(lines, '\0', '\n');
  if (!lines.empty()) modules.push_back(std::move(lines));
  return modules;
}

std::string cubin_sources::stand_in_for(const std::vector<std::string>& modules) const {
  const std::string identity = hash_of(joined(modules));
  Elf64_Ehdr header{};
  std::memcpy(header.e_ident, ELFMAG, SELFMAG);
  // An empty table, whose place says where the file ends.
  header.e_shoff = sizeof header + identity.size();
  const std::string cubin = std::string(reinterpret_cast<const char*>(&header), sizeof header) + identity;
  remember(cubin.data(), modules);
  return cubin;
}

}  // namespace checker::device
