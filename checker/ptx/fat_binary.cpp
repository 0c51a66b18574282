#include "ptx/fat_binary.hpp"

#include <algorithm>
#include <cstring>
#include <tuple>

#include <lz4.h>
#include <zstd.h>

#include "ptx/errors.hpp"

namespace checker::ptx {
namespace {

namespace header_field {
constexpr std::size_t magic = 0, header_size = 6, entries_size = 8;
}  // namespace header_field

namespace entry_field {
constexpr std::size_t kind = 0, header_size = 4, padded_size = 8, compressed_size = 16, arch = 28, flags = 40,
                      full_size = 56, end = 64;
}  // namespace entry_field

constexpr std::uint16_t ptx_kind = 1;
constexpr std::uint64_t lz4_flag = 0x2000;
constexpr std::uint64_t zstd_flag = 0x8000;
constexpr std::uint64_t arch_specific_flag = 0x100000;

[[noreturn]] void damaged(const std::string& how) {
  throw refusal("a fat binary in the program is damaged (" + how + "); build the program again");
}

byte_span slice(byte_span bytes, std::uint64_t offset, std::uint64_t size) {
  if (offset > bytes.size() || size > bytes.size() - offset) damaged("a part of it runs past its end");
  return bytes.subspan(offset, size);
}

template <class T>
T field(byte_span bytes, std::size_t offset) {
  T value;
  std::memcpy(&value, slice(bytes, offset, sizeof value).data(), sizeof value);
  return value;
}

fat_entry read_entry(byte_span header, byte_span payload) {
  const auto flags = field<std::uint64_t>(header, entry_field::flags);
  fat_entry entry{field<std::uint16_t>(header, entry_field::kind) == ptx_kind,
                  field<std::int32_t>(header, entry_field::arch),
                  (flags & arch_specific_flag) != 0,
                  fat_entry::compression::none,
                  payload,
                  payload.size()};
  if (entry.is_ptx && (flags & (lz4_flag | zstd_flag)) != 0) {
    entry.packing = (flags & zstd_flag) != 0 ? fat_entry::compression::zstd : fat_entry::compression::lz4;
    entry.stored = slice(payload, 0, field<std::uint32_t>(header, entry_field::compressed_size));
    entry.full_size = field<std::uint64_t>(header, entry_field::full_size);
  }
  return entry;
}

}  // namespace

std::uint64_t fat_binary_size(byte_span header) {
  if (field<std::uint32_t>(header, header_field::magic) != fat_binary_magic) damaged("wrong magic number");
  const auto header_size = field<std::uint16_t>(header, header_field::header_size);
  const auto entries_size = field<std::uint64_t>(header, header_field::entries_size);
  if (header_size < fat_binary_header_bytes || entries_size >> 48 != 0)
    damaged("impossible sizes in its header");
  return header_size + entries_size;
}

std::vector<fat_entry> read_entries(byte_span fat_binary) {
  const byte_span whole = slice(fat_binary, 0, fat_binary_size(fat_binary));
  std::vector<fat_entry> entries;
  for (byte_span rest = whole.subspan(field<std::uint16_t>(whole, header_field::header_size));
       !rest.empty();) {
    const auto header_size = field<std::uint32_t>(rest, entry_field::header_size);
    if (header_size < entry_field::end) damaged("an entry's header is too short");
    const byte_span payload = slice(rest, header_size, field<std::uint64_t>(rest, entry_field::padded_size));
    entries.push_back(read_entry(rest.first(header_size), payload));
    rest = rest.subspan(header_size + payload.size());
  }
  return entries;
}

const fat_entry* best_ptx(const std::vector<fat_entry>& entries, int arch) {
  const fat_entry* best = nullptr;
  for (const fat_entry& entry : entries) {
    const bool runs = entry.is_ptx && (entry.arch_specific ? entry.arch == arch : entry.arch <= arch);
    if (runs && (best == nullptr ||
                 std::tie(entry.arch, entry.arch_specific) > std::tie(best->arch, best->arch_specific))) {
      best = &entry;
    }
  }
  return best;
}

std::string unpack_text(const fat_entry& entry) {
  if (entry.full_size > max_module_bytes || entry.stored.size() > max_module_bytes) {
    throw refusal(
        "a module holds more than 256 MiB of PTX, or its fat binary is damaged; split the source file");
  }
  const auto* stored = reinterpret_cast<const char*>(entry.stored.data());
  std::string text(entry.full_size, '\0');
  std::size_t written = text.size();
  switch (entry.packing) {
    case fat_entry::compression::none: std::copy_n(stored, text.size(), text.data()); break;
    case fat_entry::compression::zstd:
      written = ZSTD_decompress(text.data(), text.size(), stored, entry.stored.size());
      break;
    case fat_entry::compression::lz4:
      written = static_cast<std::size_t>(LZ4_decompress_safe(
          stored, text.data(), static_cast<int>(entry.stored.size()), static_cast<int>(text.size())));
      break;
  }
  if (written != text.size()) damaged("its PTX does not decompress");
  text.erase(text.find_last_not_of('\0') + 1);
  return text;
}

}  // namespace checker::ptx
