// The container in which a compiler embeds a file's PTX and machine code. Its format is undocumented; the
// layout in fat_binary.cpp is that of nvcc 12.4 to 13.x and clang.
#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace checker::ptx {

using byte_span = std::span<const std::byte>;

inline constexpr std::uint32_t fat_binary_magic = 0xba55ed50;
inline constexpr std::size_t fat_binary_header_bytes = 16;

struct fat_entry {
  enum class contents { ptx, cubin, other };
  enum class compression { none, lz4, zstd };

  contents holds;
  /// 90 for compute_90 or sm_90.
  int arch;
  /// 'a' for a target that runs on its own architecture only, 'f' for one of a family, or 0.
  char suffix;
  /// For PTX, the flags with which the driver is to assemble it.
  std::string_view options;
  compression packing;
  byte_span stored;
  std::uint64_t full_size;
  /// Its part of the unpacked bytes. nvcc's --concat packs several entries together.
  std::uint64_t offset;
  std::uint64_t size;

  /// "90a"
  std::string target() const { return std::to_string(arch) + std::string(suffix != 0 ? 1 : 0, suffix); }
};

/// The size of a whole fat binary, from its header. Like the others here, throws `refusal` if it is damaged.
std::uint64_t fat_binary_size(byte_span header);

std::vector<fat_entry> read_entries(byte_span fat_binary);

/// Of the PTX or of the cubins, the newest that a device of `arch` can run, or null.
const fat_entry* best_entry(const std::vector<fat_entry>& entries, fat_entry::contents wanted, int arch);

std::string unpack(const fat_entry& entry);

}  // namespace checker::ptx
