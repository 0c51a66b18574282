#include "api/entry.hpp"

#include <mutex>

namespace checker::api {

int run_call(call_style style, bool needs_initialising, error (*body)(process&, void*),
             void* closure) noexcept {
  process& p = process::instance();
  const std::scoped_lock held(p.engine.lock);
  this_thread.style = style;
  error result = error::none;
  bool has_failed = true;
  try {
    if (!style.is_driver) p.is_initialised = true;
    require(p.is_initialised || !needs_initialising, error::not_initialised);
    result = body(p, closure);
    has_failed = false;
  } catch (const device::failure& failure) {
    result = failure.cause;
  } catch (const std::exception& problem) {
    p.engine.refuse(problem);
    result = error::not_supported;
  }
  p.engine.leave_call();
  const int code = code_of(result, style.is_driver);
  if (has_failed && !style.is_driver) this_thread.last_runtime_error = code;
  return code;
}

}  // namespace checker::api
