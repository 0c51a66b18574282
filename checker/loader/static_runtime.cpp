#include "loader/static_runtime.hpp"

#include <algorithm>
#include <cstring>

namespace checker::loader {
namespace {

using namespace std::string_view_literals;

static_assert(std::ranges::is_sorted(runtime_names));

/// What generated code calls. They follow each other in this order, and do not hold their own names.
constexpr std::string_view hooks[] = {"__cudaRegisterFatBinary",
                                      "__cudaRegisterFatBinaryEnd",
                                      "__cudaUnregisterFatBinary",
                                      "__cudaRegisterVar",
                                      "__cudaRegisterManagedVar",
                                      "__cudaRegisterHostVar",
                                      "__cudaRegisterFunction",
                                      "__cudaInitModule",
                                      "__cudaPushCallConfiguration",
                                      "__cudaPopCallConfiguration",
                                      "__cudaGetKernel",
                                      "__cudaLaunchKernel",
                                      "__cudaLaunchKernel_ptsz",
                                      "__cudaRegisterUnifiedTable"};

/// The sizes of the first hooks in CUDA 12 and 13, with their padding.
constexpr std::int32_t hook_sizes[] = {0x30, 0x30, 0x40, 0x80, 0x80, 0x40, 0x70};

/// The runtime has fewer functions than this.
constexpr std::size_t most_functions = 4096;

std::uint64_t* place_of(std::string_view name, entry_addresses& found) {
  if (!name.starts_with("cuda") && !name.starts_with("__cuda")) return nullptr;
  const auto* known = std::ranges::lower_bound(runtime_names, name);
  return known != std::end(runtime_names) && *known == name ? &found[known - std::begin(runtime_names)]
                                                            : nullptr;
}

/// Few other files call both, so most need no closer look.
bool imports_like_the_runtime(const elf_file& file) {
  const std::string_view imports = file.section(".dynstr");
  return memmem(imports.data(), imports.size(), "dlvsym", sizeof "dlvsym") != nullptr &&
         memmem(imports.data(), imports.size(), "mkfifo", sizeof "mkfifo") != nullptr;
}

entry_addresses find_by_symbols(const elf_file& file) {
  entry_addresses found{};
  const std::string_view names = file.section(".strtab");
  for (const Elf64_Sym& each : elf_file::records_in<Elf64_Sym>(file.section(".symtab"))) {
    if (ELF64_ST_TYPE(each.st_info) != STT_FUNC || each.st_shndx == SHN_UNDEF) continue;
    if (std::uint64_t* place = place_of(elf_file::text_at(names, each.st_name), found))
      *place = each.st_value;
  }
  return found;
}

template <class Value>
Value read_at(std::string_view bytes, std::size_t offset = 0) {
  Value value{};
  if (elf_file::part(bytes, offset).size() >= sizeof value)
    std::memcpy(&value, bytes.data() + offset, sizeof value);
  return value;
}

/// One function's x86-64 code. Every byte is tried as an instruction's start: a false one leads to nothing that
/// is looked for.
struct machine_code {
  std::uint64_t address;
  std::string_view bytes;

  /// What the 32-bit displacement that ends an instruction at `end` points to.
  std::uint64_t target(std::size_t end) const {
    return address + end + read_at<std::int32_t>(bytes, end - 4);
  }

  std::uint64_t next_callee(std::size_t& at) const {
    at = bytes.find('\xe8', at);
    return at != std::string_view::npos ? target(++at + 4) : 0;
  }

  bool calls(std::uint64_t callee) const {
    for (std::size_t at = 0; at != std::string_view::npos;) {
      if (next_callee(at) == callee) return true;
    }
    return false;
  }

  /// An entry point tells profilers its name: `lea` takes the text, or `movq` a pointer to it.
  std::uint64_t* named_place(const elf_file& file, entry_addresses& found) const {
    for (std::size_t at = 2; at + 6 <= bytes.size(); ++at) {
      if ((bytes[at + 1] & 0xc7) != 0x05) continue;
      std::uint64_t text = 0;
      if (bytes[at] == '\x8d') text = target(at + 6);
      if (bytes[at - 1] == '\x0f' && bytes[at] == '\x7e')
        text = read_at<std::uint64_t>(file.bytes_at(target(at + 6)));
      if (text == 0) continue;
      if (std::uint64_t* place =
              place_of(elf_file::text_at(elf_file::part(file.bytes_at(text), 0, 64)), found))
        return place;
    }
    return nullptr;
  }
};

/// A stripped file still lists its functions, in order, for the unwinder.
entry_addresses find_by_shape(const elf_file& file) {
  struct unwind_entry {
    std::int32_t start;
    std::int32_t description;
  };
  constexpr std::string_view usual_encoding = "\x01\x1b\x03\x3b"sv;

  entry_addresses found{};
  const std::uint64_t base = file.address_of_segment(PT_GNU_EH_FRAME);
  const std::string_view index = file.bytes_at(base);
  if (!index.starts_with(usual_encoding)) return found;
  const auto all = elf_file::records_in<unwind_entry>(
      elf_file::part(index, 12, read_at<std::uint32_t>(index, 8) * sizeof(unwind_entry)));
  const auto code_of = [&](std::size_t i) {
    return machine_code{base + all[i].start, elf_file::part(file.bytes_at(base + all[i].start), 0,
                                                            all[i + 1].start - all[i].start)};
  };
  const auto starts_hooks = [&](std::size_t first) {
    return std::ranges::all_of(hook_sizes, [&](std::int32_t size) {
      return ++first, all[first].start - all[first - 1].start == size;
    });
  };

  for (std::size_t first = 0; first + std::size(hooks) < all.size(); ++first) {
    if (!starts_hooks(first)) continue;
    // Every entry point begins by asking for the runtime's state, as the first hook does.
    std::size_t start = 0;
    const std::uint64_t get_state = code_of(first).next_callee(start);
    for (std::size_t i = first + std::size(hooks);
         get_state != 0 && i + 1 < std::min(all.size(), first + most_functions); ++i) {
      const machine_code code = code_of(i);
      if (std::uint64_t* place = code.calls(get_state) ? code.named_place(file, found) : nullptr)
        *place = code.address;
    }
    if (*place_of("cudaMalloc", found) == 0) continue;
    for (const std::string_view each : hooks) *place_of(each, found) = code_of(first++).address;
    return found;
  }
  return {};
}

}  // namespace

entry_addresses find_static_runtime(const elf_file& file) {
  if (!imports_like_the_runtime(file)) return {};
  entry_addresses found = find_by_symbols(file);
  return *place_of(hooks[0], found) != 0 ? found : find_by_shape(file);
}

}  // namespace checker::loader
