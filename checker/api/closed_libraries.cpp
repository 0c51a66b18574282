#include "api/closed_libraries.hpp"

#include <array>
#include <cstring>
#include <span>

#include <dlfcn.h>
#include <execinfo.h>
#include <fmt/core.h>

namespace checker::api {
namespace {

struct closed_library {
  std::string_view file_prefix;
  std::string_view name;
};

constexpr closed_library closed_libraries[] = {
    {"libcublas", "cuBLAS"},     {"libcudnn", "cuDNN"},       {"libcufft", "cuFFT"},
    {"libcurand", "cuRAND"},     {"libcusolver", "cuSOLVER"}, {"libcusparse", "cuSPARSE"},
    {"libcutensor", "cuTENSOR"}, {"libcupti", "CUPTI"},       {"libnccl", "NCCL"},
    {"libnpp", "NPP"},           {"libnvinfer", "TensorRT"},  {"libnvjpeg", "nvJPEG"},
    {"libnvshmem", "NVSHMEM"}};

}  // namespace

std::optional<std::string> refusal_of_closed_library() {
  std::array<void*, 128> frames{};
  std::optional<std::string> outermost;
  for (const void* frame : std::span(frames).first(backtrace(frames.data(), frames.size()))) {
    Dl_info place{};
    if (dladdr(frame, &place) == 0) continue;
    for (const closed_library& each : closed_libraries) {
      if (!std::string_view(basename(place.dli_fname)).starts_with(each.file_prefix)) continue;
      outermost = fmt::format(
          "the program calls {}, but {} cannot run on a simulated GPU. Compute that part on the CPU, or "
          "leave the "
          "tests that need {} out of the checked run",
          place.dli_sname != nullptr ? place.dli_sname : each.name,
          place.dli_sname != nullptr ? each.name : "that library", each.name);
    }
  }
  return outermost;
}

}  // namespace checker::api
