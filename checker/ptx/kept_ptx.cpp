#include "ptx/kept_ptx.hpp"

#include <cstring>
#include <fstream>

#include <elf.h>
#include <fmt/format.h>
#include <unistd.h>

#include "ptx/errors.hpp"
#include "ptx/source_quotes.hpp"

namespace checker::ptx {
namespace {

constexpr char module_separator = '\0';

std::string hash_of(std::string_view bytes) {
  return fmt::format("{:016x}-{}", std::hash<std::string_view>()(bytes), bytes.size());
}

std::string joined(const std::vector<std::string>& modules) {
  std::string text;
  for (const std::string& each : modules) text.append(with_quotes(each)).push_back(module_separator);
  return text;
}

}  // namespace

void kept_ptx::keep(std::string_view code, const std::vector<std::string>& modules, lifetime until) const {
  const std::filesystem::path& folder = until == lifetime::this_run ? for_this_run_ : for_later_runs_;
  std::filesystem::create_directories(folder);
  const std::filesystem::path whole = folder / hash_of(code);
  const std::filesystem::path unfinished = fmt::format("{}.{}", whole.string(), gettid());
  if (!(std::ofstream(unfinished, std::ios::binary) << joined(modules) << std::flush))
    throw refusal("cannot write " + unfinished.string());
  std::filesystem::rename(unfinished, whole);
}

std::vector<std::string> kept_ptx::find(std::string_view code) const {
  const std::string name = hash_of(code);
  std::vector<std::string> modules;
  for (const std::filesystem::path& folder : {for_this_run_, for_later_runs_}) {
    std::ifstream file(folder / name, std::ios::binary);
    for (std::string text; std::getline(file, text, module_separator);) modules.push_back(std::move(text));
    if (!modules.empty()) break;
  }
  return modules;
}

std::string kept_ptx::stand_in_for(const std::vector<std::string>& modules) const {
  const std::string identity = hash_of(joined(modules));
  Elf64_Ehdr header{};
  std::memcpy(header.e_ident, ELFMAG, SELFMAG);
  // An empty table, whose place says where the file ends.
  header.e_shoff = sizeof header + identity.size();
  const std::string cubin = std::string(reinterpret_cast<const char*>(&header), sizeof header) + identity;
  keep(cubin, modules, lifetime::this_run);
  return cubin;
}

}  // namespace checker::ptx
