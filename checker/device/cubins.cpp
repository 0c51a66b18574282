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

std::string hash_of(std::string_view bytes) {
  return fmt::format("{:016x}-{}", std::hash<std::string_view>()(bytes), bytes.size());
}

std::string joined(const std::vector<std::string>& modules) {
  std::string text;
  for (const std::string& each : modules) text.append(each).push_back(module_separator);
  return text;
}

}  // namespace

std::filesystem::path cubin_sources::file_of(const void* cubin) const {
  return folder_ / hash_of(bytes_of_cubin(cubin));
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

  std::string lines(section_named(bytes_of_cubin(cubin), ".nv_debug_ptx_txt"));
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
