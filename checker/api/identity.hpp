// How a simulated device is named, alike in every interface.
#pragma once

#include <string>

#include <cuda.h>
#include <fmt/core.h>

#include "machine/device_model.hpp"

namespace checker::api {

inline std::string name_of_device(const machine::device_model& model) {
  return fmt::format("Simulated sm_{} ({})", model.arch, model.real().name);
}
inline CUuuid uuid_of(int device) { return {{static_cast<char>(device + 1)}}; }
inline int bus_of(int device) { return device + 1; }
inline std::string bus_id_of(int device) { return fmt::format("0000:{:02X}:00.0", bus_of(device)); }

}  // namespace checker::api
