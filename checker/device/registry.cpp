#include "device/registry.hpp"

#include <utility>

#include <fmt/core.h>

#include "device/errors.hpp"
#include "ptx/errors.hpp"
#include "ptx/targets.hpp"

namespace checker::device {
namespace {

/// A fat binary offers only what the device can run, but a program may also load PTX text of any target.
void expect_target_runs(const ptx::module& module, int arch) {
  const std::string_view name = module.target_name;
  const char suffix = name.ends_with('a') || name.ends_with('f') ? name.back() : '\0';
  if (ptx::ptx_runs_on(module.target, suffix, arch)) return;
  throw refusal(fmt::format(
      "its PTX is for {}, which an sm_{} cannot run. Build it for sm_{}, or choose another --arch", name,
      arch, arch));
}

}  // namespace

binary& registry::add_binary(const void* code) {
  binary& added = binaries_.emplace_back();
  added.code = code;
  return *(loaded_[&added] = &added);
}

binary& registry::add_copy(const void* code) {
  binary& added = add_binary(nullptr);
  try {
    added.contents = read_code(code, context_.model.arch, kept_);
  } catch (const refusal& problem) {
    // Programs load much that they never use.
    added.problem = problem.what();
  }
  return added;
}

binary& registry::binary_at(const void* address) const {
  const auto found = loaded_.find(address);
  require(found != loaded_.end(), error::invalid_handle);
  return *found->second;
}

void registry::remove_binary(binary& which) {
  loaded_.erase(&which);
  which.code = nullptr;
  which.contents.modules = {};
  for (const void* name : std::exchange(which.names, {})) names_.erase(name);
}

device_symbol& registry::add_symbol(binary& owner, std::string name, bool is_kernel, const void* host_name) {
  device_symbol& added = symbols_.emplace_back(device_symbol{&owner, std::move(name), is_kernel});
  // A template's kernel is registered by every file that uses it. Any one will do.
  for (const void* each : {static_cast<const void*>(&added), host_name}) {
    if (each != nullptr && names_.try_emplace(each, &added).second) owner.names.push_back(each);
  }
  return added;
}

device_symbol& registry::look_up(binary& owner, const std::string& name, bool is_kernel) {
  const machine::image::symbol found = image_of(owner, name).find(name);
  require(is_kernel ? found.function != nullptr && found.function->is_kernel : found.variable != nullptr,
          error::not_found);
  device_symbol*& known = owner.looked_up[name];
  if (known == nullptr) known = &add_symbol(owner, name, is_kernel);
  return *known;
}

device_symbol* registry::find(const void* name, bool is_kernel) const {
  const auto found = names_.find(name);
  return found != names_.end() && found->second->is_kernel == is_kernel ? found->second : nullptr;
}

machine::image& registry::image_of(binary& which, std::string_view wanted) try {
  if (which.image) return *which.image;
  if (!which.problem.empty()) throw refusal(which.problem);
  if (which.code != nullptr) which.contents = read_code(which.code, context_.model.arch, kept_);
  std::vector<ptx::module> modules;
  modules.reserve(which.contents.modules.size());
  for (const std::string& each : which.contents.modules)
    expect_target_runs(modules.emplace_back(ptx::parse(each)), context_.model.arch);
  which.contents.modules = {};
  which.image = std::make_unique<machine::image>(context_, std::move(modules));
  return *which.image;
} catch (const refusal& problem) {
  throw refusal(fmt::format("cannot load {}: {}", machine::demangle(wanted), problem.what()));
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
  context_.heaps.erase(device);
}

}  // namespace checker::device
