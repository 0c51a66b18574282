// The modules of one program or library: their symbols, and their variables and kernels on each device.
#pragma once

#include <map>
#include <memory>
#include <string_view>
#include <unordered_map>
#include <vector>

#include "machine/grid.hpp"
#include "ptx/module.hpp"

namespace checker::machine {

std::string demangle(std::string_view name);

class image {
 public:
  /// There are several modules if the program was built with -rdc.
  image(world& where, std::vector<ptx::module> modules);

  struct symbol {
    const ptx::module* module = nullptr;
    const ptx::function* function = nullptr;
    const ptx::variable* variable = nullptr;
  };

  /// What a name means in a module, preferring a definition to a declaration. Empty if nothing.
  symbol resolve(const ptx::module& from, std::string_view name) const;
  symbol find(std::string_view name) const;
  std::vector<std::string> kernel_names() const;

  /// The address of a function, or of a global or constant variable, which is created on first use.
  u64 address_of(const symbol& what, int device);
  allocation& storage_of(const symbol& variable, int device);

  /// The functions whose address is taken anywhere, which an indirect call may reach.
  std::vector<symbol> indirect_targets() const;

  const program& link(const symbol& kernel, int device);

  /// The device was reset, and its memory is gone.
  void forget_device(int device);

 private:
  using symbol_table = std::unordered_map<std::string_view, symbol>;

  world& world_;
  std::vector<ptx::module> modules_;
  std::map<const ptx::module*, symbol_table> own_symbols_;
  symbol_table visible_symbols_;
  std::map<const ptx::function*, u64> function_addresses_;
  /// Managed variables have one copy for all devices, under `no_device`.
  std::map<std::pair<int, const ptx::variable*>, allocation*> storage_;
  std::map<std::pair<int, const ptx::function*>, program> programs_;
  /// A stale graph may still point to these.
  std::vector<decltype(programs_)::node_type> retired_programs_;
};

}  // namespace checker::machine
