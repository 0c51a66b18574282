#include "device/embedded_code.hpp"

#include <array>
#include <cstring>
#include <set>

#include <elf.h>
#include <fmt/core.h>
#include <link.h>

#include "ptx/errors.hpp"
#include "ptx/fat_binary.hpp"

namespace checker::device {
namespace {

struct wrapper {
  static constexpr std::uint32_t expected_magic = 0x466243b1;
  static constexpr std::uint32_t device_linked = 2;

  std::uint32_t magic;
  std::uint32_t version;
  const void* fat_binary;
  /// After a device link, the fat binary of each file, then null. Only those have PTX.
  const void* const* parts;
};

/// How many bytes of a loaded file follow the address; no limit if it is in none.
std::uint64_t room_after(const void* address) {
  struct search {
    std::uintptr_t address;
    std::uint64_t room;
  } state{reinterpret_cast<std::uintptr_t>(address), ~std::uint64_t{0}};
  dl_iterate_phdr(
      [](dl_phdr_info* file, std::size_t, void* data) {
        search& wanted = *static_cast<search*>(data);
        for (const auto& segment : std::span(file->dlpi_phdr, file->dlpi_phnum)) {
          const std::uint64_t offset = wanted.address - (file->dlpi_addr + segment.p_vaddr);
          if (segment.p_type == PT_LOAD && offset < segment.p_memsz) wanted.room = segment.p_memsz - offset;
        }
        return 0;
      },
      &state);
  return state.room;
}

std::vector<ptx::fat_entry> entries_of(const void* fat_binary) {
  const auto* bytes = static_cast<const std::byte*>(fat_binary);
  const std::uint64_t room = room_after(bytes);
  const std::uint64_t claimed =
      ptx::fat_binary_size({bytes, std::min<std::uint64_t>(room, ptx::fat_binary_header_bytes)});
  return ptx::read_entries({bytes, std::min(room, claimed)});
}

std::vector<const void*> fat_binaries_of(const wrapper& wrapped) {
  if (wrapped.version != wrapper::device_linked) return {wrapped.fat_binary};
  std::vector<const void*> parts;
  for (const void* const* next = wrapped.parts; *next != nullptr; ++next) parts.push_back(*next);
  return parts;
}

}  // namespace

std::string how_to_embed_ptx(int arch) {
  return fmt::format(
      "Build with -arch=sm_{0} (in CMake, CUDA_ARCHITECTURES {0} and not {0}-real; with clang, "
      "--cuda-include-ptx=all)",
      arch);
}

void expect_whole(const std::string& code, std::string_view name) {
  // Room for either header, whatever was cut from it.
  std::array<std::byte, sizeof(Elf64_Ehdr)> header{};
  std::memcpy(header.data(), code.data(), std::min(code.size(), header.size()));
  std::uint32_t magic = 0;
  std::memcpy(&magic, header.data(), sizeof magic);
  std::uint64_t least = 1;
  if (is_cubin(header.data())) least = cubin_size(header.data());
  if (magic == ptx::fat_binary_magic) least = ptx::fat_binary_size(header);
  if (code.size() < least)
    throw refusal(fmt::format("cannot load {}: it has been cut short. Build it again", name));
}

std::vector<std::string> ptx_of(const void* code, int arch, const cubin_sources& cubins) {
  std::uint32_t magic = 0;
  std::memcpy(&magic, code, strnlen(static_cast<const char*>(code), sizeof magic));
  std::vector<std::string> modules;
  const bool is_wrapped = magic == wrapper::expected_magic;
  if (is_cubin(code)) {
    modules = cubins.find(code);
  } else if (!is_wrapped && magic != ptx::fat_binary_magic) {
    modules.emplace_back(static_cast<const char*>(code));
  }

  std::vector<const void*> fat_binaries;
  if (is_wrapped) fat_binaries = fat_binaries_of(*static_cast<const wrapper*>(code));
  if (magic == ptx::fat_binary_magic) fat_binaries = {code};
  std::set<int> other_targets;
  for (const void* each : fat_binaries) {
    const std::vector<ptx::fat_entry> entries = entries_of(each);
    if (const ptx::fat_entry* best = ptx::best_ptx(entries, arch)) modules.push_back(ptx::unpack_text(*best));
    for (const ptx::fat_entry& entry : entries) {
      if (entry.is_ptx) other_targets.insert(entry.arch);
    }
  }
  if (!modules.empty()) return modules;
  if (is_cubin(code)) {
    throw refusal(
        "it is a cubin with no PTX, and was not compiled in this run. Load PTX or a fat binary with PTX, or "
        "build the cubin with -lineinfo, which keeps the PTX in it");
  }
  if (other_targets.empty()) throw refusal("its file has machine code but no PTX. " + how_to_embed_ptx(arch));
  throw refusal(fmt::format("its PTX is for sm_{}, which an sm_{} cannot run. {}, or choose another --arch",
                            *other_targets.begin(), arch, how_to_embed_ptx(arch)));
}

}  // namespace checker::device
