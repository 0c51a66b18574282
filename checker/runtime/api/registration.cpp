// What the compiler's generated code calls, and libraries that are loaded at run time.
#include "runtime/state.hpp"

using namespace checker::runtime;

namespace {

binary& binary_of(void* handle) { return given(static_cast<binary*>(handle)); }

device_symbol& library_symbol(state& s, void* library, const char* name, bool is_kernel) {
  binary& owner = binary_of(library);
  const auto found = s.code.image_of(owner, &given(name)).find(name);
  require(is_kernel ? found.function != nullptr && found.function->is_kernel : found.variable != nullptr,
          cudaErrorSymbolNotFound);
  return s.code.add_symbol(owner, name, is_kernel);
}

}  // namespace

// NOLINTBEGIN(bugprone-reserved-identifier): the names are NVIDIA's.

RUNTIME_ENTRY void* __cudaRegisterFatBinary(const void* wrapper) {
  binary* added = nullptr;
  api_call([&](state& s) { added = &s.code.add_binary(wrapper); });
  return added;
}

RUNTIME_ENTRY void __cudaRegisterFatBinaryEnd(void*) {}

RUNTIME_ENTRY void __cudaUnregisterFatBinary(void* handle) {
  api_call([&](state& s) { s.code.remove_binary(binary_of(handle)); });
}

RUNTIME_ENTRY void __cudaRegisterFunction(void* handle, const void* host_function, char*, const char* name) {
  api_call([&](state& s) { s.code.add_symbol(binary_of(handle), name, true, host_function); });
}

RUNTIME_ENTRY void __cudaRegisterVar(void* handle, const void* host_variable, char*, const char* name) {
  api_call([&](state& s) { s.code.add_symbol(binary_of(handle), name, false, host_variable); });
}

RUNTIME_ENTRY void __cudaRegisterManagedVar(void* handle, void** host_pointer, char*, const char* name) {
  api_call([&](state&) { binary_of(handle).managed[name] = host_pointer; });
}

RUNTIME_ENTRY char __cudaInitModule(void* handle) {
  return api_call([&](state& s) { s.code.create_managed_variables(binary_of(handle)); }) == cudaSuccess ? 1
                                                                                                        : 0;
}

RUNTIME_ENTRY cudaError_t cudaGetKernel(cudaKernel_t* kernel, const void* function) {
  return api_call([&](state& s) {
    given(kernel) = reinterpret_cast<cudaKernel_t>(s.code.find(function, true));
    require(*kernel != nullptr, cudaErrorInvalidDeviceFunction);
  });
}
RUNTIME_ALIAS(__cudaGetKernel, cudaGetKernel)

// NOLINTEND(bugprone-reserved-identifier)

RUNTIME_ENTRY cudaError_t cudaLibraryLoadData(void** library, const char* code) {
  return api_call([&](state& s) {
    binary& loaded = s.code.add_binary(&given(code));
    // Now, since the caller may free its copy.
    s.code.image_of(loaded, "a library");
    given(library) = &loaded;
  });
}

RUNTIME_ENTRY cudaError_t cudaLibraryUnload(void* library) {
  return api_call([&](state& s) { s.code.remove_binary(binary_of(library)); });
}

RUNTIME_ENTRY cudaError_t cudaLibraryGetKernel(cudaKernel_t* kernel, void* library, const char* name) {
  return api_call([&](state& s) {
    given(kernel) = reinterpret_cast<cudaKernel_t>(&library_symbol(s, library, name, true));
  });
}

RUNTIME_ENTRY cudaError_t cudaLibraryGetGlobal(void** address, std::size_t* bytes, void* library,
                                               const char* name) {
  return api_call([&](state& s) {
    const auto& memory = s.code.storage_of(library_symbol(s, library, name, false), s.current_device());
    if (address != nullptr) *address = std::bit_cast<void*>(memory.address());
    if (bytes != nullptr) *bytes = memory.size();
  });
}
