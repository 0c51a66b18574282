// Asks NVRTC for source lines, and keeps the PTX and the source of what it hands out.
#include "api/compilers/real_library.hpp"
#include "api/entry.hpp"
#include "ptx/source_quotes.hpp"

namespace checker::api::nvrtc_calls {
namespace {

/// By NVRTC's handle, under the process's lock.
std::map<void*, ptx::named_texts>& sources() {
  static auto* const all = new std::map<void*, ptx::named_texts>;
  return *all;
}

int create(int (*real)(void**, const char*, const char*, int, const char* const*, const char* const*),
           void** program, const char* source, const char* name, int header_count, const char* const* headers,
           const char* const* header_names) {
  const int result = real(program, source, name, header_count, headers, header_names);
  if (result != 0) return result;
  run_aside([&](process&) {
    ptx::named_texts& texts =
        sources()[*program] = {{name != nullptr && *name != '\0' ? name : "default_program", source}};
    for (int i = 0; i < header_count; ++i) texts.emplace(header_names[i], headers[i]);
  });
  return result;
}

int destroy(int (*real)(void**), void** program) {
  if (program != nullptr) run_aside([&](process&) { sources().erase(*program); });
  return real(program);
}

void keep(void* program, std::string_view code, const std::string& text) {
  run_aside([&](process& p) {
    p.kept_ptx.keep(code, {ptx::with_quotes(text, sources()[program])}, ptx::kept_ptx::lifetime::this_run);
  });
}

bool asks_for_lines(std::string_view option) {
  return option == "-lineinfo" || option == "--generate-line-info" || option == "-G" ||
         option == "--device-debug";
}

int compile(int (*real)(void*, int, const char* const*), void* program, int count,
            const char* const* options) {
  if (count < 0 || (count > 0 && options == nullptr)) return real(program, count, options);
  std::vector<const char*> all(options, options + count);
  if (std::ranges::none_of(all, asks_for_lines)) all.push_back("-lineinfo");
  return real(program, static_cast<int>(all.size()), all.data());
}

int get_cubin(int (*real)(void*, char*), void* program, char* cubin) {
  const int result = real(program, cubin);
  const real_library nvrtc(real);
  std::size_t bytes = 0;
  if (result != 0 || !nvrtc.call("nvrtcGetCUBINSize", program, &bytes) || bytes == 0) return result;
  const std::string text = nvrtc.get_text("nvrtcGetPTX", program);
  if (!text.empty()) keep(program, ptx::bytes_of_cubin(cubin), text);
  return result;
}

int get_ptx(int (*real)(void*, char*), void* program, char* text) {
  const int result = real(program, text);
  std::size_t bytes = 0;
  if (result == 0 && real_library(real).call("nvrtcGetPTXSize", program, &bytes) && bytes > 1)
    keep(program, text, text);
  return result;
}

}  // namespace

EXPORT("warpwise_nvrtcCreateProgram", create)
EXPORT("warpwise_nvrtcDestroyProgram", destroy)
EXPORT("warpwise_nvrtcGetPTX", get_ptx)
EXPORT("warpwise_nvrtcCompileProgram", compile)
EXPORT("warpwise_nvrtcGetCUBIN", get_cubin)

}  // namespace checker::api::nvrtc_calls
