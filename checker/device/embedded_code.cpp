#include "device/embedded_code.hpp"

#include <algorithm>
#include <array>
#include <charconv>
#include <cstring>

#include <elf.h>
#include <fmt/core.h>
#include <link.h>

#include "ptx/errors.hpp"
#include "ptx/fat_binary.hpp"
#include "ptx/targets.hpp"

namespace checker::device {
namespace {

using contents = ptx::fat_entry::contents;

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

int register_limit_in(std::string_view options) {
  const std::size_t at = options.find("-maxrregcount");
  const std::size_t digits = at == std::string_view::npos ? at : options.find_first_of("0123456789", at);
  int limit = 0;
  if (digits != std::string_view::npos)
    std::from_chars(std::to_address(options.begin() + digits), std::to_address(options.end()), limit);
  return limit;
}

/// The text that `ptxas -lineinfo` leaves in a cubin, which lacks the source lines.
std::vector<std::string> ptx_inside(std::string_view cubin) {
  std::string lines(ptx::section_named(cubin, ".nv_debug_ptx_txt"));
  std::ranges::replace(lines, '\0', '\n');
  return lines.empty() ? std::vector<std::string>() : std::vector{std::move(lines)};
}

/// A GPU prefers machine code, so the PTX that counts is the one that its machine code was assembled from.
std::vector<std::string> ptx_behind(const ptx::fat_entry& machine_code, std::string_view cubin,
                                    const std::vector<ptx::fat_entry>& entries, const ptx::kept_ptx& kept) {
  if (auto modules = kept.find(cubin); !modules.empty()) return modules;
  ptx::fat_entry source = machine_code;
  if (const int target = ptx::source_target_of(cubin); target != 0 && target != source.arch) {
    source.arch = target;
    // Machine code for a family may come from the PTX of an earlier member.
    if (source.suffix != 'f') source.suffix = 0;
  }
  const auto found = std::ranges::find_if(entries, [&](const ptx::fat_entry& each) {
    return each.holds == contents::ptx && each.target() == source.target();
  });
  if (found != entries.end()) return {ptx::unpack(*found)};
  if (auto modules = ptx_inside(cubin);
      !modules.empty() || std::ranges::count(entries, contents::ptx, &ptx::fat_entry::holds) == 0)
    return modules;
  throw refusal(fmt::format(
      "a GPU would run its machine code for sm_{0}, but its file has no PTX for compute_{1}, from which that "
      "was built. Other PTX may take other paths. Add -gencode arch=compute_{1},code=compute_{1}",
      machine_code.target(), source.target()));
}

/// Adds the PTX of one fat binary, if it has any that `arch` can run.
void add_fat_binary(const std::vector<ptx::fat_entry>& entries, int arch, const ptx::kept_ptx& kept,
                    device_code& to) {
  const ptx::fat_entry* text = ptx::best_entry(entries, contents::ptx, arch);
  if (text != nullptr) to.register_limit = register_limit_in(text->options);
  if (const ptx::fat_entry* machine_code = ptx::best_entry(entries, contents::cubin, arch)) {
    std::string padded = ptx::unpack(*machine_code);
    expect_whole(padded, "a cubin in a fat binary");
    const std::string_view cubin =
        ptx::is_cubin(padded.c_str()) ? ptx::bytes_of_cubin(padded.data()) : padded;
    std::ranges::move(ptx_behind(*machine_code, cubin, entries, kept), std::back_inserter(to.modules));
    to.resources.merge(ptx::resources_in(cubin));
    to.host_object = ptx::section_named(cubin, ".nv.host");
  } else if (text != nullptr) {
    to.modules.push_back(ptx::unpack(*text));
  }
}

constexpr std::string_view how_to_rebuild =
    "If the program compiles it while it runs, empty the program's cache, so that it is compiled under the "
    "checker";

device_code read_fat_binaries(const std::vector<const void*>& fat_binaries, int arch,
                              const ptx::kept_ptx& kept) {
  device_code found;
  std::string other_target;
  for (const void* each : fat_binaries) {
    const std::vector<ptx::fat_entry> entries = entries_of(each);
    add_fat_binary(entries, arch, kept, found);
    const auto any_ptx = std::ranges::find(entries, contents::ptx, &ptx::fat_entry::holds);
    if (any_ptx != entries.end()) other_target = any_ptx->target();
  }
  if (!found.modules.empty()) return found;
  if (other_target.empty())
    throw refusal(
        fmt::format("its file has machine code but no PTX. {}. {}", how_to_embed_ptx(arch), how_to_rebuild));
  throw refusal(fmt::format("its PTX is for sm_{}, which an sm_{} cannot run. {}, or choose another --arch",
                            other_target, arch, how_to_embed_ptx(arch)));
}

device_code read_cubin(std::string_view cubin, int arch, const ptx::kept_ptx& kept) {
  // A suffix is checked later, in the cubin's PTX.
  if (const int target = ptx::machine_target_of(cubin); target != 0 && !ptx::cubin_runs_on(target, 0, arch))
    throw refusal(fmt::format(
        "it is a cubin for sm_{0}, which an sm_{1} cannot run. Build it for sm_{1}, or choose another --arch",
        target, arch));
  device_code found{kept.find(cubin), ptx::resources_in(cubin)};
  if (found.modules.empty()) found.modules = ptx_inside(cubin);
  found.host_object = ptx::section_named(cubin, ".nv.host");
  if (!found.modules.empty()) return found;
  throw refusal(
      fmt::format("it is a cubin with no PTX, and was not compiled under the checker. Load PTX or a fat "
                  "binary with PTX, or "
                  "build the cubin with -lineinfo, which keeps the PTX in it. {}",
                  how_to_rebuild));
}

device_code read_text(const char* text, const ptx::kept_ptx& kept) {
  std::vector<std::string> quoted = kept.find(text);
  return {quoted.empty() ? std::vector<std::string>{text} : std::move(quoted), {}};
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
  if (ptx::is_cubin(header.data())) least = ptx::bytes_of_cubin(header.data()).size();
  if (magic == ptx::fat_binary_magic) least = ptx::fat_binary_size(header);
  if (code.size() < least)
    throw refusal(fmt::format("cannot load {}: it has been cut short. Build it again", name));
}

device_code read_code(const void* code, int arch, const ptx::kept_ptx& kept) {
  if (ptx::is_cubin(code)) return read_cubin(ptx::bytes_of_cubin(code), arch, kept);
  std::uint32_t magic = 0;
  std::memcpy(&magic, code, strnlen(static_cast<const char*>(code), sizeof magic));
  if (magic == ptx::fat_binary_magic) return read_fat_binaries({code}, arch, kept);
  if (magic == wrapper::expected_magic)
    return read_fat_binaries(fat_binaries_of(*static_cast<const wrapper*>(code)), arch, kept);
  return read_text(static_cast<const char*>(code), kept);
}

}  // namespace checker::device
