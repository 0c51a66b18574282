#include "runtime/registry.hpp"

#include <utility>

#include <fmt/core.h>

#include "ptx/errors.hpp"
#include "runtime/embedded_code.hpp"

namespace checker::runtime {

binary& registry::add_binary(const void* code) {
  binaries_.emplace_back().code = code;
  return binaries_.back();
}

void registry::remove_binary(binary& which) {
  which.code = nullptr;
  std::erase_if(names_, [&](const auto& entry) { return entry.second->owner == &which; });
}

device_symbol& registry::add_symbol(binary& owner, std::string name, bool is_kernel, const void* host_name) {
  device_symbol& added = symbols_.emplace_back(device_symbol{&owner, std::move(name), is_kernel});
  names_[&added] = &added;
  // A template's kernel is registered by every file that uses it. Any one will do.
  if (host_name != nullptr) names_.try_emplace(host_name, &added);
  return added;
}

device_symbol* registry::find(const void* name, bool is_kernel) const {
  const auto found = names_.find(name);
  return found != names_.end() && found->second->is_kernel == is_kernel ? found->second : nullptr;
}

machine::image& registry::image_of(binary& which, std::string_view wanted) try {
  if (!which.image)
    which.image = std::make_unique<machine::image>(context_, read_modules(which.code, context_.model.arch));
  return *which.image;
} catch (const refusal& error) {
  throw refusal(fmt::format("cannot load {}: {}", machine::demangle(wanted), error.what()));
}

machine::image::symbol registry::resolve(const device_symbol& symbol) {
  const machine::image::symbol found = image_of(*symbol.owner, symbol.name).find(symbol.name);
  if (symbol.is_kernel ? found.function == nullptr || !found.function->is_kernel
                       : found.variable == nullptr) {
    throw refusal(fmt::format("cannot load {}: it is not in the PTX of its file. {}",
                              machine::demangle(symbol.name), how_to_embed_ptx(context_.model.arch)));
  }
  return found;
}

const machine::program& registry::link(const device_symbol& kernel, int device) {
  const machine::image::symbol found = resolve(kernel);
  return kernel.owner->image->link(found, device);
}

machine::allocation& registry::storage_of(const device_symbol& variable, int device) {
  const machine::image::symbol found = resolve(variable);
  return variable.owner->image->storage_of(found, device);
}

void registry::create_managed_variables(binary& which) {
  for (const auto& [name, pointer] : std::exchange(which.managed, {})) {
    *pointer = std::bit_cast<void*>(storage_of({&which, name, false}, 0).address());
    add_symbol(which, name, false, *pointer);
  }
}

void registry::forget_device(int device) {
  for (binary& each : binaries_) {
    if (each.image) each.image->forget_device(device);
  }
  for (device_symbol& each : symbols_) each.settings.erase(device);
}

}  // namespace checker::runtime
