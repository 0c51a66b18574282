#include "api/entry.hpp"

#include <mutex>

#include "api/closed_libraries.hpp"
#include "api/failed_calls.hpp"

namespace checker::api {
namespace {

bool needs_initialising(std::string_view name) {
  return !name.empty() && name != "cuInit" && name != "cuDriverGetVersion" &&
         !name.starts_with("cuGetProcAddress");
}

/// A program may still choose its devices after the other calls.
bool uses_devices(std::string_view name) {
  return name == "cuInit" || (needs_initialising(name) && !name.ends_with("GetVersion") &&
                              !name.starts_with("cudaGetDriverEntryPoint"));
}

/// Libraries make these calls in destructors, and end the process if one fails.
bool cleans_up(std::string_view name) {
  return std::ranges::any_of(std::array{"Free", "Destroy", "Unregister", "Unload", "Unmap", "Release",
                                        "EventRecord", "EventCreate", "Captur"},
                             [&](const char* part) { return name.find(part) != std::string_view::npos; });
}

/// A test runner must get to its next test, and the finding fails this one anyway. So there, a call that cleans up
/// does not see the error that a kernel has left on a device.
error run_unharmed(process& p, error (*body)(process&, void*), void* closure) {
  std::vector<error> hidden(p.model.devices, error::none);
  const auto swap_errors = [&] {
    for (int device = 0; device < p.model.devices; ++device)
      std::swap(hidden[device], p.engine.work.sticky_error(device));
  };
  try {
    return body(p, closure);
  } catch (const device::failure&) {
    // Pending work must end while the errors still stop it.
    if (!p.has_failed_device()) throw;
    p.engine.wait([&] { return p.engine.work.pending() == 0; });
  }
  swap_errors();
  try {
    const error result = body(p, closure);
    return swap_errors(), result;
  } catch (...) {
    swap_errors();
    throw;
  }
}

}  // namespace

int run_call(std::string_view name, error (*body)(process&, void*), void* closure) noexcept {
  if (device::engine::is_copy_of_member()) return code_of(error::not_initialised, style_of(name).is_driver);
  process& p = process::instance();
  const std::scoped_lock held(p.engine.lock);
  const call_style style = this_thread.style = style_of(name);
  error result = error::none;
  bool has_failed = true;
  try {
    if (!style.is_driver) p.is_initialised = true;
    require(p.is_initialised || !needs_initialising(name), error::not_initialised);
    if (uses_devices(name)) p.expect_devices();
    result = p.engine.survives && cleans_up(name) ? run_unharmed(p, body, closure) : body(p, closure);
    has_failed = false;
  } catch (const device::failure& failure) {
    result = failure.cause;
    note_failed_call(p, name, failure);
  } catch (const std::exception& problem) {
    const std::optional<std::string> of_library = refusal_of_closed_library();
    of_library ? p.engine.refuse(*of_library) : p.engine.refuse(problem);
    result = error::not_supported;
  }
  p.engine.leave_call(name);
  const int code = code_of(result, style.is_driver);
  if (has_failed && !style.is_driver) this_thread.last_runtime_error = code;
  return code;
}

}  // namespace checker::api
