// The container in which a compiler embeds a file's PTX and machine code. Its format is undocumented; the
// layout in fat_binary.cpp is that of nvcc 12.4 to 13.x and clang.
#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <string>
#include <vector>

namespace checker::ptx {

using byte_span = std::span<const std::byte>;

inline constexpr std::uint32_t fat_binary_magic = 0xba55ed50;
inline constexpr std::size_t fat_binary_header_bytes = 16;

struct fat_entry {
  enum class compression { none, lz4, zstd };

  bool is_ptx;
  /// 90 for compute_90.
  int arch;
  /// An "a" target, which runs on its own architecture only.
  bool arch_specific;
  compression packing;
  byte_span stored;
  std::uint64_t full_size;
};

/// The size of a whole fat binary, from its header. Like the others here, throws `refusal` if it is damaged.
std::uint64_t fat_binary_size(byte_span header);

std::vector<fat_entry> read_entries(byte_span fat_binary);

/// The newest PTX that a device of `arch` can run, or null.
const fat_entry* best_ptx(const std::vector<fat_entry>& entries, int arch);

std::string unpack_text(const fat_entry& entry);

}  // namespace checker::ptx
