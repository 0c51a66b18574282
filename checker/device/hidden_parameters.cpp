#include "device/hidden_parameters.hpp"

#include <cstring>
#include <memory>

#include <elf.h>
#include <fmt/core.h>
#include <sys/mman.h>

#include "ptx/errors.hpp"

namespace checker::device {
namespace {

using machine::u64;

/// Each is followed by the function's number.
constexpr std::string_view name_symbol = "__CUDA_TILEIR_FUNC_NAME_",
                           function_symbol = "__CUDA_TILEIR_FUNC_ON_ARGUMENTS_CHANGE_";
constexpr u64 map_alignment = 64;

/// A copy of an object file that can be run where it lies, with its own start for a table of offsets.
class loaded_object {
 public:
  loaded_object(std::string_view file, std::string kernel) : size_(file.size()), kernel_(std::move(kernel)) {
    expect(size_ >= sizeof(Elf64_Ehdr));
    void* room = mmap(nullptr, size_, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    expect(room != MAP_FAILED);
    image_ = {static_cast<char*>(room), [size = size_](char* start) { munmap(start, size); }};
    file.copy(image_.get(), size_);
    const Elf64_Ehdr& header = records<Elf64_Ehdr>(0, sizeof(Elf64_Ehdr))[0];
    expect(header.e_machine == EM_X86_64);
    sections_ = records<Elf64_Shdr>(header.e_shoff, header.e_shnum * sizeof(Elf64_Shdr));
    const auto table = std::ranges::find(sections_, Elf64_Word{SHT_SYMTAB}, &Elf64_Shdr::sh_type);
    expect(table != sections_.end() && table->sh_link < sections_.size());
    symbols_ = records<Elf64_Sym>(table->sh_offset, table->sh_size);
    names_ = sections_[table->sh_link].sh_offset;
  }

  /// The function for that kernel.
  void* prepare(std::string_view mangled_name) {
    const auto named = std::ranges::find_if(symbols_, [&](const Elf64_Sym& each) {
      return name_of(each).starts_with(name_symbol) && text_at(offset_of(each)) == mangled_name;
    });
    expect(named != symbols_.end());
    const std::string wanted =
        std::string(function_symbol).append(name_of(*named).substr(name_symbol.size()));
    const auto function =
        std::ranges::find_if(symbols_, [&](const Elf64_Sym& each) { return name_of(each) == wanted; });
    expect(function != symbols_.end());
    for (const Elf64_Shdr& each : sections_) {
      if (each.sh_type != SHT_RELA || each.sh_info != function->st_shndx) continue;
      for (const Elf64_Rela& change : records<Elf64_Rela>(each.sh_offset, each.sh_size)) {
        if (change.r_offset - function->st_value < function->st_size)
          relocate(offset_of(*function) - function->st_value + change.r_offset, change);
      }
    }
    expect(mprotect(image_.get(), size_, PROT_READ | PROT_EXEC) == 0);
    return records<char>(offset_of(*function), function->st_size).data();
  }

 private:
  void expect(bool condition) const {
    if (!condition)
      throw refusal(
          fmt::format("cannot run {}: its tensor maps are made by code in its cubin, which is not of a form "
                      "that is known. "
                      "Use a newer warpwise-check, or pass allow_tma=False to its loads and stores",
                      kernel_));
  }

  template <class Record>
  std::span<Record> records(u64 offset, u64 bytes) const {
    expect(offset <= size_ && bytes <= size_ - offset && offset % alignof(Record) == 0);
    return {reinterpret_cast<Record*>(image_.get() + offset), bytes / sizeof(Record)};
  }

  std::string_view text_at(u64 offset) const {
    const std::span<char> rest = records<char>(offset, size_ - offset);
    return {rest.data(), strnlen(rest.data(), rest.size())};
  }

  std::string_view name_of(const Elf64_Sym& symbol) const { return text_at(names_ + symbol.st_name); }

  u64 offset_of(const Elf64_Sym& symbol) const {
    expect(symbol.st_shndx != SHN_UNDEF && symbol.st_shndx < sections_.size() &&
           sections_[symbol.st_shndx].sh_type == SHT_PROGBITS);
    return sections_[symbol.st_shndx].sh_offset + symbol.st_value;
  }

  /// The function may refer to its own constants, and to nothing else.
  void relocate(u64 place, const Elf64_Rela& change) {
    const u64 kind = ELF64_R_TYPE(change.r_info), symbol = ELF64_R_SYM(change.r_info);
    expect((kind == R_X86_64_GOTPC64 || kind == R_X86_64_GOTOFF64) && symbol < symbols_.size());
    const u64 value = change.r_addend + (kind == R_X86_64_GOTPC64 ? -place : offset_of(symbols_[symbol]));
    std::memcpy(records<char>(place, sizeof value).data(), &value, sizeof value);
  }

  std::size_t size_;
  std::string kernel_;
  std::shared_ptr<char> image_;
  std::span<Elf64_Shdr> sections_;
  std::span<Elf64_Sym> symbols_;
  u64 names_ = 0;
};

}  // namespace

void fill_hidden_parameters(std::string_view host_object, const machine::program& kernel, int arch,
                            std::span<std::byte> parameters) {
  loaded_object object(host_object, kernel.name);
  const auto fill =
      reinterpret_cast<void (*)(void*, void*, void*, std::byte*)>(object.prepare(kernel.kernel->name));

  // The function aligns each map as a GPU does, in whose constant memory the parameters start at this offset.
  const u64 start = arch >= 100 ? 0x380 : 0x210;
  std::vector<std::byte> room(start + parameters.size() + 2 * map_alignment);
  std::byte* const constants = room.data() + -std::bit_cast<u64>(room.data()) % map_alignment;
  std::ranges::copy(parameters, constants + start);
  fill(nullptr, nullptr, nullptr, constants + start);
  u64 end = start +
            (kernel.parameters.empty() ? 0 : kernel.parameters.back().offset + kernel.parameters.back().size);
  for (const auto& [offset, size] : kernel.hidden_parameters) {
    end = machine::round_up(end, map_alignment) + size;
    std::memcpy(&parameters[offset], constants + end - size, size);
  }
}

}  // namespace checker::device
