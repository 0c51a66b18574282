// The device code that the program and its libraries carry, and the host's names for its kernels and variables.
#pragma once

#include <list>
#include <map>
#include <string>

#include "machine/image.hpp"
#include "ptx/fat_binary.hpp"

namespace checker::runtime {

/// One translation unit, or one device link. It is read only when something in it is used.
struct binary {
  /// A compiler's wrapper, a fat binary or PTX text. Null once its library has been unloaded.
  const void* code = nullptr;
  std::unique_ptr<machine::image> image;
  /// The host's pointers to its managed variables, by name.
  std::map<std::string, void**> managed;
};

/// What cudaFuncSetAttribute has changed.
struct kernel_settings {
  std::optional<int> max_dynamic_shared;
  int carveout = -1;
  bool large_clusters = false;
  machine::extent cluster{};
};

/// A kernel or a variable.
struct device_symbol {
  binary* owner;
  std::string name;
  bool is_kernel;
  /// By device.
  std::map<int, kernel_settings> settings = {};
};

/// Members that read device code throw `refusal` if it is missing or damaged.
class registry {
 public:
  explicit registry(machine::context& where) : context_(where) {}

  binary& add_binary(const void* code);
  /// Kernels that have been launched go on; only the host's names for them end.
  void remove_binary(binary& which);

  /// The symbol's own address is a name for it too, which serves as a cudaKernel_t.
  device_symbol& add_symbol(binary& owner, std::string name, bool is_kernel, const void* host_name = nullptr);
  device_symbol* find(const void* name, bool is_kernel) const;

  machine::image& image_of(binary& which, std::string_view wanted);
  const machine::program& link(const device_symbol& kernel, int device);
  machine::allocation& storage_of(const device_symbol& variable, int device);
  void create_managed_variables(binary& which);

  void forget_device(int device);

 private:
  machine::image::symbol resolve(const device_symbol& symbol);

  machine::context& context_;
  std::list<binary> binaries_;
  std::list<device_symbol> symbols_;
  std::map<const void*, device_symbol*> names_;
};

}  // namespace checker::runtime
