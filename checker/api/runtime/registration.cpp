// What the compiler's generated code calls.
#include "api/entry.hpp"
#include "ptx/errors.hpp"

namespace checker::api::registration_calls {
namespace {

using device::binary;

/// A launch's arguments may launch kernels themselves, between its push and its pop.
struct configuration_stack {
  std::array<cudaLaunchConfig_t, 16> entries;
  std::size_t size = 0;
};

constinit thread_local configuration_stack configurations{};

// These run while a program starts, which must not count as initialising the driver.

binary* register_code(const void* wrapper) {
  binary* added = nullptr;
  run_aside([&](process& p) { added = &p.code.add_binary(wrapper); });
  return added;
}

void end_registering() {}

void unregister_code(binary* owner) {
  run_aside([&](process& p) { p.code.remove_binary(given(owner)); });
}

template <bool IsKernel>
void register_symbol(binary* owner, const void* host_name, const char*, const char* name) {
  run_aside([&](process& p) { p.code.add_symbol(given(owner), name, IsKernel, host_name); });
}

void register_managed(binary* owner, void** host_pointer, const char*, const char* name) {
  run_aside([&](process&) { given(owner).managed[name] = host_pointer; });
}

char create_managed(binary* owner) {
  return run_aside([&](process& p) { p.code.create_managed_variables(given(owner)); }) ? 1 : 0;
}

void push_configuration(process&, dim3 grid, dim3 block, std::size_t shared, CUstream on) {
  if (configurations.size == configurations.entries.size())
    throw refusal("launches nest too deeply in each other's arguments");
  configurations.entries[configurations.size++] = {grid, block, shared, on, nullptr, 0};
}

void pop_configuration(process&, dim3* grid, dim3* block, std::size_t* shared, CUstream* on) {
  require(configurations.size != 0, error::missing_configuration);
  const cudaLaunchConfig_t& top = configurations.entries[--configurations.size];
  std::tie(*grid, *block, *shared, *on) =
      std::tie(top.gridDim, top.blockDim, top.dynamicSmemBytes, top.stream);
  this_thread.is_in_chevrons = true;
}

}  // namespace

EXPORT("__cudaRegisterFatBinary", register_code)
EXPORT("__cudaRegisterFatBinaryEnd", end_registering)
EXPORT("__cudaUnregisterFatBinary", unregister_code)
EXPORT("__cudaRegisterFunction", register_symbol<true>)
EXPORT("__cudaRegisterVar", register_symbol<false>)
EXPORT("__cudaRegisterManagedVar", register_managed)
EXPORT("__cudaInitModule", create_managed)
ENTRY("__cudaPushCallConfiguration", push_configuration)
ENTRY("__cudaPopCallConfiguration", pop_configuration)

}  // namespace checker::api::registration_calls
