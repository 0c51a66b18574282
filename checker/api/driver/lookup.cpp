// Finding the driver's entry points at run time.
#include <dlfcn.h>
#include <fmt/core.h>

#include "api/entry.hpp"
#include "api/own_symbol.hpp"
#include "ptx/errors.hpp"

namespace checker::api::lookup_calls {
namespace {

struct exported_name {
  std::string_view name;
  int since;
};

constexpr exported_name names[] = {
#define NAME(name, since) {#name, since},
#include "driver_names.inc"
#undef NAME
};

/// The newest toolkit whose entry points are all in that list.
constexpr int newest_known_version = 13050;

/// "cuMemcpyHtoD_v2_ptds" is a form of "cuMemcpyHtoD".
bool is_form_of(std::string_view name, std::string_view base) {
  return name.substr(0, name.find('_')) == base;
}

/// A later toolkit may have given the name other arguments.
int refuse_unknown_form(std::string_view name) {
  return run_call("", [&](process&) {
    throw refusal(fmt::format(
        "the program calls {} in the form of a CUDA later than {}.{}, which is the newest that is "
        "simulated. Use a newer warpwise-check, or an older toolkit",
        name, newest_known_version / 1000, newest_known_version % 1000 / 10));
  });
}

/// Programs look up far more than they call, so only the call is refused.
template <std::size_t... Places>
void* refusal_for(const exported_name& which, std::index_sequence<Places...>) {
  constexpr std::array<int (*)(), sizeof...(Places)> refusals{
      [] { return refuse_unknown_form(names[Places].name); }...};
  return reinterpret_cast<void*>(refusals[&which - names]);
}

CUdriverProcAddressQueryResult find(const char* base, void** function, int version, machine::u64 flags) {
  require(flags <= CU_GET_PROC_ADDRESS_PER_THREAD_DEFAULT_STREAM);
  const bool wants_per_thread = flags == CU_GET_PROC_ADDRESS_PER_THREAD_DEFAULT_STREAM ||
                                (flags == CU_GET_PROC_ADDRESS_DEFAULT && this_thread.style.per_thread);
  const auto rank = [](const exported_name& each) {
    return std::pair(style_of(each.name).per_thread, each.since);
  };
  const exported_name* best = nullptr;
  auto result = CU_GET_PROC_ADDRESS_SYMBOL_NOT_FOUND;
  for (const exported_name& each : names) {
    if (!is_form_of(each.name, &given(base)) || (style_of(each.name).per_thread && !wants_per_thread))
      continue;
    result = CU_GET_PROC_ADDRESS_VERSION_NOT_SUFFICIENT;
    if (each.since <= version && (best == nullptr || rank(each) > rank(*best))) best = &each;
  }
  given(function) = best == nullptr ? nullptr
                    : version > newest_known_version
                        ? refusal_for(*best, std::make_index_sequence<std::size(names)>())
                        : own_symbol(best->name);
  return best != nullptr ? CU_GET_PROC_ADDRESS_SUCCESS : result;
}

void find_or_fail(process&, const char* name, void** function, int version, machine::u64 flags) {
  require(find(name, function, version, flags) == CU_GET_PROC_ADDRESS_SUCCESS, error::not_found);
}

void find_with_status(process&, const char* name, void** function, int version, machine::u64 flags,
                      CUdriverProcAddressQueryResult* status) {
  offer(status, find(name, function, version, flags));
}

/// Only CUDA 12 has this call.
void find_for_runtime(process& p, const char* name, void** function, machine::u64 flags,
                      CUdriverProcAddressQueryResult* status) {
  find_with_status(p, name, function, 12000, flags, status);
}

[[gnu::noinline]] int get_private_table() {
  Dl_info caller{};
  const std::string_view file =
      dladdr(__builtin_return_address(0), &caller) != 0 ? caller.dli_fname : "the program";
  // These only look for the driver's cache, and do without it.
  for (const char* compiler : {"/libnvrtc", "/libnvJitLink", "/libnvvm"}) {
    if (file.find(compiler) != std::string_view::npos) return CUDA_ERROR_NOT_SUPPORTED;
  }
  return run_call("", [&](process&) {
    throw refusal(
        fmt::format("{} asks for the driver's undocumented tables, which are not simulated. If it is your "
                    "own file, build it "
                    "with -cudart shared, and link NVIDIA's other libraries as shared ones too",
                    file));
  });
}

}  // namespace

ENTRY("cuGetProcAddress", find_or_fail)
ENTRY("cuGetProcAddress_v2", find_with_status)
EXPORT("cuGetExportTable", get_private_table)

STREAM_ENTRY("cudaGetDriverEntryPoint", find_for_runtime)
STREAM_ENTRY("cudaGetDriverEntryPointByVersion", find_with_status)
EXPORT("cudaGetExportTable", get_private_table)

}  // namespace checker::api::lookup_calls
