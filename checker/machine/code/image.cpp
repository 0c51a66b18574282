#include "machine/code/image.hpp"

#include <cstdlib>
#include <cstring>
#include <set>

#include <cxxabi.h>

#include "machine/code/linker.hpp"
#include "ptx/errors.hpp"

namespace checker::machine {
namespace {

constexpr int no_device = -1;

bool is_definition(const image::symbol& each) {
  if (each.function != nullptr) return each.function->has_body;
  return each.variable != nullptr && each.variable->linkage != ptx::linkage::external;
}

}  // namespace

std::string demangle(std::string_view name) {
  std::string mangled(name);
  // The demangler would take a short C name, such as "f", for a type.
  if (!name.starts_with("_Z")) return mangled;
  const std::unique_ptr<char, void (*)(void*)> plain(
      abi::__cxa_demangle(mangled.c_str(), nullptr, nullptr, nullptr), std::free);
  if (!plain) return mangled;
  // nvcc puts what has internal linkage in a namespace that is named after a hash of the file.
  std::string result = plain.get();
  for (std::size_t at = 0; (at = result.find("_INTERNAL_", at)) != std::string::npos;) {
    const std::size_t end = result.find("::", at);
    if (end == std::string::npos || (at != 0 && std::strchr(" <(", result[at - 1]) == nullptr)) break;
    result.erase(at, end + 2 - at);
  }
  // Numba encodes its options in such tags.
  for (std::size_t at = 0; (at = result.find("[abi:", at)) != std::string::npos;)
    result.erase(at, result.find(']', at) - at + 1);
  return result;
}

image::image(world& where, std::vector<ptx::module> modules) : world_(where), modules_(std::move(modules)) {
  for (const ptx::module& module : modules_) {
    symbol_table& own = own_symbols_[&module];
    const auto add = [&](std::string_view name, ptx::linkage linkage, const symbol& each) {
      if (!is_definition(own[name])) own[name] = each;
      if (is_definition(each) && linkage == ptx::linkage::visible)
        own[name] = visible_symbols_.try_emplace(name, each).first->second;
    };
    for (const ptx::function& each : module.functions)
      add(each.name, each.linkage, {&module, &each, nullptr});
    for (const ptx::variable& each : module.variables)
      add(each.name, each.linkage, {&module, nullptr, &each});
  }
}

image::symbol image::resolve(const ptx::module& from, std::string_view name) const {
  const symbol_table& own = own_symbols_.at(&from);
  const auto declared = own.find(name);
  if (declared == own.end()) return {};
  const auto elsewhere = visible_symbols_.find(name);
  return is_definition(declared->second) || elsewhere == visible_symbols_.end() ? declared->second
                                                                                : elsewhere->second;
}

image::symbol image::find(std::string_view name) const {
  for (const ptx::module& module : modules_) {
    if (const symbol found = resolve(module, name); is_definition(found)) return found;
  }
  return {};
}

std::vector<std::string> image::kernel_names() const {
  std::vector<std::string> names;
  for (const ptx::module& module : modules_) {
    for (const ptx::function& each : module.functions) {
      if (each.is_kernel && find(each.name).function == &each) names.emplace_back(each.name);
    }
  }
  return names;
}

u64 image::address_of(const symbol& what, int device) {
  if (what.variable != nullptr) return storage_of(what, device).address();
  constexpr u64 spacing = 16;
  return function_addresses_
      .try_emplace(what.function, window::function + spacing * function_addresses_.size())
      .first->second;
}

allocation& image::storage_of(const symbol& what, int device) {
  const ptx::variable& variable = *what.variable;
  const int owner = variable.managed ? no_device : device;
  if (const auto known = storage_.find({owner, &variable}); known != storage_.end()) return *known->second;
  if (!is_definition(what))
    throw refusal("the variable " + demangle(variable.name) + " is in no PTX of the program");

  memory_kind kind =
      variable.space == ptx::state_space::constant ? memory_kind::constant : memory_kind::variable;
  if (variable.managed) kind = memory_kind::managed;
  allocation* memory =
      world_.memory.allocate(kind, variable.size, owner, demangle(variable.name), variable.alignment);
  if (memory == nullptr) throw refusal("there is no room for the variable " + demangle(variable.name));
  // Before the relocations, which may lead back here.
  storage_[{owner, &variable}] = memory;

  std::byte* bytes = memory->bytes(memory->address(), variable.initial.size());
  std::copy(variable.initial.begin(), variable.initial.end(), reinterpret_cast<u8*>(bytes));
  for (const ptx::relocation& each : variable.relocations) {
    const symbol target = resolve(*what.module, each.symbol);
    if (target.module == nullptr)
      throw refusal("an initialiser names " + demangle(each.symbol) + ", which is not declared");
    const u64 value = (address_of(target, device) + each.addend) >> 8 * each.shift;
    std::memcpy(bytes + each.offset, &value, each.bytes);
  }
  return *memory;
}

std::vector<image::symbol> image::indirect_targets() const {
  std::vector<symbol> targets;
  std::set<const ptx::function*> seen;
  for (const ptx::module& module : modules_) {
    const auto consider = [&](std::string_view name) {
      const symbol found = resolve(module, name);
      const bool callable =
          found.function != nullptr && found.function->has_body && !found.function->is_kernel;
      if (callable && seen.insert(found.function).second) targets.push_back(found);
    };
    for (const ptx::variable& variable : module.variables) {
      for (const ptx::relocation& each : variable.relocations) consider(each.symbol);
    }
    for (const ptx::function& function : module.functions) {
      for (const ptx::instruction& each : function.instructions) {
        if (each.opcode != "mov" || each.operands.size() != 2) continue;
        if (each.operands[1].kind == ptx::operand_kind::symbol) consider(each.operands[1].name);
      }
    }
  }
  return targets;
}

const program& image::link(const symbol& kernel, int device) {
  const auto [entry, is_new] = programs_.try_emplace({device, kernel.function});
  if (is_new) linker(*this, device, entry->second).link(kernel);
  return entry->second;
}

void image::forget_device(int device) {
  std::erase_if(storage_, [&](const auto& entry) { return entry.first.first == device; });
  for (auto next = programs_.begin(); next != programs_.end();) {
    const auto entry = next++;
    if (entry->first.first == device) retired_programs_.push_back(programs_.extract(entry));
  }
}

}  // namespace checker::machine
