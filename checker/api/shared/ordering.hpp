#pragma once

#include <cuda.h>

#include "device/transfers.hpp"

namespace checker::api {

/// Where a copy or a memset goes. The form with no stream makes the host wait in more cases.
struct ordering {
  CUstream on = nullptr;
  device::host_waits waits = device::host_waits::unless_on_device;
};

inline ordering ordering_of() { return {}; }
inline ordering ordering_of(CUstream on) { return {on, device::host_waits::where_it_must}; }

}  // namespace checker::api
