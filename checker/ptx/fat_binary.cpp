#include "ptx/fat_binary.hpp"

#include <algorithm>
#include <cstring>
#include <tuple>

#include <lz4.h>
#include <zstd.h>

#include "ptx/errors.hpp"
#include "ptx/targets.hpp"

namespace checker::ptx {
namespace {

namespace header_field {
constexpr std::size_t magic = 0, header_size = 6, entries_size = 8;
}  // namespace header_field

namespace entry_field {
constexpr std::size_t kind = 0, header_size = 4, padded_size = 8, compressed_size = 16, options = 20,
                      arch = 28, name = 32, flags = 40, full_size = 56, end = 64;
}  // namespace entry_field

/// A group's header goes on with a count, a size, and the header of each member.
namespace group_field {
constexpr std::size_t count = 64, members = 72;
/// A member's header has this in place of its own size.
constexpr std::size_t member_offset = 4;
}  // namespace group_field

constexpr std::uint16_t ptx_kind = 1, cubin_kind = 2, group_kind = 0x100;
constexpr std::uint64_t lz4_flag = 0x2000;
constexpr std::uint64_t zstd_flag = 0x8000;
constexpr std::uint64_t arch_specific_flag = 0x100000;
constexpr std::uint64_t family_specific_flag = 0x200000;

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

/// The header gives a text as an offset and a size, at `place`.
byte_span text_in(byte_span header, std::size_t place) {
  return slice(header, field<std::uint32_t>(header, place), field<std::uint32_t>(header, place + 4));
}

byte_span options_in(byte_span header) {
  const auto place = field<std::uint32_t>(header, entry_field::options);
  return place != 0 ? text_in(header, place) : header.first(0);
}

fat_entry read_entry(byte_span header, byte_span payload) {
  const auto kind = field<std::uint16_t>(header, entry_field::kind);
  const auto flags = field<std::uint64_t>(header, entry_field::flags);
  const byte_span options = kind == ptx_kind ? options_in(header) : byte_span();
  fat_entry entry{kind == ptx_kind     ? fat_entry::contents::ptx
                  : kind == cubin_kind ? fat_entry::contents::cubin
                                       : fat_entry::contents::other,
                  field<std::int32_t>(header, entry_field::arch),
                  (flags & arch_specific_flag) != 0     ? 'a'
                  : (flags & family_specific_flag) != 0 ? 'f'
                                                        : '\0',
                  {reinterpret_cast<const char*>(options.data()), options.size()},
                  fat_entry::compression::none,
                  payload,
                  payload.size(),
                  0,
                  payload.size()};
  if ((entry.holds != fat_entry::contents::other || kind == group_kind) &&
      (flags & (lz4_flag | zstd_flag)) != 0) {
    entry.packing = (flags & zstd_flag) != 0 ? fat_entry::compression::zstd : fat_entry::compression::lz4;
    entry.stored = slice(payload, 0, field<std::uint32_t>(header, entry_field::compressed_size));
    entry.size = entry.full_size = field<std::uint64_t>(header, entry_field::full_size);
  }
  return entry;
}

/// A member's header ends with its last text, that text's zero, and padding to 8 bytes.
std::size_t size_of_member_header(byte_span header) {
  std::size_t end = entry_field::end;
  for (const byte_span text : {text_in(header, entry_field::name), options_in(header)})
    end = std::max<std::size_t>(end, text.data() - header.data() + text.size() + 1);
  return (end + 7) / 8 * 8;
}

void read_entry_group(byte_span header, byte_span payload, std::vector<fat_entry>& entries) {
  const fat_entry group = read_entry(header, payload);
  std::size_t next = group_field::members;
  for (auto left = field<std::uint32_t>(header, group_field::count); left > 0; --left) {
    const byte_span own = slice(header, next, header.size() - next);
    fat_entry& member = entries.emplace_back(read_entry(own, {}));
    std::tie(member.packing, member.stored, member.full_size) =
        std::tie(group.packing, group.stored, group.full_size);
    member.offset = field<std::uint32_t>(own, group_field::member_offset);
    member.size = field<std::uint64_t>(own, entry_field::padded_size);
    if (member.offset > group.full_size || member.size > group.full_size - member.offset)
      damaged("a part of it runs past its end");
    next += size_of_member_header(own);
  }
}

bool runs_on(const fat_entry& entry, int arch) {
  return entry.holds == fat_entry::contents::ptx ? ptx_runs_on(entry.arch, entry.suffix, arch)
                                                 : cubin_runs_on(entry.arch, entry.suffix, arch);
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
    if (field<std::uint16_t>(rest, entry_field::kind) == group_kind) {
      read_entry_group(rest.first(header_size), payload, entries);
    } else {
      entries.push_back(read_entry(rest.first(header_size), payload));
    }
    rest = rest.subspan(header_size + payload.size());
  }
  return entries;
}

const fat_entry* best_entry(const std::vector<fat_entry>& entries, fat_entry::contents wanted, int arch) {
  const auto rank = [](const fat_entry& each) {
    return std::tuple(each.arch, each.suffix == 'a', each.suffix == 'f');
  };
  const fat_entry* best = nullptr;
  for (const fat_entry& entry : entries) {
    if (entry.holds == wanted && runs_on(entry, arch) && (best == nullptr || rank(entry) > rank(*best)))
      best = &entry;
  }
  return best;
}

std::string unpack(const fat_entry& entry) {
  if (entry.full_size > max_module_bytes || entry.stored.size() > max_module_bytes) {
    throw refusal(
        "a module holds more than 256 MiB of code, or its fat binary is damaged; split the source file");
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
  if (written != text.size()) damaged("its code does not decompress");
  text.resize(entry.offset + entry.size);
  text.erase(0, entry.offset);
  if (entry.holds == fat_entry::contents::ptx) text.erase(text.find_last_not_of('\0') + 1);
  return text;
}

}  // namespace checker::ptx
