#include <cctype>
#include <utility>

#include "runtime/state.hpp"

using namespace checker::runtime;

namespace {

struct error_name {
  int code;
  const char* name;
};

constexpr error_name names[] = {
// The build reads these from the toolkit's driver_types.h.
#include "error_names.inc"
};

constexpr const char* unknown = "unrecognized error code";

/// Programs and people search for these, so they are the real runtime's.
constexpr error_name usual_texts[] = {
    {cudaSuccess, "no error"},
    {cudaErrorInvalidValue, "invalid argument"},
    {cudaErrorMemoryAllocation, "out of memory"},
    {cudaErrorInvalidDevice, "invalid device ordinal"},
    {cudaErrorAssert, "device-side assert triggered"},
    {cudaErrorLaunchFailure, "unspecified launch failure"},
};

const char* find_in(std::span<const error_name> table, int code) {
  const auto found = std::ranges::find(table, code, &error_name::code);
  return found != table.end() ? found->name : nullptr;
}

/// "cudaErrorNotReady" gives "not ready".
std::string words_of(std::string_view name) {
  std::string words;
  for (const char each : name.substr(std::string_view("cudaError").size())) {
    if (std::isupper(each) != 0 && !words.empty()) words += ' ';
    words += static_cast<char>(std::tolower(each));
  }
  return words;
}

}  // namespace

RUNTIME_ENTRY cudaError_t cudaGetLastError() { return std::exchange(this_thread.last_error, cudaSuccess); }
RUNTIME_ENTRY cudaError_t cudaPeekAtLastError() { return this_thread.last_error; }

RUNTIME_ENTRY const char* cudaGetErrorName(int code) {
  const char* name = find_in(names, code);
  return name != nullptr ? name : unknown;
}

RUNTIME_ENTRY const char* cudaGetErrorString(int code) {
  if (const char* usual = find_in(usual_texts, code)) return usual;
  static const auto& texts = *[] {
    auto* all = new std::map<int, std::string>;
    for (const error_name& each : names) (*all)[each.code] = words_of(each.name);
    return all;
  }();
  const auto found = texts.find(code);
  return found != texts.end() ? found->second.c_str() : unknown;
}
