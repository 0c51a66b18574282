// Remembers the PTX of what nvJitLink links.
#include <fstream>
#include <sstream>

#include "api/compilers/real_library.hpp"
#include "api/entry.hpp"
#include "device/embedded_code.hpp"
#include "ptx/errors.hpp"

namespace checker::api::jit_link_calls {
namespace {

/// nvJitLink's numbers.
enum class input_type : int { cubin = 1, ptx = 2, lto = 3, fat_binary = 4 };

struct link_record {
  std::vector<std::string> options;
  std::vector<std::pair<input_type, std::string>> inputs = {};
};

/// By nvJitLink's handle, under the process's lock.
std::map<void*, link_record>& records() {
  static auto* const all = new std::map<void*, link_record>;
  return *all;
}

/// Links again, only what is for link-time optimisation, and stops at the PTX. Empty if nothing is.
std::string optimised_ptx(const real_library& linker, const link_record& link) {
  std::vector<const char*> options{"-ptx", "-lineinfo"};
  for (const std::string& each : link.options) {
    if (each != "-ptx" && each != "-lineinfo") options.push_back(each.c_str());
  }
  void* again = nullptr;
  if (std::ranges::count(link.options, "-lto") == 0 ||
      !linker.call("nvJitLinkCreate", &again, static_cast<unsigned>(options.size()), options.data()))
    return {};
  for (const auto& [type, code] : link.inputs) {
    if (type != input_type::cubin && type != input_type::ptx)
      linker.call("nvJitLinkAddData", again, type, code.data(), code.size(), "input");
  }
  std::string text =
      linker.call("nvJitLinkComplete", again) ? linker.get_text("nvJitLinkGetLinkedPtx", again) : "";
  linker.call("nvJitLinkDestroy", &again);
  return text;
}

/// What has no PTX is left out, and a kernel that needs it is refused when it is used.
void add_ptx_of(process& p, const std::string& code, std::vector<std::string>& modules) try {
  for (std::string& each : device::read_code(code.c_str(), p.model.arch, p.kept_ptx).modules)
    modules.push_back(std::move(each));
} catch (const refusal&) {
  return;
}

int create(int (*real)(void**, unsigned, const char**), void** handle, unsigned count, const char** options) {
  const int result = real(handle, count, options);
  if (result == 0) run_aside([&](process&) { records()[*handle] = {{options, options + count}}; });
  return result;
}

int add_data(int (*real)(void*, input_type, const char*, std::size_t, const char*), void* handle,
             input_type type, const char* code, std::size_t bytes, const char* name) {
  const int result = real(handle, type, code, bytes, name);
  if (result == 0)
    run_aside([&](process&) { records()[handle].inputs.emplace_back(type, std::string(code, bytes)); });
  return result;
}

int add_file(int (*real)(void*, input_type, const char*), void* handle, input_type type, const char* path) {
  const int result = real(handle, type, path);
  if (result != 0) return result;
  std::ostringstream code;
  code << std::ifstream(path, std::ios::binary).rdbuf();
  run_aside([&](process&) { records()[handle].inputs.emplace_back(type, std::move(code).str()); });
  return result;
}

int get_cubin(int (*real)(void*, void*), void* handle, void* cubin) {
  const int result = real(handle, cubin);
  if (result != 0) return result;
  link_record link;
  run_aside([&](process&) { link = records()[handle]; });
  std::vector<std::string> modules;
  if (std::string text = optimised_ptx(real_library(real), link); !text.empty())
    modules.push_back(std::move(text));
  run_aside([&](process& p) {
    for (const auto& [type, code] : link.inputs) {
      if (type == input_type::cubin || type == input_type::ptx || type == input_type::fat_binary)
        add_ptx_of(p, code, modules);
    }
    if (!modules.empty())
      p.kept_ptx.keep(ptx::bytes_of_cubin(cubin), modules, ptx::kept_ptx::lifetime::this_run);
  });
  return result;
}

int destroy(int (*real)(void**), void** handle) {
  if (handle != nullptr) run_aside([&](process&) { records().erase(*handle); });
  return real(handle);
}

}  // namespace

EXPORT("warpwise_nvJitLinkCreate", create)
EXPORT("warpwise_nvJitLinkAddData", add_data)
EXPORT("warpwise_nvJitLinkAddFile", add_file)
EXPORT("warpwise_nvJitLinkGetLinkedCubin", get_cubin)
EXPORT("warpwise_nvJitLinkDestroy", destroy)

}  // namespace checker::api::jit_link_calls
