// The numbers, names and texts of errors in each interface.
#include <cctype>
#include <utility>

#include "api/entry.hpp"
#include "api/failed_calls.hpp"

namespace checker::api {
namespace {

/// The two interfaces agree on every number that both have.
cudaError_t runtime_code_of(error cause) {
  switch (cause) {
    case error::none: return cudaSuccess;
    case error::invalid_value: return cudaErrorInvalidValue;
    case error::out_of_memory: return cudaErrorMemoryAllocation;
    case error::not_initialised: return cudaErrorInitializationError;
    case error::invalid_pitch: return cudaErrorInvalidPitchValue;
    case error::invalid_symbol: return cudaErrorInvalidSymbol;
    case error::invalid_direction: return cudaErrorInvalidMemcpyDirection;
    case error::missing_configuration: return cudaErrorMissingConfiguration;
    case error::invalid_function: return cudaErrorInvalidDeviceFunction;
    case error::no_device: return cudaErrorNoDevice;
    case error::invalid_device: return cudaErrorInvalidDevice;
    case error::invalid_context: return cudaErrorDeviceUninitialized;
    case error::context_destroyed: return cudaErrorContextIsDestroyed;
    case error::file_not_found: return cudaErrorFileNotFound;
    case error::invalid_handle: return cudaErrorInvalidResourceHandle;
    case error::illegal_state: return cudaErrorIllegalState;
    case error::not_found: return cudaErrorSymbolNotFound;
    case error::not_ready: return cudaErrorNotReady;
    case error::illegal_address: return cudaErrorIllegalAddress;
    case error::peer_already_enabled: return cudaErrorPeerAccessAlreadyEnabled;
    case error::peer_not_enabled: return cudaErrorPeerAccessNotEnabled;
    case error::assertion: return cudaErrorAssert;
    case error::already_registered: return cudaErrorHostMemoryAlreadyRegistered;
    case error::not_registered: return cudaErrorHostMemoryNotRegistered;
    case error::launch_failed: return cudaErrorLaunchFailure;
    case error::out_of_resources: return cudaErrorLaunchOutOfResources;
    case error::cooperative_too_large: return cudaErrorCooperativeLaunchTooLarge;
    case error::not_supported: return cudaErrorNotSupported;
    case error::capture_unsupported: return cudaErrorStreamCaptureUnsupported;
    case error::capture_invalidated: return cudaErrorStreamCaptureInvalidated;
    case error::capture_merge: return cudaErrorStreamCaptureMerge;
    case error::capture_wrong_thread: return cudaErrorStreamCaptureWrongThread;
    case error::capture_unmatched: return cudaErrorStreamCaptureUnmatched;
    case error::capture_unjoined: return cudaErrorStreamCaptureUnjoined;
    case error::capture_isolation: return cudaErrorStreamCaptureIsolation;
    case error::capture_implicit: return cudaErrorStreamCaptureImplicit;
    case error::captured_event: return cudaErrorCapturedEvent;
    case error::graph_update_failed: return cudaErrorGraphExecUpdateFailure;
    case error::invalid_cluster_size: return cudaErrorInvalidClusterSize;
  }
  return cudaErrorUnknown;
}

struct error_name {
  int code;
  const char* name;
};

// The build reads these two lists from the toolkit's headers.
constexpr error_name runtime_names[] = {
#include "runtime_errors.inc"
};
constexpr error_name driver_names[] = {
#include "driver_errors.inc"
};

constexpr const char* unknown = "unrecognized error code";

/// Programs and people search for these, so they are NVIDIA's.
constexpr error_name usual_texts[] = {
    {cudaSuccess, "no error"},
    {cudaErrorInvalidValue, "invalid argument"},
    {cudaErrorMemoryAllocation, "out of memory"},
    {cudaErrorNoDevice, "no CUDA-capable device is detected"},
    {cudaErrorInvalidDevice, "invalid device ordinal"},
    {cudaErrorLaunchOutOfResources, "too many resources requested for launch"},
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

const char* text_of(int code) {
  if (const char* usual = find_in(usual_texts, code)) return usual;
  static const auto& texts = *[] {
    auto* all = new std::map<int, std::string>;
    for (const error_name& each : runtime_names) (*all)[each.code] = words_of(each.name);
    return all;
  }();
  const auto found = texts.find(code);
  return found != texts.end() ? found->second.c_str() : unknown;
}

int peek_at_last_error() {
  if (this_thread.last_runtime_error != 0) note_errors_read();
  return this_thread.last_runtime_error;
}

int take_last_error() {
  const int code = peek_at_last_error();
  this_thread.last_runtime_error = 0;
  return code;
}

const char* runtime_name_of(int code) { return error_name_of(code, false); }

int get_driver_name(int code, const char** name) {
  if (name == nullptr) return CUDA_ERROR_INVALID_VALUE;
  *name = find_in(driver_names, code);
  return *name != nullptr ? CUDA_SUCCESS : CUDA_ERROR_INVALID_VALUE;
}

int get_driver_text(int code, const char** text) {
  const int result = get_driver_name(code, text);
  if (result == CUDA_SUCCESS && find_in(runtime_names, code) != nullptr) *text = text_of(code);
  return result;
}

}  // namespace

const char* error_name_of(int code, bool is_driver) {
  const char* name = is_driver ? find_in(driver_names, code) : find_in(runtime_names, code);
  return name != nullptr ? name : unknown;
}

int code_of(error cause, bool is_driver) {
  if (is_driver && cause == error::invalid_pitch) return CUDA_ERROR_INVALID_VALUE;
  if (is_driver && cause == error::invalid_function) return CUDA_ERROR_INVALID_HANDLE;
  return runtime_code_of(cause);
}

EXPORT("cudaGetLastError", take_last_error)
EXPORT("cudaPeekAtLastError", peek_at_last_error)
EXPORT("cudaGetErrorName", runtime_name_of)
EXPORT("cudaGetErrorString", text_of)
EXPORT("cuGetErrorName", get_driver_name)
EXPORT("cuGetErrorString", get_driver_text)

}  // namespace checker::api
