// Asks NVRTC for source lines, and remembers the PTX of each cubin that it hands out.
#include "api/compilers/real_library.hpp"
#include "api/entry.hpp"

namespace checker::api::nvrtc_calls {
namespace {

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
  if (!text.empty()) run_aside([&](process& p) { p.cubins.remember(cubin, {text}); });
  return result;
}

}  // namespace

EXPORT("warpwise_nvrtcCompileProgram", compile)
EXPORT("warpwise_nvrtcGetCUBIN", get_cubin)

}  // namespace checker::api::nvrtc_calls
