// The log in which a driver explains its errors. Ours stays empty.
#include "api/entry.hpp"

namespace checker::api::log_calls {
namespace {

int register_callback(void*, void*, void** handle) {
  static char only;
  offer(handle, &only);
  return 0;
}

int unregister_callback() { return 0; }

void get_end(process&, unsigned* position) { given(position) = 0; }

void read(process&, unsigned*, char* text, std::size_t* bytes) {
  if (std::exchange(given(bytes), 0) != 0) given(text) = '\0';
}

}  // namespace

EXPORT("cudaLogsRegisterCallback", register_callback)
EXPORT("cudaLogsUnregisterCallback", unregister_callback)
ENTRY("cudaLogsCurrent", get_end)
ENTRY("cudaLogsDumpToMemory", read)

EXPORT("cuLogsRegisterCallback", register_callback)
EXPORT("cuLogsUnregisterCallback", unregister_callback)
ENTRY("cuLogsCurrent", get_end)
ENTRY("cuLogsDumpToMemory", read)

}  // namespace checker::api::log_calls
