// Code that is loaded at run time. A module and a library are the same thing here.
#include <algorithm>
#include <fstream>
#include <sstream>

#include "api/entry.hpp"
#include "device/embedded_code.hpp"

namespace checker::api::module_calls {
namespace {

using device::binary;

void load_library(process& p, binary** library, const char* code) {
  require(library != nullptr);
  *library = &p.code.add_copy(&given(code));
}

void load_module(process& p, binary** module, const char* code) {
  p.current_context();
  load_library(p, module, code);
}

/// Callers print these logs, which stay empty, and may read how many bytes each has.
void fill_logs(unsigned count, const CUjit_option* options, void** values) {
  const auto value_of = [&](CUjit_option option) -> void** {
    const CUjit_option* found = std::find(options, options + count, option);
    return found == options + count ? nullptr : values + (found - options);
  };
  require(count == 0 || (options != nullptr && values != nullptr));
  for (const auto& [log, size] : {std::pair{CU_JIT_INFO_LOG_BUFFER, CU_JIT_INFO_LOG_BUFFER_SIZE_BYTES},
                                  std::pair{CU_JIT_ERROR_LOG_BUFFER, CU_JIT_ERROR_LOG_BUFFER_SIZE_BYTES}}) {
    void** const room = value_of(size);
    if (room == nullptr || *room == nullptr) continue;
    if (void** const text = value_of(log)) offer(static_cast<char*>(*text), '\0');
    *room = nullptr;
  }
}

void load_module_with_logs(process& p, binary** module, const char* code, unsigned count,
                           const CUjit_option* options, void** values) {
  fill_logs(count, options, values);
  load_module(p, module, code);
}

template <auto Load>
void load_library_with_logs(process& p, binary** library, const char* source, const CUjit_option* options,
                            void** values, unsigned count) {
  fill_logs(count, options, values);
  Load(p, library, source);
}

std::string read_file(const char* path) {
  const std::ifstream file(&given(path), std::ios::binary);
  require(file.is_open(), error::file_not_found);
  std::ostringstream bytes;
  bytes << file.rdbuf();
  std::string code = std::move(bytes).str();
  device::expect_whole(code, path);
  return code;
}

template <auto Load>
void load_file(process& p, binary** loaded, const char* path) {
  Load(p, loaded, read_file(path).c_str());
}

void unload(process& p, const void* library) { p.code.remove_binary(p.code.binary_at(library)); }

void get_kernel(process& p, device::device_symbol** kernel, const void* library, const char* name) {
  require(kernel != nullptr);
  *kernel = &p.code.look_up(p.code.binary_at(library), &given(name), true);
}

void get_variable(process& p, machine::u64* address, std::size_t* bytes, const void* library,
                  const char* name) {
  const machine::allocation& memory =
      p.code.storage_of(p.code.look_up(p.code.binary_at(library), &given(name), false), p.current_device());
  offer(address, memory.address());
  offer(bytes, memory.size());
}

std::vector<std::string> kernels_in(process& p, const void* library) {
  return p.code.image_of(p.code.binary_at(library), "a library").kernel_names();
}

void count_kernels(process& p, unsigned* count, const void* library) {
  given(count) = kernels_in(p, library).size();
}

void list_kernels(process& p, device::device_symbol** kernels, unsigned room, const void* library) {
  const std::vector<std::string> names = kernels_in(p, library);
  for (std::size_t i = 0; i < std::min<std::size_t>(room, names.size()); ++i)
    get_kernel(p, &given(kernels) + i, library, names[i].c_str());
}

void get_module(process& p, binary** module, const void* library) {
  given(module) = &p.code.binary_at(library);
}
void get_loading_mode(process&, CUmoduleLoadingMode* mode) { given(mode) = CU_MODULE_LAZY_LOADING; }

void begin_link(process& p, unsigned count, const CUjit_option* options, void** values, CUlinkState* link) {
  p.current_context();
  fill_logs(count, options, values);
  given(link) = p.links.add(std::make_shared<gathered_link>());
}

void add_to_link(process& p, CUlinkState link, CUjitInputType, const char* code, std::size_t bytes) {
  std::vector<std::string>& modules = p.links.at(link)->modules;
  // The copy ends with a zero, which PTX of a stated size need not.
  const std::string copy(&given(code), bytes);
  device::expect_whole(copy, "a part of a link");
  // An archive, such as the device runtime, has no PTX; a kernel that calls into one is refused when it is launched.
  if (copy.starts_with("!<arch>")) return;
  for (std::string& each : device::read_code(copy.c_str(), p.model.arch, p.kept_ptx).modules)
    modules.push_back(std::move(each));
}

void add_file_to_link(process& p, CUlinkState link, CUjitInputType type, const char* path) {
  const std::string code = read_file(path);
  add_to_link(p, link, type, code.data(), code.size());
}

void complete_link(process& p, CUlinkState handle, void** cubin, std::size_t* bytes) {
  gathered_link& link = *p.links.at(handle);
  link.cubin = p.kept_ptx.stand_in_for(link.modules);
  given(cubin) = link.cubin.data();
  offer(bytes, link.cubin.size());
}

void end_link(process& p, CUlinkState link) { p.links.remove(link); }

}  // namespace

ENTRY("cudaLibraryLoadData", load_library_with_logs<load_library>)
ENTRY("cudaLibraryLoadFromFile", load_library_with_logs<load_file<load_library>>)
ENTRY("cudaLibraryUnload", unload)
ENTRY("cudaLibraryGetKernel", get_kernel)
ENTRY("cudaLibraryGetGlobal", get_variable)
ENTRY("cudaLibraryGetManaged", get_variable)
ENTRY("cudaLibraryGetKernelCount", count_kernels)
ENTRY("cudaLibraryEnumerateKernels", list_kernels)

ENTRY("cuLibraryLoadData", load_library_with_logs<load_library>)
ENTRY("cuLibraryLoadFromFile", load_library_with_logs<load_file<load_library>>)
ENTRY("cuLibraryUnload", unload)
ENTRY("cuLibraryGetKernel", get_kernel)
ENTRY("cuLibraryGetGlobal", get_variable)
ENTRY("cuLibraryGetManaged", get_variable)
ENTRY("cuLibraryGetKernelCount", count_kernels)
ENTRY("cuLibraryEnumerateKernels", list_kernels)
ENTRY("cuLibraryGetModule", get_module)
ENTRY("cuModuleLoad", load_file<load_module>)
ENTRY("cuModuleLoadData", load_module)
ENTRY("cuModuleLoadDataEx", load_module_with_logs)
ENTRY("cuModuleLoadFatBinary", load_module)
ENTRY("cuModuleUnload", unload)
ENTRY("cuModuleGetFunction", get_kernel)
ENTRY("cuModuleGetGlobal_v2", get_variable)
ENTRY("cuModuleGetFunctionCount", count_kernels)
ENTRY("cuModuleEnumerateFunctions", list_kernels)
ENTRY("cuModuleGetLoadingMode", get_loading_mode)
ENTRY("cuLinkCreate_v2", begin_link)
ENTRY("cuLinkAddData_v2", add_to_link)
ENTRY("cuLinkAddFile_v2", add_file_to_link)
ENTRY("cuLinkComplete", complete_link)
ENTRY("cuLinkDestroy", end_link)

}  // namespace checker::api::module_calls
