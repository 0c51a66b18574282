// The device code that the program and its libraries carry, and the host's names for its kernels and variables.
#pragma once

#include <list>
#include <map>
#include <string>

#include "device/assembler.hpp"
#include "device/embedded_code.hpp"
#include "machine/code/image.hpp"

namespace checker::device {

struct device_symbol;

/// One translation unit, one device link, or one module loaded at run time. It is parsed only when it is used.
struct binary {
  /// What `read_code` takes, if the program keeps that. Otherwise it has been read, or `problem` says why not.
  const void* code = nullptr;
  device_code contents;
  std::string problem;

  std::unique_ptr<machine::image> image;
  /// The host's pointers to its managed variables, by name.
  std::map<std::string, void**> managed;
  /// Those that have been asked for by name.
  std::map<std::string, device_symbol*> looked_up;
  /// The host's names for its symbols.
  std::vector<const void*> names;
};

/// What the program has changed of a kernel.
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
  /// Of a kernel and the functions that it calls, once ptxas has been asked.
  std::optional<assembly> assembled = {};
};

/// Members that read device code throw `refusal` if it is missing or damaged.
class registry {
 public:
  registry(machine::world& where, const ptx::kept_ptx& kept) : context_(where), kept_(kept) {}

  device::assembler assembler;

  binary& add_binary(const void* code);
  /// For code that the caller may free.
  binary& add_copy(const void* code);
  /// Throws `failure` unless a binary that is still loaded is at that address.
  binary& binary_at(const void* address) const;
  /// Kernels that have been launched go on; only the host's names for them end.
  void remove_binary(binary& which);

  /// The symbol's own address is a name for it too, which serves as its handle.
  device_symbol& add_symbol(binary& owner, std::string name, bool is_kernel, const void* host_name = nullptr);
  device_symbol* find(const void* name, bool is_kernel) const;

  /// Throws `failure` if it has none of that name.
  device_symbol& look_up(binary& owner, const std::string& name, bool is_kernel);

  machine::image& image_of(binary& which, std::string_view wanted);
  const machine::program& link(const device_symbol& kernel, int device);
  machine::allocation& storage_of(const device_symbol& variable, int device);
  void create_managed_variables(binary& which);

  void forget_device(int device);

 private:
  machine::image::symbol resolve(const device_symbol& symbol);

  machine::world& context_;
  const ptx::kept_ptx& kept_;
  std::list<binary> binaries_;
  std::map<const void*, binary*> loaded_;
  std::list<device_symbol> symbols_;
  std::map<const void*, device_symbol*> names_;
};

}  // namespace checker::device
